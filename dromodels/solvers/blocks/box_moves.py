"""Each sample's best move within a box up each piece of one maximum, at one decision and price.

Any move within the box bounds a level from below:  level ≥ a·(z + move) + b − λ cost(move).  For the best move that
is the tangent of the piece's c-transform, as a function of the slopes a and the price λ. A coordinate whose slope
changes sign can move as far the other way, room permitting, at no greater cost. So each moves `up` or `down`, and
a·move becomes  a·(up − down) / 2 + |a|·(up + down) / 2.
"""

import math

import numpy as np

from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport import TINY
from dromodels.inputs import Array
from dromodels.losses.box_paths import Paths
from dromodels.losses.box_transform import rooms_along
from dromodels.losses.sampling import blocks
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.stated_pieces import StatedPieces

# Moves are kept by piece, sample and coordinate. This many take 400 MB.
MOST_CELLS = 25_000_000
# Along a direction that nothing stops, a move goes at most as far as this many budgets buy.
_MOST_BUDGETS = 1e8
# Under a linear cost, the price keeps this share away from those at which moves have no end or stop paying.
_PRICE_MARGIN = 1e-7
# The relative step of the price in a difference quotient. It is long enough to average over the samples' kinks.
_DIFFERENCE_STEP = 2e-3
# Under a norm above 2 the curvature at a slope of 0 is infinite, so no gain counts as less than this share of F.
_LEAST_SHARE = 1e-6
# About this many samples show the curvature of all, to a few per cent.
_TELLING_SAMPLES = 2000


def n_confined_cells(term: RiskTerm) -> int:
    """Samples times pieces times coordinates, for the maxima whose samples the support confines each in its way."""
    confined = [pieces for pieces in StatedPieces.of(term) if pieces.has_own_slacks]
    return len(term.ambiguity_set.rows) * sum(pieces.slopes.size for pieces in confined)


def has_box_moves(term: RiskTerm) -> bool:
    return isinstance(term.ambiguity_set.support, Box) and 0 < n_confined_cells(term) <= MOST_CELLS


class BoxMoves:
    """`levels` has each sample's c-transform, and `choices` the piece that it takes.

    By piece and sample, `tangents` has the coefficients of a, |a| and λ, and `net_gains` what the best move adds.
    """

    def __init__(self, pieces: StatedPieces, samples: Array, entry_values: Array, price: float) -> None:
        self.pieces = pieces
        self.ambiguity_set = pieces.moves.ambiguity_set
        self.transport = pieces.moves.transport
        self.units = self.transport.norm.units[pieces.columns]
        self.points = pieces.coordinates(samples)
        self.slopes = entry_values[pieces.slopes]
        self.price = max(price, 0.0)
        self.is_sloped = (self.slopes * self.units).any(axis=1)
        self.tangents = np.zeros((len(pieces), len(samples), 2 * len(self.units) + 1))
        self.net_gains = np.zeros((len(pieces), len(samples)))
        for piece in np.flatnonzero(self.is_sloped).tolist():
            self._find_moves(piece)
        values = self.slopes @ self.points.T + entry_values[pieces.intercepts, None] + self.net_gains
        self.levels = values.max(axis=0)
        self.choices = values.argmax(axis=0)

    def _find_moves(self, piece: int) -> None:
        lower, upper = self._sides
        price, _ = self._prices(piece)
        for block in blocks(*self.points.shape):
            paths = self._paths(piece, block)
            ends = paths.ends(price)
            moves = paths.moves(ends)
            costs = self.transport.cost(ends.distances)
            # Under the maximum norm, any coordinate can go as far as the farthest.
            reach = self.units * (ends.distances[:, None] if self.transport.norm.order == math.inf else moves)
            up = np.clip(upper - self.points[block], 0, reach)
            down = np.clip(self.points[block] - lower, 0, reach)
            self.tangents[piece, block] = np.column_stack([(up - down) / 2, (up + down) / 2, -costs])
            self.net_gains[piece, block] = np.maximum(moves @ paths.gains[0] - self.price * costs, 0)

    @property
    def _sides(self) -> tuple[Array, Array]:
        box = self.ambiguity_set.support
        assert isinstance(box, Box)
        return box.lower[self.pieces.columns], box.upper[self.pieces.columns]

    def _paths(self, piece: int, samples: Array | slice) -> Paths:
        slopes = self.slopes[piece]
        rooms = rooms_along(self.ambiguity_set, slopes, self.points[samples], self.pieces.columns)
        return Paths(self.transport, np.abs(slopes * self.units)[None, :], rooms)

    def _prices(self, piece: int) -> tuple[float, float]:
        """The price at which to find a piece's moves, and the lowest at which they have an end."""
        transport = self.transport
        norm = transport.norm.on(self.pieces.columns)
        slopes = self.slopes[piece]
        lower, upper = self._sides
        endless_gain = float(norm.dual(np.where(np.isinf(np.where(slopes > 0, upper, lower)), slopes, 0.0)))
        if not transport.is_linear:
            floor = endless_gain / transport.marginal_cost(_MOST_BUDGETS * self.ambiguity_set.budget)
            return max(self.price, floor, TINY), 0.0
        lowest = transport.lowest_price(endless_gain)
        # All samples have a kink where moving starts to pay. The tangent on its other side, of no move, is known.
        highest = math.inf if transport.delta else transport.lowest_price(float(norm.dual(slopes)))
        return max(min(self.price, highest * (1 - _PRICE_MARGIN)), lowest * (1 + _PRICE_MARGIN), TINY), lowest

    def summed(self, mass: Array) -> Array:
        """Each piece's tangents, summed with this mass by piece and sample."""
        return (mass[:, None, :] @ self.tangents)[:, 0]

    def value_of(self, tangents: Array) -> float:
        """What one tangent for each piece adds in all, at this decision and price."""
        arguments = np.column_stack([self.slopes, np.abs(self.slopes), np.full(len(self.slopes), self.price)])
        return float(np.vdot(tangents, arguments))

    def spent(self, mass: Array) -> float:
        return -float(np.vdot(mass, self.tangents[:, :, -1]))

    def travel(self, mass: Array) -> float:
        """The Euclidean length of all that mass times move, in units."""
        by_coordinate = self.summed(mass)[:, len(self.units) : -1].sum(axis=0)
        return float(np.linalg.norm(by_coordinate[self.units > 0] / self.units[self.units > 0]))

    def hessian(self, piece: int, mass: Array) -> Array:
        """Of the sum of the piece's c-transforms with these masses, by its slopes and then by the price.

        With F and t as in `box_paths.py`, each has  t ∇²F + v vᵀ · (−dV / d log λ),  where v = (∇F / F, −1 / λ).
        """
        samples = np.flatnonzero(mass)
        samples = samples[:: 1 + len(samples) // _TELLING_SAMPLES]
        paths = self._paths(piece, samples)
        price, lowest = self._prices(piece)
        ends = paths.ends(price)
        moves = paths.moves(ends)
        weights = np.where(ends.free_gains > 0, mass[samples] * (mass.sum() / mass[samples].sum()), 0.0)
        free_gains = np.where(ends.free_gains > 0, ends.free_gains, 1.0)
        order = paths.norm.dual_order
        shares = np.clip(paths.gains / free_gains[:, None], _LEAST_SHARE, 1)
        gradients = np.where(moves < paths.rooms, shares ** (order - 1), 0.0)

        hessian = np.zeros((len(self.units) + 1, len(self.units) + 1))
        if order < math.inf:
            turning = weights * (order - 1) * ends.free_lengths / free_gains
            hessian[:-1, :-1] = np.diag(turning @ (gradients / shares)) - gradients.T @ (gradients * turning[:, None])
        if self.price > TINY:
            step = min(_DIFFERENCE_STEP, (1 - lowest / price) / 10)
            responses = (paths.moves(paths.ends(price * (1 - step))) - moves) @ paths.gains[0] / step
            rows = np.column_stack([gradients / free_gains[:, None], np.full(len(samples), -1 / price)])
            hessian += rows.T @ (rows * (weights * np.maximum(responses, 0))[:, None])
        factors = np.append(np.sign(self.slopes[piece]) * self.units, 1)
        return hessian * factors * factors[:, None]
