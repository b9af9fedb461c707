"""The exact forms, against separately computed values and against brute force."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm
from benchmarks.chance import transport
from benchmarks.reliability import chance
from benchmarks.reliability.chance import drawing, reference
from benchmarks.reliability.chance.judging import find_fault
from benchmarks.reliability.trials import Verdict
from dromodels.convex.divergences import DIVERGENCES
from tests.problems.chance.cases import CASES, case_named, model_of, name_of, unbounded_purchase


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_the_default_method_proves_the_known_optimum(case):
    m = model_of(case)
    solution = dm.solve(m)
    assert solution.status == "optimal"
    assert solution.value == approx(case["value"], rel=1e-6)
    assert m.safe.worst_probability >= case["probability"]


@pytest.mark.parametrize("name", DIVERGENCES)
@pytest.mark.parametrize("shape", ["joint limits", "one product"])
def test_each_divergence_with_weights_matches_brute_force(name, shape):
    divergence = dm.AlphaDivergence(1.5) if name == "alpha" else DIVERGENCES[name]()
    weights = np.random.default_rng(4).uniform(0.2, 1, 7)
    small = small_model(shape, dm.DivergenceBall(0.02, divergence), weights)
    assert_matches_brute_force(small)


@pytest.mark.parametrize(
    "weights", [[1, 3, 0, 2, 2, 1, 3], [0.31, 1, 0.77, 0.5, 0.123, 0.9, 0.64]], ids=["whole", "real"]
)
@pytest.mark.parametrize("shape", ["joint limits", "one product", "two-sided product"])
@pytest.mark.parametrize("ball", [dm.WassersteinBall(0.004), dm.WassersteinBall(0.05, np.inf, 1)], ids=["1", "inf"])
def test_moves_with_weights_match_brute_force(ball, shape, weights):
    assert_matches_brute_force(small_model(shape, ball, np.array(weights, float)))


def small_model(shape, ball, weights):
    small = drawing.drawn(13, shape=shape, ball=ball, weights=weights, support=None, is_integer=False, probability=0.65)
    samples = np.random.default_rng(1).uniform(0.4, 1.6, (7, small.samples.shape[1]))
    return replace(small, samples=samples, cost=np.array([1, 1.2]))


def assert_matches_brute_force(small):
    solution = dm.solve(drawing.pyomo_model(small, "exact"))
    assert solution.status == "optimal"
    assert solution.value == approx(reference.optimum(small), rel=1e-6)
    assert solution.value < dm.solve(drawing.pyomo_model(small, "cvar")).upper - 1e-4


def test_random_models_agree_with_brute_force():
    """In the last, the form's own rows pin the optimum, so that the gap needs the scale of the user's model."""
    assert not [
        str(trial) for trial in map(chance.run, (1, 2, 40132)) if trial.verdict not in (Verdict.AGREES, Verdict.BOUNDED)
    ]


def test_the_random_run_notices_a_cautious_optimum_and_a_rash_one():
    small = small_model("one product", dm.WassersteinBall(0.004), np.ones(7))
    for method, ball, fault in [
        ("cvar", small.ball, "costs less"),
        ("auto", dm.WassersteinBall(0), "has the probability"),
    ]:
        m = drawing.pyomo_model(replace(small, ball=ball), method)
        solution = dm.solve(m)
        assert fault in find_fault(small, solution, [each.value for each in m.x.values()], m.safe.worst_probability)


def test_the_strengthened_form_matches_the_plain_big_m_program():
    network = transport.Network.drawn(3, 20, seed=3)
    plain = transport.plain_big_m(network, 0.002)
    pyo.SolverFactory("highs").solve(plain, options={"mip_rel_gap": 0.0})
    solution = dm.solve(transport.pyomo_model(network, dm.WassersteinBall(0.002), "exact"))
    assert solution.value == approx(pyo.value(plain.cost), rel=1e-5)


def test_slopes_of_zero_do_not_pass_when_every_sample_fails():
    """With x = 0 the row of the margin holds, since no budget is needed to move anything."""
    m = model_of(case_named("blend", 1), method="exact")
    m.x.setub(1e-9)
    assert dm.solve(m).status == "infeasible"


def test_a_missing_bound_is_named_and_the_models_rows_can_stand_in_for_it():
    m = unbounded_purchase("exact")
    with pytest.raises(dm.InputError, match=r"big-M, but buy\[corn\] has no upper bound"):
        dm.solve(m)
    assert m.buy["corn"].value is None
    m.room = pyo.Constraint(expr=m.buy["corn"] + 2 * m.buy["wheat"] <= 1e3)
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", approx(5))


def test_the_cost_of_the_first_decision_can_stand_in_for_a_bound():
    case = case_named("blend", 4)
    m = model_of(case, method="exact")
    m.x.setub(None)
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", approx(case["value"], rel=1e-6))


@pytest.mark.parametrize(
    ("ball", "reason"),
    [
        (dm.WassersteinBall(0.1, order=2), "not linear in its length"),
        (dm.RegularizedBall(0.1, dm.KL(), dm.SoftBallCost(0, dm.PowerPenalty())), "both for reweighting and for moves"),
    ],
    ids=["order 2", "regularized"],
)
def test_the_method_exact_refuses_a_ball_without_an_exact_form(ball, reason):
    with pytest.raises(dm.InputError, match=f"safe has no exact form.*{reason}.*method='auto'"):
        dm.solve(model_of(case_named("transport", 1), ambiguity=ball, method="exact"))


@pytest.mark.parametrize("model", ["transport", "blend"])
def test_a_support_that_stops_no_move_that_matters_leaves_the_optimum(model):
    case = case_named(model, 1)
    solution = dm.solve(model_of(case, support=dm.Box(-1, 50)))
    assert (solution.status, solution.value) == ("optimal", approx(case["value"], rel=1e-6))


@pytest.mark.parametrize("support", [dm.Box(upper=12), dm.Polyhedron([[1]], [12])], ids=["box", "polyhedron"])
def test_one_inequality_heeds_the_support(support):
    """Without it, the reserve would be 10 + 1 / 0.1. At the support's end nothing can fail."""
    m = model_of(case_named("reserve", 1), samples=np.arange(1, 11), ambiguity=dm.WassersteinBall(1), probability=0.9)
    assert dm.solve(m).value == approx(20)
    m.safe.update(support=support)
    solution = dm.solve(m)
    assert (solution.status, solution.value, m.safe.worst_probability) == ("optimal", approx(12), 1)


def test_a_support_that_matters_to_a_joint_constraint_gives_true_bounds():
    case = case_named("transport", 2)
    highest = np.max(case["samples"], axis=0)
    m = model_of(case, support=dm.Box(upper=highest), ambiguity=dm.WassersteinBall(0.3, norm=1), method="exact")
    solution = dm.solve(m)
    # Supplying the highest demands can never fail.
    safe = dm.solve(model_of(case, samples=[highest], ambiguity=dm.WassersteinBall(0))).value
    assert solution.status in ("optimal", "feasible")
    assert solution.lower <= solution.upper <= safe * (1 + 1e-6)
    assert m.safe.worst_probability >= 0.8
    assert solution.status == "optimal" or "The support of safe" in solution.notes[0]


def test_the_height_of_an_outlier_plays_no_part():
    case = case_named("transport", 0)
    samples = np.array(case["samples"])
    values = []
    for height in (100, 1e12):
        samples[0] = height
        solution = dm.solve(model_of(case, samples=samples))
        assert solution.status == "optimal"
        values.append(solution.value)
    assert values[1] == approx(values[0])


@pytest.mark.parametrize("support", [None, dm.Box(0, 10.5)])
def test_a_trace_of_mass_beyond_the_risk_rules_a_decision_out(support):
    """With a reserve of 8.5, the samples 9 and 10 fill the risk, and the ball moves another 3e-14."""
    data = {"samples": np.arange(1, 11), "ambiguity": dm.WassersteinBall(1e-3, order=5), "support": support}
    m = model_of(case_named("reserve", 1), probability=0.8, **data)
    m.x.value = 8.5
    assert m.safe.worst_probability < 0.8
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", approx(9 + 1e-3 / 0.1 ** (1 / 5)))


def test_a_frozen_coordinate_with_arbitrary_weights_matches_brute_force():
    small = drawing.drawn(30455, is_integer=False)
    assert small.ball.units == (1, 0, 4)
    solution = dm.solve(drawing.pyomo_model(small, "exact"))
    assert (solution.status, solution.value) == ("optimal", approx(reference.optimum(small), rel=1e-6))
