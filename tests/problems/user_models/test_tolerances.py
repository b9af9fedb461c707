"""Ways of writing a model that must change neither the verdict nor the decision."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import close, solved
from tests.problems.user_models.supplier import BALLS, least_bill, plain_model, supplier, worst_bill


def loose_bounds(m):
    m.buy["north"].setub(1e30)
    m.buy["south"].setub(1e8)


def loose_rows(m):
    m.cap = pyo.Constraint(expr=sum(m.buy.values()) <= 1e15)
    m.budget = pyo.Constraint(expr=m.risk.bound <= 1e18)


def loose_quadratic(m):
    m.cap = pyo.Constraint(expr=sum(x**2 for x in m.buy.values()) <= 1e15)


def loose_support(m):
    m.risk.update(support=dm.Box(-1e15, 1e15))


def constant(m):
    m.cost.expr = m.risk.bound - 1e9


def constant_in_a_definition(m):
    m.total = pyo.Var()
    m.defines = pyo.Constraint(expr=m.total == 1e9 + m.risk.bound)
    m.cost.expr = m.total


def constant_under_an_epigraph(m):
    m.total = pyo.Var(domain=pyo.NonNegativeReals)
    m.covers = pyo.Constraint(expr=m.total >= 1e9 + m.risk.bound)
    m.cost.expr = m.total


def constant_as_a_bound(m):
    m.overhead = pyo.Var(bounds=(1e9, None))
    m.cost.expr = m.risk.bound + m.overhead


def constant_in_the_loss(m):
    m.bill.expr += 1e9


def heavy_penalty(m):
    m.short = pyo.Var(domain=pyo.NonNegativeReals)
    m.enough.set_value(sum(m.buy.values()) + m.short >= 100)
    m.cost.expr = m.risk.bound + 1e9 * m.short


REWRITES = [
    loose_bounds,
    loose_rows,
    loose_quadratic,
    loose_support,
    constant,
    constant_in_a_definition,
    constant_under_an_epigraph,
    constant_as_a_bound,
    constant_in_the_loss,
    heavy_penalty,
]


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers], ids=["real", "whole"])
def test_the_decision_stays(rewrite, kind, domain):
    m = supplier(BALLS[kind], domain=domain)
    rewrite(m)
    bought = solved(m).decision["buy"]
    assert sum(bought.values()) == close(100)
    assert worst_bill(kind, *bought.values()) == close(least_bill(kind, whole=domain is pyo.Integers)[1])


@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("need", [1e-6, 1, 1e7])
def test_a_small_need_under_a_large_bound(kind, need):
    assert solved(supplier(BALLS[kind], need, upper=1e9)).value / need == close(least_bill(kind, 1)[1])


@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers], ids=["real", "whole"])
def test_a_far_bound_that_binds(kind, domain):
    m = supplier(BALLS[kind], domain=domain)
    m.buy["north"].setub(1e12)
    m.buy["south"].fix(0)
    m.cost.expr = m.risk.bound - 9 * m.buy["north"]
    assert solved(m).value == close(1e12 * (worst_bill(kind, 1, 0) - 9))


@pytest.mark.parametrize("kind", BALLS)
def test_buying_nothing_is_certified_at_a_cost_of_zero(kind):
    solution = solved(supplier(BALLS[kind], need=0, upper=1e9))
    assert (solution.value, solution.decision["buy"]) == (0, {"north": 0, "south": 0})


@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("big", [1e3, 1e8, 1e15])
@pytest.mark.parametrize("fee", [1, 30])
def test_big_m_links(kind, big, fee):
    m = supplier(BALLS[kind])
    m.used = pyo.Var(list(m.buy), domain=pyo.Binary)
    m.link = pyo.Constraint(list(m.buy), rule=lambda m, s: m.buy[s] <= big * m.used[s])
    m.cost.expr = m.risk.bound + fee * sum(m.used.values())
    choices = [worst_bill(kind, 100, 0) + fee, worst_bill(kind, 0, 100) + fee, least_bill(kind)[1] + 2 * fee]
    assert solved(m).value == close(min(choices))


def test_a_big_m_that_cancels_against_its_constant_hides_no_violation():
    m = supplier()
    m.few = pyo.Var(domain=pyo.Binary)
    m.at_most = pyo.Constraint(expr=m.buy["north"] <= 10 + 1e10 * (1 - m.few))
    m.at_least = pyo.Constraint(expr=m.buy["north"] >= 90 - 1e10 * m.few)
    assert solved(m).value == close(min(worst_bill("order 2", 10, 90), worst_bill("order 2", 90, 10)))


def test_big_m_rows_that_nothing_else_bounds_are_branched_on():
    # The start times cost nothing, so no cutoff on the cost bounds them. Each pair must not overlap.
    lengths, weights = [3, 1, 2], [1, 4, 2]
    m = pyo.ConcreteModel()
    m.start = pyo.Var(range(4), domain=pyo.NonNegativeReals)
    m.first = pyo.Var(list(itertools.combinations(range(4), 2)), domain=pyo.Binary)
    m.apart = pyo.ConstraintList()
    for (i, j), first in m.first.items():
        m.apart.add(m.start[i] + [*lengths, 5][i] <= m.start[j] + 1e11 * (1 - first))
        m.apart.add(m.start[j] + [*lengths, 5][j] <= m.start[i] + 1e11 * first)
    m.cost = pyo.Objective(expr=sum(weight * m.start[i] for i, weight in enumerate(weights)))
    # Smith's rule puts the jobs in the order 1, 2, 0.
    assert solved(m).value == close(4 * 0 + 2 * 1 + 1 * 3)


def regression(ball, x, y):
    m = pyo.ConcreteModel()
    m.slope = pyo.Var()
    m.intercept = pyo.Var()
    m.row = pyo.Param(["x", "y"], mutable=True, initialize=0)
    residual = m.row["y"] - m.slope * m.row["x"] - m.intercept
    loss = dm.Maximum(0.7 * residual, -0.3 * residual)
    m.risk = dm.WorstCaseExpectation(loss=loss, uncertain_params=m.row, samples=np.c_[x, y], ambiguity=ball)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


X = np.random.default_rng(4).integers(-500, 500, 31).astype(float)
Y = np.round(X / 100 + np.random.default_rng(5).normal(size=31), 2)


@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize(("x_offset", "y_offset"), [(1.7e9, 0), (1.7e12, 0), (0, 1.7e9)])
def test_unix_times(kind, x_offset, y_offset):
    expected = solved(dm.QuantileRegression(X, Y, quantile=0.7, ambiguity=BALLS[kind]))
    solution = solved(regression(BALLS[kind], X + x_offset, Y + y_offset))
    assert solution.value == close(expected.value, 1e-5)
    assert solution.decision["slope"] == pytest.approx(expected.decision["coef"][0], rel=1e-3)


@pytest.mark.parametrize("kind", ["order 1", "order 2"])
@pytest.mark.parametrize("height", [1e6, 1e11, -1e11])
def test_the_height_of_an_outlier(kind, height):
    near = np.r_[100 * np.sign(height), Y[1:]]
    expected = solved(dm.QuantileRegression(X, near, quantile=0.7, ambiguity=BALLS[kind])).decision
    found = solved(regression(BALLS[kind], X, np.r_[height, Y[1:]])).decision
    assert [found["slope"], found["intercept"]] == pytest.approx([expected["coef"][0], expected["intercept"]], rel=1e-3)


def test_a_gap_between_unix_times_is_kept():
    m = plain_model(lambda x, y: (y - 1.7e9) ** 2, lambda x, y: y >= x + 30, bounds=(1.7e9, None))
    solution = solved(m)
    assert solution.decision["y"] - solution.decision["x"] == close(30, 1e-5)


@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize(("penalty", "cap"), [(1e9, 100), (1e12, 100), (1e9, 45)])
def test_a_heavy_penalty_beside_fixed_costs(kind, penalty, cap):
    m = supplier(BALLS[kind])
    m.used = pyo.Var(list(m.buy), domain=pyo.Binary)
    m.link = pyo.Constraint(list(m.buy), rule=lambda m, s: m.buy[s] <= cap * m.used[s])
    m.short = pyo.Var(domain=pyo.NonNegativeReals)
    m.enough.set_value(sum(m.buy.values()) + m.short >= 100)
    m.cost.expr = m.risk.bound + 80 * sum(m.used.values()) + penalty * m.short
    one_supplier = min(worst_bill(kind, 100, 0), worst_bill(kind, 0, 100)) + 80
    assert solved(m).value == close(one_supplier if cap == 100 else worst_bill(kind, 45, 45) + 160 + 10 * penalty)
