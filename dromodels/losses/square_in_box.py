"""The best moves against a square within a box, under the cost k ‖Δ‖₂², by one sort for each sample.

In the terms of `square_moves.py`, let the tangent be at the score r + t. The cost splits by coordinate, so the best
move against that tangent is Δ(t) = clip((2 (r + t) a + c) / 2k) to the box. What is maximised has the derivative
2 (a·Δ(t) − t), which is linear between the knots at which some coordinate meets a side.
"""

from dataclasses import dataclass

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.losses.growth import as_quadratic
from dromodels.losses.sampling import sums_before


def is_sum_of_squares(transport: Transport) -> bool:
    """Whether the cost is a multiple of Σ (Δⱼ / unitⱼ)²."""
    quadratic = as_quadratic(transport)
    return quadratic is not None and not (quadratic.slope or transport.delta) and transport.splits_by_coordinate


@dataclass(frozen=True, eq=False)
class SquareInBox:
    """Coordinates are in units, and all can move. Sample i may move from lowest[i] to highest[i]. `price` is k."""

    scores: Array
    score_slope: Array
    affine_slope: Array
    lowest: Array
    highest: Array
    price: float

    def best_moves(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The net gains and the moves, given that each best t lies from `low` to `high`."""
        moves = self._moves(self._best_changes(low, high))
        changes = moves @ self.score_slope
        gains = changes * (2 * self.scores + changes) + moves @ self.affine_slope
        return gains - self.price * np.einsum("ij,ij->i", moves, moves), moves

    def _moves(self, changes: Array) -> Array:
        """Δ(t)."""
        slopes = 2 * np.outer(self.scores + changes, self.score_slope) + self.affine_slope
        return np.clip(slopes / (2 * self.price), self.lowest, self.highest)

    def _best_changes(self, low: Array, high: Array) -> Array:
        """Integrate half the derivative from knot to knot, and take the highest point of any segment."""
        knots, curvatures = self._segments(low, high)
        lengths = np.diff(knots, axis=1)
        first_rates = self._moves(low) @ self.score_slope - low
        rates = first_rates[:, None] + sums_before(curvatures * lengths)
        heights = sums_before(lengths * (rates + curvatures * lengths / 2))

        # A concave segment peaks where its rate is 0, and any other at one of its ends.
        steps = np.where(rates + curvatures * lengths / 2 > 0, lengths, 0.0)
        np.divide(rates, -curvatures, out=steps, where=curvatures < 0)
        steps = np.clip(steps, 0, lengths)
        best = (heights + steps * (rates + curvatures * steps / 2)).argmax(axis=1)
        samples = np.arange(len(low))
        return knots[samples, best] + steps[samples, best]

    def _segments(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Each sample's knots in order, from `low` to `high`, and the slope of a·Δ(t) − t between them."""
        used = self.score_slope != 0
        slope = self.score_slope[used]
        sides = np.array([self.lowest[:, used], self.highest[:, used]])
        at_sides = (2 * self.price * sides - self.affine_slope[used]) / (2 * slope) - self.scores[:, None]
        # A coordinate follows the tangent from its first knot to its second.
        knots = np.hstack([np.minimum(*at_sides), np.maximum(*at_sides)])
        jumps = np.concatenate([slope**2, -(slope**2)]) / self.price
        order = knots.argsort(axis=1)
        knots = np.clip(np.take_along_axis(knots, order, axis=1), low[:, None], high[:, None])
        curvatures = np.pad(jumps[order].cumsum(axis=1), ((0, 0), (1, 0))) - 1
        return np.column_stack([low, knots, high]), curvatures
