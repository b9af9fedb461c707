"""Membership, repair and the dual value, on plans that are small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.reweighting_stages import DivergenceReweighting, NoReweighting, Prices
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.ambiguity.transport_stages import FiniteTransport, NormTransport, NoTransport
from tests.helpers import DIVERGENCES, close

SAMPLES = np.array([[0.0], [1.0]])
SQUARE = dm.SoftBallCost(0, dm.PowerPenalty())
MATRIX = dm.MatrixCost([[0, 2], [2, 0]])


def around(ball, **options):
    return AmbiguitySet.around(SAMPLES, ball, **options)


def plan(mass=(0.5, 0.5), moves=None):
    rows = np.arange(2)
    vectors = None if moves is None else Moves.dense(np.array(moves, float)[:, None])
    return TransportPlan(rows, rows, np.array(mass), np.zeros((1, 2), int), vectors)


def sending(mass):
    """This mass goes from the first sample to the second, at a cost of 2."""
    masses = np.array([0.5 - mass, mass, 0.5])
    origins = np.array([0, 0, 1])
    return TransportPlan(origins, np.array([0, 1, 1]), masses, np.zeros((1, 3), int), costs=np.array([0.0, 2, 0]))


STAGES = {
    "radius 0": (dm.RegularizedBall(0, dm.KL(), SQUARE), NoReweighting, NoTransport, False),
    "order 2": (dm.WassersteinBall(1, 2), NoReweighting, NormTransport, True),
    "order infinity": (dm.WassersteinBall(1, np.inf), NoReweighting, NormTransport, False),
    "divergence": (dm.DivergenceBall(1, dm.KL()), DivergenceReweighting, NoTransport, True),
    "matrix": (dm.TransportBall(1, MATRIX), NoReweighting, FiniteTransport, True),
    "matrix at radius 0": (dm.TransportBall(0, MATRIX), NoReweighting, FiniteTransport, False),
    "both": (dm.RegularizedBall(1, dm.KL(), SQUARE), DivergenceReweighting, NormTransport, True),
}


@pytest.mark.parametrize(("ball", "reweighting", "transport", "is_priced"), STAGES.values(), ids=STAGES)
def test_every_ball_has_both_stages(ball, reweighting, transport, is_priced):
    ambiguity_set = around(ball)
    assert type(ambiguity_set.reweighting_stage) is reweighting
    assert type(ambiguity_set.transport_stage) is transport
    assert ambiguity_set.is_priced == is_priced


def test_the_stages_follow_a_replaced_field():
    ambiguity_set = around(dm.RegularizedBall(1, dm.ChiSquared(), SQUARE))
    reweighted = plan((0.6, 0.4))
    moved = plan(moves=(0.5, 0.5))
    assert ambiguity_set.contains(reweighted)
    assert ambiguity_set.contains(moved)
    assert not replace(ambiguity_set, divergence=None).contains(reweighted)
    assert not replace(ambiguity_set, transport=None).contains(moved)
    assert not replace(ambiguity_set, support=dm.Box(0, 1).fitted(1, 1)).contains(moved)


# A ball, and a plan that costs its whole radius.
ON_THE_BOUNDARY = {
    "order 1": (dm.WassersteinBall(0.3, 1), plan(moves=(0.2, -0.4))),
    "order 2": (dm.WassersteinBall(5, 2), plan(moves=(1, 7))),
    "order infinity": (dm.WassersteinBall(0.4, np.inf), plan(moves=(0.2, -0.4))),
    "chi-squared": (dm.DivergenceBall(0.04, dm.ChiSquared()), plan((0.6, 0.4))),
    "matrix": (dm.TransportBall(0.2, MATRIX), sending(0.1)),
    "both stages": (dm.RegularizedBall(0.04 + 0.6, dm.ChiSquared(), SQUARE), plan((0.6, 0.4), (1, 0))),
}
on_the_boundary = pytest.mark.parametrize(("ball", "boundary"), ON_THE_BOUNDARY.values(), ids=ON_THE_BOUNDARY)


@on_the_boundary
def test_membership_is_sharp(ball, boundary):
    assert around(ball).contains(boundary)
    assert not around(ball.with_radius(ball.radius * (1 - 1e-8))).contains(boundary)
    assert not around(ball).contains(replace(boundary, mass=boundary.mass * (1 - 1e-8)))


@on_the_boundary
def test_a_plan_just_outside_is_repaired_by_just_as_much(ball, boundary):
    smaller = around(ball.with_radius(ball.radius * (1 - 1e-4)))
    repaired = smaller.repaired(boundary)
    assert smaller.contains(repaired)
    assert repaired.mass @ repaired.points(SAMPLES) == close(boundary.mass @ boundary.points(SAMPLES), 1e-3)


def test_a_repair_shortens_only_the_longest_moves():
    repaired = around(dm.WassersteinBall(1, 1)).repaired(plan(moves=(0.5, -9)))
    assert repaired.moves.vectors()[:, 0] == close([0.5, -1.5], 1e-12)


@pytest.mark.parametrize(
    "support", [dm.Box(0, 1.25), dm.Polyhedron([[4.0], [-1.0]], [5, 0])], ids=["box", "polyhedron"]
)
def test_a_repair_ends_on_the_support(support):
    repaired = around(dm.WassersteinBall(1, 1), support=support).repaired(plan(moves=(0.5, 0.5)))
    assert repaired.points(SAMPLES)[:, 0] == close([0.5, 1.25], 1e-12)


def test_a_sample_without_weight_cannot_gain_mass():
    assert not around(dm.DivergenceBall(9, dm.TotalVariation()), weights=[1, 0]).contains(plan((0.9, 0.1)))


def test_a_ball_that_only_reweights_takes_no_moves():
    ambiguity_set = around(dm.DivergenceBall(9, dm.KL()))
    assert not ambiguity_set.contains(plan(moves=(0.1, 0)))
    assert ambiguity_set.repaired(plan(moves=(0.1, 0))).points(SAMPLES).tolist() == SAMPLES.tolist()


def test_the_dual_value_under_kl_is_a_log_sum_exp():
    ambiguity_set = around(dm.DivergenceBall(0.1, dm.KL()))
    values = np.array([1.0, 3.0])
    shift = ambiguity_set.reweighting_stage.best(values, 2.0).shift
    least = ambiguity_set.dual_value(values, Prices(2.0, shift))
    assert least == close(2 * 0.1 + 2 * np.log(np.exp(values / 2).mean()), 1e-12)
    assert ambiguity_set.dual_value(values, Prices(2.0, shift - 0.1)) > least
    assert ambiguity_set.dual_value(values, Prices(0.0)) == 3


@pytest.mark.parametrize(
    ("values", "price"), [([1, 2], -1e-9), ([1, 2], np.nan), ([1, np.inf], 1), ([1, np.nan], 1)], ids=str
)
def test_multipliers_that_prove_nothing_give_no_bound(values, price):
    assert around(dm.WassersteinBall(1)).dual_value(np.array(values, float), Prices(price)) == np.inf


@pytest.mark.parametrize("name", DIVERGENCES)
def test_only_total_variation_reweights_with_jumps(name):
    stage = around(dm.DivergenceBall(0.1, DIVERGENCES[name])).reweighting_stage
    assert stage.is_smooth == (name != "total variation")
