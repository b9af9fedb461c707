import itertools

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.special import logsumexp

import dromodels as dm
from benchmarks.models import mean_cvar_model
from tests.helpers import BALLS, DATA, balls, close, solved, worst

RETURNS = np.random.default_rng(1).normal(0.05, 0.2, (30, 3)) + np.array([0, 0.03, 0.06])


def allocation_model(n_assets=3):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(n_assets), domain=pyo.NonNegativeReals)
    m.invested = pyo.Constraint(expr=sum(m.x.values()) == 1)
    return m


def negative_return(m):
    return dm.MaxAffine([[-x for x in m.x.values()]], [0])


def test_published_portfolio_value():
    returns = pd.read_csv(DATA / "rsome_wasserstein_portfolio.csv")
    ball, support = dm.WassersteinBall(0.01, 1, 1), dm.Box(lower=-1)
    m = mean_cvar_model(returns, ball, support)
    solution = solved(m)
    assert solution.solver == "highs"
    assert solution.value == pyo.value(m.cost) == close(-1.1362073576, 1e-8)
    assert solution.decision["x"][3] == m.x[3].value
    ready = dm.Portfolio(returns, risk_aversion=10, cvar_level=0.8, ambiguity=ball, support=support)
    assert solved(ready).value == close(-1.1362073576, 1e-8)


@pytest.mark.parametrize("ball", balls())
@pytest.mark.parametrize("support", [None, dm.Box(lower=RETURNS.min(axis=0))], ids=["free", "box"])
def test_block_agrees_with_the_ready_problem(ball, support):
    ready = dm.Portfolio(RETURNS, risk_aversion=10, cvar_level=0.8, ambiguity=ball, support=support)
    solution = solved(mean_cvar_model(RETURNS, ball, support))
    assert solution.value == close(solved(ready).value)
    assert solution.distribution.expected_loss == close(solution.value)


@pytest.mark.parametrize("solver", ["highs", "clarabel", "ipopt", "appsi_highs"])
def test_each_solver_gives_the_same_worst_case(solver):
    ball, support = dm.WassersteinBall(0.5, 1, 1), dm.Box(lower=-0.6)
    solution = solved(mean_cvar_model(RETURNS, ball, support), solver)
    assert solution.value == close(solved(mean_cvar_model(RETURNS, ball, support)).value)
    assert solution.distribution.probabilities.min() >= 0
    assert solution.distribution.probabilities.sum() == close(1, 1e-12)


def test_stock_pyomo_solves_the_block(capfd):
    m = mean_cvar_model(RETURNS, dm.WassersteinBall(0.05, 1, 1))
    expected = solved(m.clone()).value
    assert capfd.readouterr() == ("", "")
    pyo.SolverFactory("appsi_highs").solve(m)
    assert pyo.value(m.cost) == close(expected)


@pytest.mark.parametrize("make", [dm.WassersteinBall, lambda radius: dm.DivergenceBall(radius, dm.KL())])
def test_mutable_radius_and_fixing_match_fresh_solves(make):
    m = allocation_model()
    m.radius = pyo.Param(initialize=0, mutable=True)
    m.risk = dm.WorstCaseExpectation(loss=negative_return(m), samples=RETURNS, ambiguity=make(m.radius))
    m.cost = pyo.Objective(expr=m.risk.bound)
    m = m.clone()
    for radius in [0, 0.05, 0.4, 0.05, 0]:
        m.radius = radius
        fresh = solved(dm.Portfolio(RETURNS, risk_aversion=0, cvar_level=0.5, ambiguity=make(radius))).value
        assert solved(m).value == close(fresh)
        m.x[0].fix(1)
        assert solved(m).value == close(worst(dm.MaxAffine([[-1, 0, 0]], [0]), RETURNS, make(radius)).value)
        m.x[0].unfix()


def test_abstract_indexed_blocks_in_constraints():
    demand = {"north": [[3.0], [5.0], [9.0]], "south": [[1.0], [2.0], [4.0]]}
    model = pyo.AbstractModel()
    model.SITES = pyo.Set()
    model.radius = pyo.Param(mutable=True)
    model.stock = pyo.Var(model.SITES)
    model.shortfall = dm.WorstCaseExpectation(
        model.SITES,
        loss=lambda m, site: dm.MaxAffine([1, 0], [-m.stock[site], 0]),
        samples=demand,
        ambiguity=dm.WassersteinBall(model.radius),
    )
    model.served = pyo.Constraint(model.SITES, rule=lambda m, site: m.shortfall[site].bound <= 0.5)
    model.total = pyo.Objective(rule=lambda m: sum(m.stock.values()))
    m = model.create_instance({None: {"SITES": {None: list(demand)}, "radius": {None: 0.2}}})
    solution = solved(m)
    # The mean shortfall may be 0.5 − 0.2, and only the largest of three demands is short.
    assert solution.decision["stock"] == close({"north": 9 - 0.9, "south": 4 - 0.9})
    assert solution.distribution is None
    assert m.shortfall["south"].distribution.expected_loss == close(0.5)


def newsvendor_in_params(samples, ball):
    m = pyo.ConcreteModel()
    m.ITEMS = pyo.Set(initialize=["bread", "milk"])
    m.demand = pyo.Param(m.ITEMS, initialize=5, mutable=True)
    m.order = pyo.Var(m.ITEMS, domain=pyo.NonNegativeReals)
    loss = sum(dm.Maximum(m.order[j] - m.demand[j], 4 * (m.demand[j] - m.order[j])) for j in m.ITEMS)
    m.risk = dm.WorstCaseExpectation(
        loss=m.order["milk"] * 0 + loss, uncertain_params=m.demand, samples=samples, ambiguity=ball
    )
    m.profit = pyo.Objective(expr=100 - m.risk.bound, sense=pyo.maximize)
    return m


@pytest.mark.parametrize(
    "ball", [dm.WassersteinBall(1, 2, 2), dm.WassersteinBall(1, 2, 1), dm.DivergenceBall(0.1, dm.KL())]
)
def test_uncertain_params_follow_a_frames_column_names(ball):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"milk": rng.uniform(50, 60, 12), "bread": rng.uniform(0, 9, 12)})
    solution = solved(newsvendor_in_params(frame, ball))
    ready = solved(dm.Newsvendor(frame, holding=1, shortage=4, ambiguity=ball))
    assert solution.value == solution.lower == close(100 - ready.value)
    assert solution.decision["order"]["milk"] > 50


def test_products_of_params_and_variables_are_slopes():
    m, ball = allocation_model(), dm.WassersteinBall(0.1, 2)
    m.r = pyo.Param(range(3), mutable=True)
    m.fee = pyo.Param(initialize=0.5, mutable=True)
    loss = m.fee - sum(m.r[j] * m.x[j] for j in range(3))
    m.risk = dm.WorstCaseExpectation(loss=loss, uncertain_params=[m.r], samples=RETURNS, ambiguity=ball)
    m.cost = pyo.Objective(expr=m.risk.bound)
    m.fee = 2
    x = np.array([*solved(m).decision["x"].values()])
    assert pyo.value(m.cost) == close(2 - RETURNS.mean(axis=0) @ x + 0.1 * np.linalg.norm(x))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda m: m.r**2 * m.x[0], r"r\*\*2\*x\[0\] is not affine in the uncertain r"),
        (lambda m: abs(m.r - m.x[0]), "not affine in the uncertain r"),
        (lambda m: m.r * m.x[0] * m.x[1], r"r\*x\[0\]\*x\[1\] is not affine in the model's variables"),
        (lambda m: dm.MaxAffine([m.x[0] ** 2], [0]), r"x\[0\]\*\*2 is not affine"),
    ],
)
def test_losses_that_are_not_affine_are_named(loss, message):
    m = allocation_model()
    m.r = pyo.Param(initialize=1, mutable=True)
    with pytest.raises(dm.InputError, match=message):
        m.risk = dm.WorstCaseExpectation(
            loss=loss(m), uncertain_params=m.r, samples=[1, 2], ambiguity=BALLS["order 1, norm 1"]
        )


def risk_model(ball=BALLS["order 1, norm 1"]):
    m = allocation_model()
    m.risk = dm.WorstCaseExpectation(loss=negative_return(m), samples=RETURNS, ambiguity=ball)
    return m


def test_a_bound_that_is_pushed_up_is_refused_by_name():
    m = risk_model()
    m.gain = pyo.Objective(expr=m.risk.bound, sense=pyo.maximize)
    with pytest.raises(dm.InputError, match="pushed up by the objective gain"):
        dm.solve(m)
    m.gain.sense = pyo.minimize
    m.floor = pyo.Constraint(expr=m.risk.bound >= 1)
    with pytest.raises(dm.InputError, match="pushed up by the constraint floor"):
        dm.solve(m)


def test_a_bound_may_pass_through_a_definition():
    m, direct = risk_model(), risk_model()
    direct.cost = pyo.Objective(expr=direct.risk.bound)
    m.total = pyo.Var()
    m.defines = pyo.Constraint(expr=m.total == 1 + 2 * m.risk.bound)
    m.cost = pyo.Objective(expr=m.total)
    assert solved(m).value == close(1 + 2 * solved(direct).value)
    m.cost.sense = pyo.maximize
    with pytest.raises(dm.InputError, match="defines"):
        dm.solve(m)


def test_slack_bounds_report_the_true_worst_case():
    m = risk_model(dm.WassersteinBall(0.1))
    m.tail = dm.WorstCaseCVaR(
        loss=negative_return(m), samples=RETURNS, ambiguity=dm.WassersteinBall(0), cvar_level=0.95
    )
    m.loose = pyo.Constraint(expr=m.risk.bound + m.tail.bound <= 50)
    m.first = pyo.Objective(expr=m.x[0], sense=pyo.maximize)
    solved(m, "clarabel")
    losses = np.sort(-RETURNS[:, 0])
    assert pyo.value(m.risk.bound) == close(losses.mean() + 0.1)
    # 5% of 30 rows is a row and a half.
    assert pyo.value(m.tail.bound) == close((losses[-1] + losses[-2] / 2) / 1.5)


def test_the_method_cvar_limits_the_mean_of_the_tail():
    demand, m = np.arange(20.0), pyo.ConcreteModel()
    m.stock = pyo.Var()
    loss = dm.MaxAffine([1], [-m.stock])
    ball = dm.WassersteinBall(0.3)
    m.covered = dm.ChanceConstraint(loss=loss, samples=demand, ambiguity=ball, probability=0.9, method="cvar")
    m.cost = pyo.Objective(expr=m.stock)
    assert solved(m).value == close(18.5 + 0.3 / 0.1)


@pytest.mark.parametrize("ball", [dm.DivergenceBall(0.1, dm.KL()), dm.WassersteinBall(0.1, 1, 1)])
def test_cvar_of_a_sum_of_maxima(ball):
    samples = np.random.default_rng(2).normal(size=(12, 2))
    summed = dm.MaxAffine([[1, 0], [-1, 0]], [0, 0]) + dm.MaxAffine([[0, 1], [0, -2]], [0, 0])
    whole = dm.MaxAffine(list(itertools.product([1, -1], [1, -2])), [0] * 4)
    values = []
    for loss in (summed, whole):
        m = pyo.ConcreteModel()
        m.tail = dm.WorstCaseCVaR(loss=loss, samples=samples, ambiguity=ball, cvar_level=0.6)
        m.cost = pyo.Objective(expr=m.tail.bound)
        values.append(solved(m).value)
    assert values[0] == close(values[1])


@pytest.mark.parametrize("ball", balls("order 1, norm 1", "order 2"))
def test_infeasible_and_unbounded_models_leave_the_variables_alone(ball):
    m = risk_model(ball)
    m.cost = pyo.Objective(expr=m.risk.bound)
    m.caps = pyo.Constraint(range(3), rule=lambda m, j: m.x[j] <= 0.2)
    assert dm.solve(m).status == "infeasible"
    assert m.x[0].value is None
    m.caps.deactivate()
    m.invested.deactivate()
    m.cost.expr = m.risk.bound - m.x[0]
    assert dm.solve(m).status == "unbounded"


def test_tiny_coefficients_are_not_ignored():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(domain=pyo.NonNegativeReals)
    m.floor = pyo.Constraint(expr=1e-10 * m.x >= 2e-10)
    m.cost = pyo.Objective(expr=m.x)
    assert solved(m).value == close(2)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_do_not_matter(scale):
    values = [solved(mean_cvar_model(RETURNS * s, dm.WassersteinBall(0.1 * s, 2))).value / s for s in (1, scale)]
    assert values[1] == close(values[0])


def test_a_users_own_nonlinear_terms():
    ball, means = dm.WassersteinBall(0.02, 1, np.inf), RETURNS.mean(axis=0)
    m = risk_model(ball)
    m.cost = pyo.Objective(expr=m.risk.bound + sum(x**2 for x in m.x.values()))
    x = 1 / 3 + (means - means.mean()) / 2
    assert solved(m, "clarabel").value == close(0.02 - means @ x + x @ x)
    m.cost.expr = m.risk.bound + 0.1 * sum(x * pyo.log(x) for x in m.x.values())
    assert solved(m).value == close(0.02 - 0.1 * logsumexp(means / 0.1))
    m.cost.expr = m.risk.bound - sum(x**2 for x in m.x.values())
    with pytest.raises(dm.InputError, match="not proved convex"):
        dm.solve(m, "clarabel")
    solution = dm.solve(m)
    assert solution.status == "feasible"
    assert "cost is not proved convex" in solution.notes[0]


def test_mistakes_in_the_call_are_named():
    m = risk_model()
    with pytest.raises(dm.InputError, match="0 active objectives"):
        dm.solve(m)
    m.cost = pyo.Objective(expr=m.risk.bound)
    with pytest.raises(dm.InputError, match="Did you mean 'clarabel'"):
        dm.solve(m, "clarable")
    with pytest.raises(dm.InputError, match="Did you mean 'weights'"):
        dm.WorstCaseExpectation(
            loss=negative_return(m), samples=RETURNS, ambiguity=BALLS["order 1, norm 1"], weight=[1]
        )
    with pytest.raises(dm.InputError, match="create_instance"):
        dm.solve(pyo.AbstractModel())
