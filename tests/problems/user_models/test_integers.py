import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import dromodels as dm
from benchmarks.models import facilities
from tests.helpers import balls, close, solved, worst


def kl_worst_case(losses, radius):
    def dual(log_price):
        return np.exp(log_price) * (radius + logsumexp(losses / np.exp(log_price), b=1 / len(losses)))

    return minimize_scalar(dual, bounds=(-15, 15), method="bounded", options={"xatol": 1e-10}).fun


OPENING, SERVING = np.array([3.0, 2.5, 4, 1.5]), np.random.default_rng(5).uniform(0.2, 3, (4, 3))
DEMAND = np.random.default_rng(6).uniform(0.2, 3, (8, 3))


def facility_model(ball):
    m = pyo.ConcreteModel()
    m.open = pyo.Var(range(4), domain=pyo.Binary)
    m.serve = pyo.Var(range(4), range(3), domain=pyo.Binary)
    m.once = pyo.Constraint(range(3), rule=lambda m, j: sum(m.serve[:, j]) == 1)
    m.only_open = pyo.Constraint(range(4), range(3), rule=lambda m, f, j: m.serve[f, j] <= m.open[f])
    slopes = [sum(SERVING[f, j] * m.serve[f, j] for f in range(4)) for j in range(3)]
    m.risk = dm.WorstCaseExpectation(loss=dm.MaxAffine([slopes], [0]), samples=DEMAND, ambiguity=ball)
    m.cost = pyo.Objective(expr=sum(OPENING[f] * m.open[f] for f in range(4)) + m.risk.bound)
    return m


@pytest.mark.parametrize(
    ("ball", "oracle"),
    [
        (dm.DivergenceBall(0.3, dm.KL()), lambda rates: kl_worst_case(DEMAND @ rates, 0.3)),
        (
            dm.WassersteinBall(1.5, 2, 2),
            lambda rates: DEMAND.mean(axis=0) @ rates + 1.5 * np.linalg.norm(rates),
        ),
        (dm.WassersteinBall(1.5, 1, 1), lambda rates: DEMAND.mean(axis=0) @ rates + 1.5 * rates.max()),
    ],
)
def test_facility_location_matches_brute_force(ball, oracle):
    choices = itertools.product(range(4), repeat=3)
    best = min(OPENING[list(set(choice))].sum() + oracle(SERVING[choice, range(3)]) for choice in choices)
    solution = solved(facility_model(ball))
    assert solution.value == close(best)
    assert set(solution.decision["open"].values()) <= {0, 1}


@pytest.mark.parametrize("ball", balls())
def test_integer_orders_match_brute_force_under_every_ball(ball):
    m, demand = pyo.ConcreteModel(), DEMAND[:, :1] * 2
    m.order = pyo.Var(domain=pyo.NonNegativeIntegers)
    m.risk = dm.WorstCaseExpectation(
        loss=dm.MaxAffine([-1, 3], [m.order, -3 * m.order]), samples=demand, ambiguity=ball
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    assert solved(m).value == close(
        min(worst(dm.MaxAffine([-1, 3], [q, -3 * q]), demand, ball).value for q in range(8))
    )


@pytest.mark.parametrize("ball", [dm.DivergenceBall(0.05, dm.KL()), dm.WassersteinBall(1, 2)], ids=str)
def test_a_larger_mixed_integer_model_is_no_worse_than_its_neighbours(ball):
    m = facilities(ball)
    best = solved(m).value
    opened = {site: variable.value for site, variable in m.open.items()}
    for flipped in range(3):
        for site, value in opened.items():
            m.open[site].fix(1 - value if site == flipped else value)
        assert solved(m).value > best
