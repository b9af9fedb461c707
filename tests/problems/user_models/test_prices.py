"""An import Suffix `dual` gets the derivative of the optimal value by each constraint's limit, or else nothing."""

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.models.external.solvers import SOLVERS
from tests.problems.user_models.supplier import BALLS, PRICES, least_bill, plain_model, supplier

both_senses = pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize], ids=["min", "max"])


def with_suffix(block):
    block.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return block


def by_name(suffix):
    return {constraint.name: price for constraint, price in suffix.items()}


def slope(m, shift, step=1e-4):
    """The central difference of the optimal value in a Param that is 0."""
    values = []
    for value in (step, -step):
        shift.value = value
        values.append(dm.solve(m, gap=1e-9).value)
    shift.value = 0
    return (values[0] - values[1]) / (2 * step)


def portfolio(ball, n_samples, sense=pyo.minimize):
    """An equality, both ends of a range, a limit on a bound, a slack row and one of fixed variables."""
    rng = np.random.default_rng(3)
    returns = rng.normal([0.02, 0.05, 0.09, 0.14, -0.1], [0.03, 0.06, 0.12, 0.2, 0.1], (n_samples, 5))
    m = pyo.ConcreteModel()
    m.shift = pyo.Param(["budget", "cap", "floor", "tail", "loose", "idle"], initialize=0, mutable=True)
    m.share = pyo.Var(range(5), bounds=(0, None))
    m.fee = pyo.Var(initialize=1)
    m.fee.fix()
    loss = dm.MaxAffine([[-share for share in m.share.values()]], [0])
    m.mean = dm.WorstCaseExpectation(loss=loss, samples=returns, ambiguity=ball)
    m.cvar = dm.WorstCaseCVaR(loss=loss, samples=returns, ambiguity=ball, cvar_level=0.8)
    m.budget = pyo.Constraint(expr=sum(m.share.values()) == 1 + m.shift["budget"])
    m.cap = pyo.Constraint(expr=(0, m.share[2], 0.1 + m.shift["cap"]))
    m.floor = pyo.Constraint(expr=(0.05 + m.shift["floor"], m.share[4], 0.9))
    m.tail = pyo.Constraint(expr=m.cvar.bound <= 0.04 + m.shift["tail"])
    m.loose = pyo.Constraint(expr=m.share[0] <= 1e9 + m.shift["loose"])
    m.idle = pyo.Constraint(expr=m.fee <= 2 + m.shift["idle"])
    m.cost = pyo.Objective(expr=int(sense) * m.mean.bound, sense=sense)
    return m


def prices_by_highs(m):
    pyo.SolverFactory("appsi_highs").solve(with_suffix(m))
    return {name: m.dual[m.component(name)] for name in m.shift}


@both_senses
@pytest.mark.parametrize("solver", ["auto", "structured", "highs", "clarabel", "ipopt", *SOLVERS])
def test_every_route_agrees_with_plain_highs(solver, sense):
    ball = dm.WassersteinBall(0.002, norm=1)
    expected = prices_by_highs(portfolio(ball, 40, sense))
    assert all(expected[name] for name in ("budget", "cap", "floor", "tail"))
    m = with_suffix(portfolio(ball, 40, sense))
    dm.solve(m, SOLVERS[solver]() if solver in SOLVERS else solver)
    assert by_name(m.dual) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("gap", [1e-6, 0.05])
def test_merged_samples_agree_with_plain_highs(gap):
    ball = dm.WassersteinBall(0.002, norm=1)
    m = with_suffix(portfolio(ball, 1100))
    dm.solve(m, "structured", gap=gap)
    assert by_name(m.dual) == pytest.approx(prices_by_highs(portfolio(ball, 1100)), abs=1e-7)


@pytest.mark.parametrize(
    "ball", [dm.WassersteinBall(0.002, order=2), dm.DivergenceBall(0.002, dm.KL())], ids=["order 2", "KL"]
)
def test_curved_balls_with_many_samples(ball):
    m = portfolio(ball, 1200)
    expected = {name: slope(m, m.shift[name], 1e-5) for name in ("budget", "tail")}
    dm.solve(with_suffix(m))
    assert {name: m.dual[m.component(name)] for name in expected} == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("kind", BALLS)
def test_a_bill_is_proportional_to_the_need(kind):
    m = with_suffix(supplier(BALLS[kind]))
    dm.solve(m)
    assert by_name(m.dual) == pytest.approx({"enough": least_bill(kind)[1] / 100})


@pytest.mark.parametrize("method", ["auto", "cvar"])
def test_chance_constraints_that_bind_and_that_sleep(method):
    m = with_suffix(pyo.ConcreteModel())
    m.stock = pyo.Var()
    m.covered = dm.ChanceConstraint(
        range(12),
        loss=lambda m, k: dm.MaxAffine([[1]], [k - 2 * m.stock]),
        samples=PRICES["north"],
        ambiguity=BALLS["order 1"],
        probability=0.8,
        method=method,
    )
    m.cost = pyo.Objective(expr=3 * m.stock)
    dm.solve(m)
    assert [m.dual[m.covered[k].holds] for k in range(12)] == pytest.approx([0] * 11 + [-1.5])


NONLINEAR = {
    "disc": (lambda x, y: x + 2 * y, lambda x, y, b: 3 * x**2 + y**2 <= 4 + b, None),
    "abs at its kink": (lambda x, y: -3 * x - y, lambda x, y, b: 2 * abs(x) + abs(y) <= 1 + b, None),
    "concave from below": (lambda x, y: x + 2 * y, lambda x, y, b: pyo.log(x) + pyo.sqrt(y) >= 2 + b, 0),
    "exponential": (lambda x, y: -x - y, lambda x, y, b: pyo.exp(x) + pyo.exp(2 * y) <= 5 + b, None),
    "product by its root": (lambda x, y: x + 2 * y, lambda x, y, b: 3 * x * y >= 5 + b, 0),
    "hyperbola by its root": (lambda x, y: 3 * y - x, lambda x, y, b: x**2 - 4 * y**2 <= -7 + b, 0),
    "slack": (lambda x, y: (x - 1) ** 2 + y**2, lambda x, y, b: x**2 + y**2 <= 9 + b, None),
    "convex side of an equality": (lambda x, y: 3 * y - x, lambda x, y, b: y - abs(x - 1) == b, None),
    "other convex side": (lambda x, y: 3 * y - x, lambda x, y, b: x**2 - 2 * y == b, None),
    "linear in disguise": (lambda x, y: x + 2 * y, lambda x, y, b: (1 + b, 2 * x + x * y - y * x, 5), 0),
}


@both_senses
@pytest.mark.parametrize("case", NONLINEAR)
def test_nonlinear_constraints(case, sense):
    objective, constraint, lower = NONLINEAR[case]
    m = plain_model(lambda x, y: sense * objective(x, y), bounds=(lower, None))
    m.cost.sense = sense
    m.shift = pyo.Param(initialize=0, mutable=True)
    m.rule = pyo.Constraint(expr=constraint(m.x, m.y, m.shift))
    expected = slope(m, m.shift, 1e-3)
    assert dm.solve(with_suffix(m)).status == "optimal"
    assert by_name(m.dual) == pytest.approx({"rule": expected}, rel=1e-4, abs=1e-6)


def test_a_cone_in_squares_whose_limit_is_0():
    """With y = 3, the largest x is √(9 + b)."""
    m = plain_model(lambda x, y: -x, lambda x, y: x**2 - y**2 <= 0, lambda x, y: y == 3, bounds=(0, None))
    dm.solve(with_suffix(m))
    assert list(m.dual.values()) == pytest.approx([-1 / 6, -1], rel=1e-5)


def test_a_local_answer_has_its_own_prices():
    """Outside the unit circle, the nearest point to (0.5, 0) costs (√(1 + b) − 0.5)²."""
    m = plain_model(lambda x, y: (x - 0.5) ** 2 + y**2, lambda x, y: x**2 + y**2 >= 1, start=2)
    with_suffix(m)
    for _ in range(2):
        assert dm.solve(m).status == "feasible"
        assert by_name(m.dual) == pytest.approx({"limit[1]": 0.5})


def test_a_better_start_does_not_get_the_prices_of_another_point():
    m = with_suffix(plain_model(lambda x, y: -(x**2) - y, lambda x, y: y <= 1, bounds=(-1, 1), start=1))
    solution = dm.solve(m, "ipopt", solver_options={"max_iter": 1})
    assert (solution.solver, len(m.dual)) == ("start", 0)
    assert any("no solver gave multipliers" in note for note in solution.notes)


@pytest.mark.parametrize("solver", ["auto", "glpk"])
@pytest.mark.parametrize("has_own_suffix", [False, True])
def test_a_suffix_on_a_sub_block_gets_that_block(solver, has_own_suffix):
    m = plain_model(lambda x, y: 2 * x + 3 * y, lambda x, y: x >= 1)
    m.site = with_suffix(pyo.Block(concrete=True))
    m.site.shed = pyo.Block()
    m.site.shed.need = pyo.Constraint(expr=m.y >= 4)
    dm.solve(with_suffix(m) if has_own_suffix else m, solver)
    assert by_name(m.site.dual) == pytest.approx({"site.shed.need": 3})
    if has_own_suffix:
        assert by_name(m.dual) == pytest.approx({"limit[1]": 2, "site.shed.need": 3})


SPOILERS = {
    "integers": lambda m: setattr(m.buy, "domain", pyo.Integers),
    "sets": lambda m: m.add_component("single", pyo.SOSConstraint(var=m.buy, sos=1)),
    "infeasible": lambda m: m.buy.setub(1),
    "deactivated": lambda m: m.enough.deactivate(),
}


@pytest.mark.parametrize("case", SPOILERS)
def test_nothing_stale_is_kept(case):
    m = with_suffix(supplier(BALLS["order 1"]))
    m.rc = pyo.Suffix(direction=pyo.Suffix.IMPORT_EXPORT)
    m.priority = pyo.Suffix(direction=pyo.Suffix.IMPORT_EXPORT)
    pyo.SolverFactory("glpk").solve(m)
    assert m.dual and m.rc
    m.priority[m.buy["north"]] = 2
    SPOILERS[case](m)
    dm.solve(m)
    assert (len(m.dual), len(m.rc), len(m.priority)) == (0, 0, 1)


@pytest.mark.parametrize("arguments", [{"solver": "highs"}, {"gap": 7}], ids=["refused model", "bad argument"])
def test_an_error_leaves_no_prices(arguments):
    m = with_suffix(supplier())
    dm.solve(m)
    with pytest.raises(dm.InputError):
        dm.solve(m, **arguments)
    assert not m.dual


@pytest.mark.parametrize("solver", ["auto", "cbc", "appsi_highs"])
def test_fixed_integers_have_prices(solver):
    m = with_suffix(plain_model(lambda x, y: x + 3 * y, lambda x, y: x + y >= 2.2, bounds=(0, None)))
    m.x.domain = pyo.Integers
    assert any("Fix those variables" in note for note in dm.solve(m, solver).notes)
    m.x.fix()
    dm.solve(m, solver)
    assert by_name(m.dual) == pytest.approx({"limit[1]": 3})


def test_the_workflow_keeps_the_prices_with_the_values():
    m = with_suffix(supplier(BALLS["order 1"]))
    dm.verify(m)
    expected = pytest.approx({"enough": least_bill("order 1")[1] / 100})
    assert by_name(m.dual) == expected
    dm.sweep(m, [0, 2])
    dm.evaluate(m, ambiguity=BALLS["KL"])
    dm.choose_radius(m, radii=[0, 2], cv=2)
    assert by_name(m.dual) == expected
