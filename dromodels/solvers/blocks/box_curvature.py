"""The curvature that the tangents of moves within a box lack, in the entries of the loss and the price.

Where coordinates stop, a c-transform's Hessian jumps, and far from the optimum it is often 0. So it is damped, as by
Levenberg and Marquardt: by as much as it underrated the last step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.blocks.box_moves import BoxMoves
from dromodels.solvers.blocks.linearised_dual import square_root
from dromodels.solvers.blocks.risk_term import RiskTerm

# While the Hessian foresees the steps, the damping falls by this factor in each round.
_RELIEF = 4.0
# At a kink the damping would grow without end and stop all progress. This is its limit, times the size of the levels.
_MOST_DAMPING = 1.0


class Moved(NamedTuple):
    """One maximum's moves, those of the round before, and the worst case's mass by piece and sample."""

    moves: BoxMoves
    earlier: BoxMoves | None
    mass: Array


class BoxCurvature:
    """All of it is in the units of a level. A point lists the entries' values and then the price."""

    def __init__(self, term: RiskTerm, anchor: Array) -> None:
        self.budget = term.ambiguity_set.budget
        self.is_variable = np.append(term.entries.combination_of != 0, term.ambiguity_set.is_priced)
        self.anchor = anchor
        self.hessian = np.zeros((len(anchor), len(anchor)))
        self.damping = 0.0
        self.root = np.zeros((0, len(anchor)))

    def pull_at(self, point: Array) -> float:
        """By about this much the curvature's slope at a master's solution weakens the lower bound."""
        return float(np.abs(self.root.T @ (self.root @ (point - self.anchor))) @ np.abs(point))

    def move_to(self, anchor: Array, maxima: Sequence[Moved], size: float) -> None:
        """`size` is how much of the mean level can change."""
        # At the kink of a linear cost, only as much mass moves as the budget pays for.
        spent = sum(each.moves.spent(each.mass) for each in maxima)
        moving_share = self.budget / spent if self.is_variable[-1] and spent > self.budget else 1.0
        metric = self._metric(maxima)
        step = anchor - self.anchor
        underrating = 2 * moving_share * sum(map(_staleness, maxima)) - step @ self.hessian @ step
        self.damping /= _RELIEF
        if underrating > 0 and size > 0 and metric @ step**2 > 0:
            self.damping = min(max(self.damping, underrating / (metric @ step**2)), _MOST_DAMPING / size)
        self.anchor = anchor
        self.hessian = moving_share * self._hessian(maxima)
        self.root = square_root(self.hessian + np.diag(self.damping * metric))

    def _metric(self, maxima: Sequence[Moved]) -> Array:
        """The square of about how much the mean level changes with each argument."""
        metric = np.zeros(len(self.anchor))
        metric[-1] = self.budget**2
        for moves, _, mass in maxima:
            changes = np.tile(moves.travel(mass) * moves.units, len(mass))
            metric += np.bincount(moves.pieces.slopes.ravel(), changes**2, len(metric))
        return np.where(self.is_variable, metric, 0.0)

    def _hessian(self, maxima: Sequence[Moved]) -> Array:
        hessian = np.zeros(self.hessian.shape)
        for moves, _, mass in maxima:
            for piece in np.flatnonzero(mass.any(axis=1) & moves.is_sloped).tolist():
                places = np.append(moves.pieces.slopes[piece], -1)
                np.add.at(hessian, np.ix_(places, places), moves.hessian(piece, mass[piece]))
        # What is left of terms that cancel can be negative.
        is_curved = self.is_variable & (hessian.diagonal() > 0)
        return np.nan_to_num(np.where(np.outer(is_curved, is_curved), hessian, 0.0), posinf=0, neginf=0)


def _staleness(moved: Moved) -> float:
    """How far the earlier tangents lie below the new ones, at the new point."""
    moves, earlier, mass = moved
    return 0.0 if earlier is None else moves.value_of(moves.summed(mass) - earlier.summed(mass))
