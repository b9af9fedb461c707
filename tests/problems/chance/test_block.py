"""What a chance constraint says of itself, what other solvers see of it, and the workflow around it."""

import io
import json
import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm
from benchmarks.reliability.chance import drawing, reference
from dromodels.cli import main
from tests.problems.chance.cases import case_named, model_of, unbounded_purchase

BALLS = {
    "order 1": dm.WassersteinBall(0.05, 1, 3),
    "order 2": dm.WassersteinBall(0.2, 2, 1, units=[1, 0, 2]),
    "order inf": dm.WassersteinBall(0.4, np.inf, 2),
    "Burg": dm.DivergenceBall(0.05, dm.Burg()),
    "regularized": dm.RegularizedBall(0.03, dm.KL(), dm.SoftBallCost(0.05, dm.PowerPenalty(), np.inf)),
    "matrix": dm.TransportBall(0.1, dm.MatrixCost(1 - np.eye(9))),
}
SAMPLES = np.random.default_rng(8).uniform(0.5, 2, (9, 3))
SUPPORTS = {"free": None, "box": dm.Box(0.5, 2), "polyhedron": dm.Polyhedron([[-1, -1, -1], [0, 0, -1]], [-2.35, -0.5])}


@pytest.mark.parametrize("support", SUPPORTS.values(), ids=SUPPORTS)
@pytest.mark.parametrize("ball", BALLS.values(), ids=BALLS)
def test_the_worst_probability_at_given_values_and_a_distribution_that_has_it(ball, support):
    pieces = np.zeros((2, 4, 3))
    pieces[0, :, 0] = [-1, -0.5, -0.2, 0]
    pieces[1, :, 1] = [-0.1, -0.3, -1, 0]
    pieces[:, -1, -1] = 1.45
    weights = np.array([1.0, 2, 0, 1, 3, 1, 2, 1, 1])
    small = drawing.drawn(
        0, pieces=pieces, samples=SAMPLES, weights=weights, ball=ball, support=support, is_integer=False
    )
    m = drawing.pyomo_model(small)
    m.x.set_values({0: 1, 1: 1.1})
    expected = reference.worst_probability(small, [1, 1.1], 0.0)
    assert 0.05 < expected < 0.95
    assert m.safe.worst_probability == approx(expected, abs=1e-6)

    worst = m.safe.distribution
    losses = (np.c_[worst.points, np.ones(len(worst.points))] @ (pieces @ [1, 1.1, 1]).T).max(axis=1)
    assert worst.losses == approx(losses, abs=1e-7)
    assert worst.probabilities[worst.losses <= 0].sum() == approx(expected, abs=1e-6)
    assert worst.reweighting_cost + worst.transport_cost <= ball.radius * (1 + 1e-6)
    assert dm.solve(m.safe.primal_model()).value == approx(expected, abs=2e-5)


def test_the_method_cvar_shows_how_much_safer_it_is_than_it_was_asked_to_be():
    """The stock is 21.5. Of a budget of 20 · 0.3, the two highest samples take 2.5 and 3.5."""
    data = {"samples": np.arange(20), "ambiguity": dm.WassersteinBall(0.3), "method": "cvar"}
    m = model_of(case_named("reserve", 0), probability=0.8, **data)
    m.x.value = 21.5
    assert m.safe.worst_probability == approx(0.9)


def test_an_offset_in_the_variables_hides_no_failure():
    m = model_of(case_named("reserve", 0), samples=1.7e9 + np.arange(10), probability=0.8)
    m.x.value = 1.7e9 + 5
    assert m.safe.worst_probability == approx(0.6)
    assert dm.solve(m).value == 1.7e9 + 7


def test_an_unknown_method_is_refused_and_none_can_be_assigned():
    with pytest.raises(dm.InputError, match="method must be one of 'auto', 'exact', 'cvar'"):
        model_of(case_named("reserve", 0), method="CVaR")
    with pytest.raises(dm.InputError, match="would have no effect"):
        model_of(case_named("reserve", 0)).safe.method = "exact"


def plain_value(m):
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m, options={"mip_rel_gap": 0.0}))
    return pyo.value(m.cost)


@pytest.mark.parametrize(("model", "method"), [("reserve", "auto"), ("transport", "exact"), ("blend", "exact")])
def test_a_plain_solver_sees_the_exact_form(model, method):
    case = case_named(model, 3)
    m = model_of(case, method=method)
    assert plain_value(m) == approx(case["value"], rel=1e-6)
    assert m.safe.worst_probability >= case["probability"]


def test_the_form_that_a_plain_solver_sees_follows_an_update():
    m = model_of(case_named("reserve", 3))
    before = plain_value(m)
    m.safe.update(ambiguity=dm.WassersteinBall(5, np.inf))
    assert plain_value(m) == approx(before + 5 - 3)


def test_a_solved_model_with_its_exact_form_stated_survives_pickling():
    m = unbounded_purchase("exact")
    m.buy.setub(100)
    dm.solve(m)
    m.pprint(io.StringIO())
    copy = pickle.loads(pickle.dumps(m))
    assert copy.safe.worst_probability == m.safe.worst_probability == 0.8
    copy.buy.setub(2)
    assert dm.solve(copy).value == approx(4)


def test_under_auto_a_plain_solver_gets_no_binaries_but_the_cvar():
    case = case_named("transport", 2)
    m = model_of(case)
    assert dm.solve(m).value == approx(case["value"], rel=1e-6)
    assert plain_value(m) == approx(dm.solve(model_of(case, method="cvar")).value)
    assert not any(variable.is_binary() for variable in m.component_data_objects(pyo.Var))


def test_a_plain_solvers_big_m_follows_the_bounds_and_a_missing_one_is_named(tmp_path):
    m = unbounded_purchase("exact")
    m.pprint(io.StringIO())
    with pytest.raises(ValueError, match=r"buy\[corn\] has no upper bound"):
        m.write(str(tmp_path / "model.lp"))
    for highest, bought in [(2, 4), (100, 5)]:
        m.buy.setub(highest)
        pyo.SolverFactory("highs").solve(m)
        assert pyo.value(m.bought) == approx(bought)


def test_after_a_solve_the_model_meets_the_exact_form_that_it_shows():
    m = model_of(case_named("transport", 1), method="exact")
    before = [component.name for component in m.component_objects(descend_into=False)]
    dm.solve(m)
    assert [component.name for component in m.component_objects(descend_into=False)] == before
    assert min(each.slack() for each in m.component_data_objects(pyo.Constraint, active=True)) > -1e-6


@pytest.mark.parametrize(("model", "number"), [("reserve", 2), ("transport", 1), ("transport", 3), ("transport", 4)])
def test_verify_checks_the_probability_and_the_optimum(model, number):
    case = case_named(model, number)
    result = dm.verify(model_of(case))
    assert result.verified
    assert [check.value for check in result.checks] == approx([case["value"]] * 2, rel=1e-6)
    assert result.blocks["safe"].checks[0].value >= case["probability"] - 1e-6


def test_verify_notices_a_ball_that_the_solver_read_too_small(monkeypatch):
    monkeypatch.setattr("dromodels.ambiguity.ambiguity_set.AmbiguitySet.budget", property(lambda s: s.ball.radius / 2))
    result = dm.verify(model_of(case_named("reserve", 1)))
    assert result.status == "optimal" and not result.verified


def test_verify_does_not_call_a_feasible_decision_verified():
    result = dm.verify(model_of(case_named("transport", 1), ambiguity=dm.WassersteinBall(0.2, order=2)))
    assert not result.verified
    assert result.blocks["safe"].verified
    assert "not proved optimal" in result.notes[-1]


def test_evaluate_gives_the_held_out_share():
    m = model_of(case_named("reserve", 1))
    later = dm.evaluate(m, {"x": 5}, held_out=np.arange(10))
    assert later.probabilities == {"safe": 0.6}
    assert later.broken == approx({"safe.holds": 8 - 5}, rel=1e-5)
    assert not dm.evaluate(m, {"x": 8}, held_out=np.arange(10)).broken
    moved = dm.evaluate(m, {"x": 8}, held_out=np.arange(10), ambiguity=dm.WassersteinBall(1.5, np.inf))
    assert moved.probabilities == {"safe": 0.7}


def test_choose_radius_takes_the_smallest_that_keeps_the_promise():
    demand = np.random.default_rng(3).lognormal(3, 0.5, 40)
    radii = [0, 1, 2, 4, 8, 16]
    splits = [(np.flatnonzero(np.arange(40) % 4 == k), np.flatnonzero(np.arange(40) % 4 != k)) for k in range(4)]
    m = model_of(case_named("reserve", 3), samples=demand, probability=0.8)
    choice = dm.choose_radius(m, radii, cv=splits)
    # Two of ten samples may fail, and at order ∞ the radius is added to the next.
    shares = [np.mean([demand[test] <= np.sort(demand[train])[-3] + r for train, test in splits]) for r in radii]
    assert choice.curve["probability"].tolist() == approx(shares)
    assert choice.radius == next(radius for radius, share in zip(radii, shares, strict=True) if share >= 0.8) > 0


def test_a_sweep_and_a_report(tmp_path):
    case = case_named("transport", 4)
    frame = dm.sweep(model_of(case), [0.02, 0])
    assert frame["value"][0] == approx(case["value"], rel=1e-6)
    dm.report(model_of(case_named("reserve", 1)), tmp_path / "page.html")
    assert "safe: probability" in (tmp_path / "page.html").read_text()


def test_the_command_line_shows_the_probability(tmp_path, capsys):
    path = tmp_path / "reserve.py"
    path.write_text("from tests.problems.chance.cases import *\nmodel = model_of(case_named('reserve', 0))\n")
    assert main(["solve", str(path), "--json", "--write-primal", str(tmp_path / "primal.lp")]) == 0
    assert json.loads(capsys.readouterr().out)["worst_probabilities"] == {"safe": 0.86}
