"""Each loss's values, c-transform and cuts, against its formula."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.losses.logistic_loss import LogisticLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.scenario import ListedLoss
from tests.helpers import close

SAMPLES = np.array([[-1.5], [0.25], [0.9], [2.0]])
ROWS = np.arange(len(SAMPLES))
MOVED = TransportPlan(ROWS, ROWS, np.full(4, 0.25), np.zeros((1, 4), int), Moves.dense(np.cos(3 * SAMPLES)))


def margin(offset):
    """The pieces 0 and 2z + offset."""
    return (Pieces.of_score([2.0], offset, (0, 1), (0.0, 0.0)),)


# The loss for an offset of its score, and its formula in that score.
LOSSES = {
    "hinge": (lambda offset: MaxAffineLoss(margin(offset)), lambda scores: np.maximum(scores, 0)),
    "logistic": (lambda offset: LogisticLoss(margin(offset)), lambda scores: np.logaddexp(scores, 0)),
}
BALLS = {
    "order 1": dm.WassersteinBall(0.5, 1),
    "order 2": dm.WassersteinBall(0.5, 2),
    "order infinity": dm.WassersteinBall(0.5, np.inf),
}
every_loss = pytest.mark.parametrize(("loss_at", "formula"), LOSSES.values(), ids=LOSSES)


def sampled(loss, ball=BALLS["order 2"], **options):
    return loss.on(AmbiguitySet.around(SAMPLES, ball, **options))


def searched_c_transform(formula, order, price, grid):
    """Under a radius of 0.5, moving by t costs tᵖ / 0.5ᵖ⁻¹."""
    distances = np.abs(grid - SAMPLES)
    costs = np.where(distances < 0.5 + 1e-9, 0, np.inf) if order == np.inf else 0.5 * (distances / 0.5) ** order
    return (formula(2 * grid - 1) - price * costs).max(axis=1)


@every_loss
def test_values(loss_at, formula):
    sampled_loss = sampled(loss_at(-1.0))
    assert sampled_loss.losses == close(formula(2 * SAMPLES[:, 0] - 1), 1e-14)
    assert sampled_loss.losses_at(MOVED) == close(formula(2 * MOVED.points(SAMPLES)[:, 0] - 1), 1e-14)


@every_loss
@pytest.mark.parametrize("ball", BALLS.values(), ids=BALLS)
def test_the_c_transform_is_the_maximum_over_a_fine_grid(loss_at, formula, ball):
    expected = searched_c_transform(formula, ball.order, 2.5, np.linspace(-5, 5, 20001))
    values = sampled(loss_at(-1.0), ball).c_transform().at(2.5).values
    assert values == close(expected)
    assert (values >= expected - 1e-12).all()


def test_the_c_transform_within_a_box_is_the_maximum_over_its_grid():
    loss_at, formula = LOSSES["hinge"]
    transform = sampled(loss_at(-1.0), support=dm.Box(-2, 2.1)).c_transform_within_support()
    assert transform.at(0.3).values == close(searched_c_transform(formula, 2, 0.3, np.linspace(-2, 2.1, 20001)))


@every_loss
def test_tangent_cuts_touch_the_loss_and_have_its_slope(loss_at, formula):
    sampled_loss = sampled(loss_at(-1.0))
    plan = sampled_loss.with_tangent_cuts(MOVED)
    scores = 2 * MOVED.points(SAMPLES)[:, 0] - 1
    assert sampled_loss.cut_values(plan) == close(formula(scores), 1e-12)
    slopes = (formula(scores + 1e-6) - formula(scores - 1e-6)) / 2e-6
    assert sampled_loss.cut_derivatives(plan, np.ones((1, 1)))[:, 0] == close(slopes)


@every_loss
def test_every_cut_lies_below_the_loss_of_every_other_decision(loss_at, formula):
    sampled_loss = sampled(loss_at(-1.0))
    plan = sampled_loss.with_other_cuts(sampled_loss.with_tangent_cuts(MOVED))
    assert len(plan.mass) > len(MOVED.mass)
    changes = np.linspace(-8, 8, 161)
    cuts = sampled_loss.cut_values(plan)[:, None] + sampled_loss.cut_derivatives(plan, changes[None, :])
    assert (cuts <= formula(2 * plan.points(SAMPLES) - 1 + changes) + 1e-12).all()


def test_the_scores_of_a_sum_are_numbered_term_after_term():
    # The sum is max(z, −z) + 3 max(0, z − 1), and its scores are z, −z and z − 1.
    terms = Pieces.affine(np.array([[1.0], [-1.0]]), np.zeros(2)), Pieces.of_score([1.0], -1.0, (0, 3), (0.0, 0.0))
    sampled_loss = sampled(MaxAffineLoss(terms), dm.DivergenceBall(0.1, dm.KL()))
    plan = sampled_loss.with_tangent_cuts(replace(MOVED, moves=None))
    assert sampled_loss.cut_derivatives(plan, np.eye(3)).tolist() == [[0, 1, 0], [1, 0, 0], [1, 0, 0], [1, 0, 3]]


def test_logistic_loss_of_three_classes():
    slopes = np.array([[0.0], [1.0], [-2.0]])
    sampled_loss = sampled(LogisticLoss((Pieces.affine(slopes, np.zeros(3)),)), BALLS["order 1"])
    assert sampled_loss.losses_at(MOVED) == close(logsumexp(MOVED.points(SAMPLES) @ slopes.T, axis=1), 1e-14)


def test_a_listed_loss_is_its_own_cut_and_cannot_move():
    sampled_loss = sampled(ListedLoss(np.array([5.0, 6, 7, 8])))
    plan = replace(MOVED, moves=None).take(np.array([3, 1]))
    assert sampled_loss.cut_values(plan).tolist() == [8, 6]
    assert sampled_loss.cut_derivatives(plan, np.eye(4)).tolist() == [[0, 0, 0, 1], [0, 1, 0, 0]]
    with pytest.raises(dm.InputError, match="known only at its own points"):
        sampled_loss.c_transform()
