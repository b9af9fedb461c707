"""Blocks whose box stops the samples' moves: the fast route against the explicit dual."""

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.solvers.blocks import boxed_dual, choosing
from dromodels.solvers.blocks.master import Master
from tests.helpers import close, solved

INF = np.inf
CLOSED = dm.Box(-1, 1)
HALF_OPEN = dm.Box([-1, -INF, -1, -INF], [INF, 1, 1, INF])
BEYOND_DELTA = dm.SoftBallCost(0.2, dm.PowerPenalty(1, 2))
CASES = {
    "order 1, norm 2": (dm.WassersteinBall(0.3, 1, 2), CLOSED),
    "only some of the mass moves": (dm.WassersteinBall(0.05, 1, 2), CLOSED),
    "rays": (dm.WassersteinBall(0.5, 1, 2), HALF_OPEN),
    "order 1, maximum norm": (dm.WassersteinBall(0.2, 1, INF), HALF_OPEN),
    "order 2, norm 1": (dm.WassersteinBall(0.7, 2, 1), HALF_OPEN),
    "order 2, norm 3": (dm.WassersteinBall(0.4, 2, 3), CLOSED),
    "order infinity": (dm.WassersteinBall(0.8, INF, 2), CLOSED),
    "units and a frozen coordinate": (dm.WassersteinBall(0.5, 2, 2, units=[2, 0, 0.5, 1]), CLOSED),
    "the budget fills the box": (dm.WassersteinBall(9, 1, 2), CLOSED),
    "linear beyond delta": (dm.TransportBall(0.1, dm.SoftBallCost(0.3, dm.PowerPenalty(1, 1))), HALF_OPEN),
    "exponential": (dm.TransportBall(0.2, dm.SoftBallCost(0.1, dm.ExponentialPenalty(1, 1))), CLOSED),
    "regularized": (dm.RegularizedBall(0.2, dm.KL(), BEYOND_DELTA), CLOSED),
}


def hedging(ball, box, *, cvar_level=None, n_samples=24, is_whole=False):
    """Positions of either sign, under a loss with two pieces."""
    samples = np.random.default_rng(0).uniform([-0.9, -1, -0.2, -0.6], [0.3, 0.9, 1, 0.8], (n_samples, 4))
    m = pyo.ConcreteModel()
    m.z = pyo.Param(range(4), initialize=0, mutable=True)
    m.x = pyo.Var(range(4), bounds=(-3, 3), domain=pyo.Integers if is_whole else pyo.Reals)
    m.total = pyo.Constraint(expr=m.x[0] + 2 * m.x[1] - m.x[2] + m.x[3] == 4)
    gain = sum(m.z[j] * m.x[j] for j in range(4))
    block = {"uncertain_params": m.z, "samples": samples, "ambiguity": ball, "support": box}
    loss = dm.Maximum(-gain, 0.5 * gain + m.z[0] - 1)
    if cvar_level is None:
        m.risk = dm.WorstCaseExpectation(loss=loss, **block)
    else:
        m.risk = dm.WorstCaseCVaR(loss=loss, cvar_level=cvar_level, **block)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


@pytest.fixture
def merging(monkeypatch):
    """Even a few samples are merged."""
    monkeypatch.setattr(choosing, "FEW_ROWS", 0)


def assert_routes_agree(ball, box, **options):
    explicit = solved(hedging(ball, box, **options), "clarabel")
    assert solved(hedging(ball, box, **options), "structured").value == close(explicit.value, 3e-6)


@pytest.mark.parametrize("cvar_level", [None, 0.7], ids=["expectation", "CVaR"])
@pytest.mark.parametrize(("ball", "box"), CASES.values(), ids=CASES)
def test_the_fast_route_finds_the_optimum_of_the_explicit_dual(merging, ball, box, cvar_level):
    assert_routes_agree(ball, box, cvar_level=cvar_level)


def test_whole_positions(merging):
    assert_routes_agree(*CASES["order infinity"], n_samples=12, is_whole=True)


@pytest.mark.parametrize("case", ["rays", "regularized"])
def test_cuts_take_over_from_too_many_tangents(merging, monkeypatch, case):
    monkeypatch.setattr(boxed_dual, "_MOST_TANGENTS", 1)
    assert_routes_agree(*CASES[case], cvar_level=0.7)


@pytest.mark.parametrize("case", ["order 1, norm 2", "order 2, norm 1"])
def test_the_master_has_far_fewer_rows_than_there_are_samples(monkeypatch, case):
    rows = []
    build = Master.__init__

    def counting(master, *arguments):
        build(master, *arguments)
        rows.append(master.n_rows)

    monkeypatch.setattr(Master, "__init__", counting)
    solved(hedging(*CASES[case], cvar_level=0.7, n_samples=6000), "structured")
    assert max(rows) < 1500
