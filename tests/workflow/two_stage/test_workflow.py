"""A two-stage problem is a problem like the others, and leaves the user's model as it found it."""

import io
import pickle
import time

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import dromodels as dm
from benchmarks.two_stage import models
from benchmarks.two_stage.models import two_stage
from dromodels.workflow.two_stage import data as data_module
from tests.workflow.two_stage.test_failing_recourse import DEMANDS, depots
from tests.workflow.two_stage.test_values import LOADS, PRICES, purchase, trucks

BALL = dm.WassersteinBall(0.5, 1, 1)
HISTORY = pd.DataFrame({"south": [3.0, 6, 4, 8, 2, 5], "north": [5.0, 2, 7, 4, 6, 9]})


def shops():
    """Each shop's shortfall costs 4, and a unit of stock 1."""
    m = pyo.ConcreteModel("shops")
    m.demand = pyo.Param(["north", "south"], initialize=5.0, mutable=True, within=pyo.NonNegativeReals)
    m.stock = pyo.Var(["north", "south"], domain=pyo.NonNegativeReals)
    m.short = pyo.Var(["north", "south"], domain=pyo.NonNegativeReals)
    m.room = pyo.Constraint(expr=sum(m.stock.values()) <= 12)
    m.met = pyo.Constraint(["north", "south"], rule=lambda m, shop: m.stock[shop] + m.short[shop] >= m.demand[shop])
    m.cost = pyo.Objective(expr=sum(m.stock.values()) + 4 * sum(m.short.values()))
    return m, m.demand, [m.short]


def costs_of(stock, table):
    return sum(stock.values()) + 4 * sum(np.maximum(table[shop] - stock[shop], 0) for shop in stock)


def printed(model):
    stream = io.StringIO()
    model.pprint(ostream=stream)
    return stream.getvalue()


def test_the_model_ends_with_its_first_stage_and_is_otherwise_unedited():
    parts = shops()
    model = parts[0]
    solution = dm.verify(two_stage(parts, HISTORY, BALL))
    assert solution.decision == {"stock": {shop: model.stock[shop].value for shop in model.stock}}
    assert list(solution.distribution.to_frame().columns[-2:]) == ["north", "south"]
    fresh = shops()[0]
    fresh.stock.set_values(solution.decision["stock"])
    assert printed(model) == printed(fresh)


def test_an_interrupted_solve_leaves_the_model_as_it_was(monkeypatch):
    parts = shops()
    before = printed(parts[0])
    problem = two_stage(parts, HISTORY, BALL)
    monkeypatch.setattr(
        "dromodels.solvers.recourse.cuts.search", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt)
    )
    with pytest.raises(KeyboardInterrupt):
        dm.solve(problem)
    assert printed(parts[0]) == before


def test_each_solve_sees_the_model_as_it_stands():
    parts = shops()
    problem = two_stage(parts, HISTORY, dm.WassersteinBall(0))
    parts[0].stock["north"].fix(0)
    parts[0].stock["south"].fix(8)
    assert dm.solve(problem).value == pytest.approx(8 + 4 * HISTORY["north"].mean())


def test_evaluate_scores_a_plan_on_new_rows_and_in_its_worst_case():
    problem = two_stage(shops(), HISTORY, BALL)
    stock = {"north": 6.0, "south": 7.5}
    new = pd.DataFrame({"north": [8.0, 1], "south": [9.0, 2]})
    held_out = dm.evaluate(problem, {"stock": stock}, held_out=new)
    assert held_out.value == pytest.approx(costs_of(stock, new).mean())
    assert "breaks room" in held_out.notes[0]
    assert dm.evaluate(problem, {"stock": stock}).value == pytest.approx(costs_of(stock, HISTORY).mean() + 4 * 0.5)
    wider = dm.evaluate(problem, {"stock": stock}, ambiguity=dm.WassersteinBall(1, np.inf, np.inf))
    assert wider.value == pytest.approx(costs_of(stock, HISTORY + 1).mean())
    assert problem.model.stock["north"].value is None


def test_evaluate_shows_a_held_out_row_that_the_plan_cannot_serve():
    problem = two_stage(depots(), DEMANDS, dm.WassersteinBall(0))
    result = dm.evaluate(problem, dm.solve(problem), held_out=[[1.0, 1, 1], [2, 2, 9]])
    assert result.status == "infeasible"
    assert list(result.unserved[0].values()) == [2, 2, 9]
    assert result.notes[0].startswith("The decision cannot serve")


def test_recourse_gives_the_second_stage_of_one_outcome_by_label():
    problem = two_stage(shops(), HISTORY, BALL)
    found = problem.recourse({"stock": {"north": 6, "south": 1}}, {"south": 4, "north": -2})
    assert found.decision == {"short": {"north": 0, "south": pytest.approx(3)}}
    assert found.value == pytest.approx(7 + 4 * 3)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_sweep_follows_the_closed_form_on_a_copy(n_jobs):
    parts = shops()
    frame = dm.sweep(two_stage(parts, HISTORY, BALL), [0, 0.5, 2], n_jobs=n_jobs)
    assert frame["value"].tolist() == pytest.approx(frame["value"][0] + 4 * frame["radius"])
    assert list(frame.columns[-2:]) == ["stock[north]", "stock[south]"]
    assert parts[0].stock["north"].value is None


def test_choose_radius_scores_each_fold_by_its_own_recourse():
    problem = two_stage(shops(), HISTORY, dm.WassersteinBall(0, np.inf, np.inf))
    folds = [(np.arange(3), np.arange(3, 6))]
    choice = dm.choose_radius(problem, [0, 1], cv=folds)
    fits = [dm.solve(problem.changed(samples=HISTORY[:3], ambiguity=problem.ambiguity.with_radius(r))) for r in (0, 1)]
    assert choice.curve["score"].tolist() == pytest.approx(
        [costs_of(fit.decision["stock"], HISTORY[3:]).mean() for fit in fits]
    )


def test_choose_radius_takes_the_first_radius_that_serves_the_held_out_rows():
    problem = two_stage(depots(), DEMANDS, dm.WassersteinBall(0, np.inf, np.inf))
    choice = dm.choose_radius(problem, [0, 1, 3], cv=3)
    # The last row needs 5 at the second depot, where the others would leave 2. With a radius of 1 that depot has more.
    assert choice.curve["violation"].tolist() == pytest.approx([1 / 3, 0, 0])
    assert choice.radius == 1


def test_the_report_describes_both_stages(tmp_path):
    dm.report(two_stage(shops(), HISTORY, BALL), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "before demand is known, and short after it" in page
    assert "yes, gap" in page and page.count("<img") == 3


@pytest.mark.parametrize("ball", [BALL, dm.TransportBall(0.2, dm.MatrixCost(1 - np.eye(6)))], ids=["pieces", "copies"])
@pytest.mark.parametrize("level", [None, 0.5])
def test_the_explicit_programs_solve_to_the_value_under_plain_highs(ball, level):
    problem = two_stage(shops(), HISTORY, ball, support=dm.Box(0, 10), cvar_level=level)
    value = dm.solve(problem).value
    for program in (problem.dual_model(), problem.primal_model()):
        pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(program))
        assert pyo.value(next(program.component_data_objects(pyo.Objective, active=True))) == pytest.approx(value)


def test_verify_fails_if_the_second_stage_is_misread(monkeypatch):
    read = data_module.read_recourse

    def misread(stages):
        reading = read(stages)
        reading.program.cost[:] *= 1.01
        return reading

    monkeypatch.setattr(data_module, "read_recourse", misread)
    assert not dm.verify(two_stage(shops(), HISTORY, BALL, support=dm.Box(0, 10))).verified


def test_a_time_limit_ends_a_hard_proof_with_true_bounds():
    costs, demands = models.network_data(25, 60, seed=0)
    problem = two_stage(models.network(*costs), demands, dm.WassersteinBall(1, 2, 2), support=dm.Box(0, 10))
    started = time.monotonic()
    solution = dm.solve(problem, time_limit=0.3)
    assert time.monotonic() - started < 10
    assert solution.status == "time_limit"
    assert dm.evaluate(problem, solution, held_out=demands).value < solution.upper < np.inf


def test_problems_and_solutions_pickle():
    m = purchase()
    m.buy._rule_bounds = None
    problem = two_stage((m, m.price, [m.buy]), PRICES, BALL)
    solution = pickle.loads(pickle.dumps(dm.solve(problem)))
    assert dm.solve(pickle.loads(pickle.dumps(problem))).value == pytest.approx(solution.value)


def test_a_named_solver_takes_the_copies_or_the_masters():
    kl = dm.DivergenceBall(0.1, dm.TotalVariation())
    assert dm.solve(two_stage(trucks(), LOADS, kl), "glpk").value == pytest.approx(
        dm.solve(two_stage(trucks(), LOADS, kl)).value
    )
    parts = shops()
    parts[0].stock.domain = pyo.NonNegativeIntegers
    by_cbc = dm.solve(two_stage(parts, HISTORY, BALL), "cbc")
    assert (by_cbc.status, by_cbc.solver) == ("optimal", "cbc+highs")
    assert by_cbc.value == pytest.approx(dm.solve(two_stage(parts, HISTORY, BALL)).value)


def with_square(m):
    m.cost.expr = m.cost.expr + m.short["north"] ** 2


def with_product(m):
    m.met["north"] = m.stock["north"] + m.demand["south"] * m.short["north"] >= m.demand["north"]


def with_integer(m):
    m.short["south"].domain = pyo.Integers


def with_price_of_demand(m):
    m.cost.expr = m.cost.expr + m.demand["south"] * m.short["south"]


def with_nominal_values(m):
    for shop in m.stock:
        m.met[shop] = m.stock[shop] + m.short[shop] >= pyo.value(m.demand[shop])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (with_square, "cost is not linear.*DivergenceBall"),
        (with_product, r"in met\[north\], demand\[south\] multiplies the second-stage short\[north\]"),
        (with_integer, r"short\[south\] is integer, in met\[south\]"),
        (with_price_of_demand, r"demand\[south\] stands in met\[south\], and also in the cost"),
        (with_nominal_values, "No active constraint, bound or objective holds demand"),
    ],
)
def test_what_has_no_method_is_refused_by_name(edit, message):
    parts = shops()
    edit(parts[0])
    with pytest.raises(dm.InputError, match=message):
        two_stage(parts, HISTORY, BALL)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda m: {"second_stage_variables": ["short"]}, "short, which is no Var"),
        (lambda m: {"second_stage_variables": [m.met]}, "met, which is no Var"),
        (lambda m: {"second_stage_variables": [m.clone().short]}, "belongs to another model"),
        (lambda m: {"uncertain_params": m.clone().demand}, "belongs to another model"),
        (lambda m: {"uncertain_params": m.stock}, "not a mutable Param"),
        (lambda m: {"samples": HISTORY.rename(columns={"north": "nord"})}, "north"),
        (lambda m: {"samples": None}, "needs uncertain_params, and samples"),
        (lambda m: {"support": dm.Box(0, 8)}, "outside the support"),
        (lambda m: {"cvar_level": 95}, "cvar_level"),
    ],
)
def test_bad_arguments_are_refused_at_once(changes, message):
    m = shops()[0]
    arguments = {"uncertain_params": m.demand, "second_stage_variables": [m.short], "samples": HISTORY}
    with pytest.raises(dm.InputError, match=message):
        dm.TwoStage(m, ambiguity=BALL, **arguments | changes(m))
