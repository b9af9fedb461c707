"""The whole dual in a few rows, for maxima of two pieces whose slopes hold no variable, as in a newsvendor.

At sample i such a maximum is its first piece plus (t − kinkᵢ)₊. The same t serves all samples: it is the difference of
the pieces' intercepts, with what moving adds to each. So the mean is a convex function of t alone, whose slope between
two kinks is the weight of the samples to the left. One bounded column stands for each such segment, and the simplex
method passes any number of them in one step.
"""

from dataclasses import replace

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.relaxation import DualRelaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.stated_pieces import StatedPieces
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.blocks.tail_search import exact_c_transform


class SortedKinks(DualRelaxation):
    @classmethod
    def of(cls, term: RiskTerm, n_user_columns: int) -> "SortedKinks | None":
        """None if the block is not of this kind."""
        ambiguity_set = term.ambiguity_set
        if term.threshold is not None or ambiguity_set.shifts_mass or not _has_fixed_kinks(term):
            return None
        if ambiguity_set.support is None:
            return cls(term, n_user_columns)
        if not _is_support_idle(term):
            return None
        return cls(replace(term, ambiguity_set=replace(ambiguity_set, support=None)), n_user_columns)

    @property
    def is_exact(self) -> bool:
        return True

    def state(self, statement: Statement) -> None:
        entries = self.term.stated_entries(statement)
        price = self.state_price(statement)
        means = (self._state_mean(statement, pieces, entries, price) for pieces in StatedPieces.of(self.term))
        statement.at_most("bound", self.dual_objective(sum(means, Forms.of(0.0))), self.bound)

    def _state_mean(self, statement: Statement, pieces: StatedPieces, entries: Forms, price: Forms) -> Forms:
        ambiguity_set = self.term.ambiguity_set
        samples = ambiguity_set.samples[ambiguity_set.active]
        weights = ambiguity_set.reweighting_stage.positive_weights
        each = np.arange(len(pieces))
        pieces.state_moves(statement, entries, price, each)
        if len(pieces) == 1:
            return pieces.at_points(entries, each, (weights @ samples)[None, :], each, np.zeros((1, 0)))

        first_slope, second_slope = self.term.entries.constants[pieces.slopes]
        kinks = pieces.coordinates(samples) @ (first_slope - second_slope)
        order = kinks.argsort()
        # All is measured from the median sample, so that neither an offset nor an outlier enters a row.
        median = order[len(order) // 2]
        at_median = pieces.at_points(entries, each, samples[[median, median]], each, np.zeros((2, 0)))
        first = at_median.take(each[:1])
        second = at_median.take(each[1:])
        mean_first = first + weights @ (pieces.coordinates(samples - samples[median]) @ first_slope)
        kinks_from_median = kinks[order] - kinks[median]
        excess = _state_mean_excess(statement, pieces.name, second - first, kinks_from_median, weights[order])
        return mean_first + excess

    def tightened(self, x: Array, tolerance: float) -> None:
        return None


def _state_mean_excess(statement: Statement, name: str, t: Forms, kinks: Array, weights: Array) -> Forms:
    """A form whose least value is Σ weights · (t − kinks)₊. The kinks rise, and one of them is 0."""
    widths = np.diff(kinks, append=np.inf)
    starts = np.flatnonzero(widths)
    outward = np.where(kinks[starts] < 0, -1.0, 1.0)
    steps = Forms.of_columns(statement.columns(f"{name} segment", len(starts), upper=widths[starts]))
    statement.at_most(f"{name} reach", t, steps.mean(outward))
    slopes = weights.cumsum()[starts]
    return steps.mean(outward * slopes) + weights @ np.maximum(-kinks, 0)


def _has_fixed_kinks(term: RiskTerm) -> bool:
    """Whether the loss has kinks, and no decision changes the order in which the samples meet them."""
    if not isinstance(term.numbered_loss, MaxAffineLoss):
        return False
    maxima = [pieces for pieces in term.numbered_loss.terms if len(pieces.constants) > 1]
    holds_variable = term.entries.combination_of > 0
    return bool(maxima) and all(
        len(pieces.constants) == 2 and not holds_variable[pieces.directions].any() for pieces in maxima
    )


def _is_support_idle(term: RiskTerm) -> bool:
    """Under a linear cost it is, if the loss rises at its steepest rate along a ray that the support holds."""
    transport = term.ambiguity_set.transport
    assert transport is not None
    slopes = np.concatenate([pieces.directions.ravel() for pieces in term.numbered_loss.epigraph().terms])
    if not transport.is_linear or transport.delta or term.entries.combination_of[slopes].any():
        return False
    loss = term.loss_with(term.entries.constants).on(term.ambiguity_set)
    within_support = exact_c_transform(loss)
    return within_support is not None and within_support.lowest_price >= loss.c_transform().lowest_price
