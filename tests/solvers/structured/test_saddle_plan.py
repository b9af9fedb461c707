"""Saddle points as transport plans, against atoms worked out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.solvers.structured.margins import LogisticLink, Margins, Saddle, SecondMoves, TwoPieceLink
from dromodels.solvers.structured.saddle_plan import plan_of

MASS = np.array([0.4, 0.6])
SAMPLES = np.zeros((2, 1))
SLOPES = TwoPieceLink(-0.2, 0.8)


def plan_for(link, shares, steps, **parts):
    """Two samples at 0, whose margins rise to the right."""
    saddle = Saddle(np.zeros(1), MASS, np.array(shares), steps=np.array(steps), **parts)
    margins = Margins(SAMPLES, np.zeros(2), None, MASS, link)
    ambiguity_set = AmbiguitySet.around(SAMPLES, dm.WassersteinBall(1), MASS)
    return plan_of(saddle, margins, ambiguity_set, np.ones((1, 1)), np.zeros(2, int))


def test_a_sample_on_the_kink_moves_both_ways():
    plan = plan_for(SLOPES, [0.0, 0.25], [1.0, 4.0])
    assert plan.origins.tolist() == [0, 1, 1]
    assert_allclose(plan.mass, [0.4, 0.45, 0.15])
    assert_allclose(plan.points(SAMPLES).ravel(), [-1, -1, 4])


@pytest.mark.parametrize(
    ("shares", "is_attained"), [([0.0, 1.0], True), ([0.0, 0.0], False)], ids=["mass on the steep piece", "none"]
)
def test_a_ray_moves_the_mean_by_its_length(shares, is_attained):
    plan = plan_for(SLOPES, shares, [0.0, 0.0], ray=0.3)
    assert plan.attained == is_attained
    assert plan.mass @ plan.points(SAMPLES).ravel() == pytest.approx(0.3)


def test_a_second_move_takes_its_fraction_of_a_sample():
    second = SecondMoves(rows=np.array([1]), fractions=np.array([0.25]), shares=np.array([0.9]), steps=np.array([7.0]))
    plan = plan_for(LogisticLink(), [0.1, 0.2], [1.0, 2.0], second_moves=second)
    assert plan.origins.tolist() == [0, 1, 1]
    assert_allclose(plan.mass, [0.4, 0.45, 0.15])
    assert_allclose(plan.points(SAMPLES).ravel(), [1, 2, 7])
    assert_allclose(plan.shares[1], [0.1, 0.2, 0.9])
