"""CVaR as an expectation (Rockafellar and Uryasev): CVaR(L) = min over τ of E[τ + (L − τ)₊ / (1 − level)]."""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array, Expr, InputError
from dromodels.losses.loss import Loss
from dromodels.losses.max_affine import MaxAffineLoss, multiplied_out
from dromodels.losses.pieces import Pieces, entries
from dromodels.losses.piecewise import PiecewiseLoss
from dromodels.losses.squared import SquaredLoss

NO_TAIL_OF_A_SQUARE = (
    "A dm.Squared can only be the loss of a WorstCaseExpectation. For the tail of an error, use its size, "
    "dm.Maximum(error, -error), whose quantiles are the roots of the square's."
)
_REMEDY = (
    "dm.solve and dm.verify take a WorstCaseCVaR of any number of maxima, and its bound <= 0 is enough for a chance "
    "constraint. Use that, or a DivergenceBall or a MatrixCost, under which the sum splits."
)


def conditional_value_at_risk(losses: Array, weights: Array, level: float) -> float:
    return float(tail_probabilities(losses, weights, level) @ losses)


def tail_probabilities(losses: Array, weights: Array, level: float) -> Array:
    """Those within the worst 1 − level of the mass, splitting the sample at its edge."""
    order = np.argsort(-losses)
    probabilities = np.empty(len(losses))
    probabilities[order] = np.diff(np.minimum(weights[order].cumsum(), 1 - level), prepend=0) / (1 - level)
    return probabilities


def tail_loss(term: Pieces, threshold: Expr, level: float) -> Loss:
    """τ + (term − τ)₊ / (1 − level). Its last piece is τ alone."""
    steepness = 1 / (1 - level)
    constants = [steepness * constant + (1 - steepness) * threshold for constant in term.constants.tolist()]
    tail = replace(
        term,
        names=None if term.names is None else [*term.names, "threshold"],
        score_of=np.append(term.score_of, 0),
        factors=np.append(steepness * term.factors, 0.0),
        constants=entries([*constants, threshold]),
        offered=np.pad(term.offered, ((0, 1), (0, 0)), constant_values=len(term.factors)),
    )
    return MaxAffineLoss((tail,))


def joined(loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
    """The positive part of a sum does not split, so where samples move the sum must become one maximum."""
    if isinstance(loss, SquaredLoss):
        raise InputError(NO_TAIL_OF_A_SQUARE)
    if (
        isinstance(loss, PiecewiseLoss)
        and loss.n_terms > 1
        and isinstance(ambiguity_set.transport_stage, NormTransport)
    ):
        return MaxAffineLoss((multiplied_out(loss.terms, _REMEDY),))
    return loss


def as_one_term(loss: Loss, ambiguity_set: AmbiguitySet) -> Pieces:
    """A joined loss of numbers as one maximum."""
    if loss.n_terms == 1:
        return loss.epigraph().terms[0]
    return Pieces.listed(loss.on(ambiguity_set).losses)


def tail_of(loss: Loss, ambiguity_set: AmbiguitySet, threshold: float, level: float) -> Loss:
    """The tail loss of a joined loss of numbers."""
    return tail_loss(as_one_term(loss, ambiguity_set), threshold, level)
