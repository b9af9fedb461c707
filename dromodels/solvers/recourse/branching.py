"""The exact c-transform of a recourse, by Falk and Soland's branch and bound.

Let the cost split by coordinate, or else take a `Minorant` that does.

A piece with slopes g has the c-transform  piece(zᵢ) + Σⱼ φⱼ(gⱼ),  where φⱼ, the net gain of coordinate j's best move,
is convex. Among the pieces whose slopes lie in a cell [lower, upper], each φⱼ is below its chord. The chords' slopes σ
are a move, so the bound on the cell is one linear program: the recourse at zᵢ + σ, which may shift that outcome at the
prices `lower` and `upper`. A cell is split where its chord errs most. No big-M occurs, and a cell may be unbounded.
"""

import math

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.recourse.cells import Cells
from dromodels.solvers.recourse.copies import Copies
from dromodels.solvers.recourse.minorants import Minorant
from dromodels.solvers.recourse.program import Vertices
from dromodels.solvers.recourse.searching import Responses, up_pieces
from dromodels.solvers.recourse.stage import Stage
from dromodels.solvers.recourse.term import Seen
from dromodels.solvers.recourse.uncertain_costs import best_cost_moves
from dromodels.solvers.recourse.vertex_slopes import vertex_slopes

# Cells are bounded this many at a time. The first of a sample's cells often prunes the next, so more would be waste.
_CELLS_AT_ONCE = 256
# With more open cells the newest go first, which keeps their number from growing further.
_MOST_OPEN_CELLS = 100_000
# A cell that holds no piece would make its program unbounded. So shifts stop at this many spreads, which stays valid.
_LONGEST_SHIFT = 1e4
# Narrowing takes a program for each pair of coordinates.
_MOST_TO_NARROW = 120
# A slope this close to an end of its interval, relatively, is at that end.
_SLOPE_ROUNDING = 1e-10
# A level is no more exact than this share of what the steepest piece gains over the samples' spread.
_LEVEL_ROUNDING = 1e-13


class Branching:
    """Proves upper bounds at one price, and improves the responses `best` on the way.

    The minorant's mover may allow more moves than the stage's own, which are then the only ones that enter `best`.
    With `are_directions`, the loss is the recourse's growth far out, which is 0 at the starts. The bounds hold
    for the pieces in `first_cells`, and by default for all.
    """

    def __init__(
        self, stage: Stage, minorant: Minorant, *, are_directions: bool = False, first_cells: Cells | None = None
    ) -> None:
        self.stage = stage
        self.minorant = minorant
        self.mover = mover = minorant.mover
        self.transport = minorant.transport
        self.price = minorant.price
        self.are_directions = are_directions
        self.first_cells = first_cells or self._whole_cells()
        program = stage.term.program
        shifts = stage.rhs[:-1, :-1] * mover.spreads / stage.size
        self.program = program.with_columns(np.hstack([shifts, -shifts]), np.zeros(2 * shifts.shape[1]))
        self.copies = Copies(self.program, min(2 * len(mover.starts) + 6, _CELLS_AT_ONCE))

    def upper_bounds(self, levels: Array, allowance: float, deadline: Deadline, most_cells: float = math.inf) -> Array:
        """`levels` are attained, by sample. Cells that exceed them by at most the allowance are not split."""
        self.cells_left = most_cells
        allowance = max(allowance, _LEVEL_ROUNDING * np.abs(self.stage.corner_slopes[-1]) @ self.mover.spreads)
        self.levels = levels.copy()
        self._found: dict[int, Seen] = {}
        upper = levels.copy()
        cells = self.minorant.started(self.first_cells)
        while len(cells.samples):
            taken, cells = self._most_promising(cells)
            split, closed = self._explored(taken, allowance)
            cells = Cells.joined(cells, self._narrowed(split))
            is_open = cells.bounds > self.levels[cells.samples] + allowance
            self.cells_left -= len(taken.samples)
            should_stop = deadline.passed or self.cells_left <= 0
            if (should_stop and np.isfinite(cells.bounds).all()) or deadline.with_grace().passed:
                is_open[:] = False
            closed = Cells.joined(closed, cells.take(~is_open))
            np.maximum.at(upper, closed.samples, closed.bounds)
            cells = cells.take(is_open)
        return np.maximum(upper, self.levels)

    def _whole_cells(self) -> Cells:
        """One for each sample. Beyond the slope at which an endless move would start to pay, there is only rounding."""
        lower, upper = vertex_slopes(self.stage)
        if self.transport.is_linear and self.mover.is_separable:
            lower = np.where(
                np.isinf(self.mover.lower) & np.isclose(lower, -self._kinks, 10 * _SLOPE_ROUNDING, 0),
                -self._kinks,
                lower,
            )
            upper = np.where(
                np.isinf(self.mover.upper) & np.isclose(upper, self._kinks, 10 * _SLOPE_ROUNDING, 0), self._kinks, upper
            )
        return Cells.whole(len(self.mover.starts), lower, upper)

    @property
    def _kinks(self) -> Array:
        """The size of the slopes at which a linear cost starts to pay. A hard ball has its kink at 0."""
        units = self.mover.units
        rate = self.price * (self.transport.penalty.linear_rate or 0.0) * (1 - _SLOPE_ROUNDING / 1e4)
        return rate / np.where(units > 0, units, 1.0)

    def _most_promising(self, cells: Cells) -> tuple[Cells, Cells]:
        """The next cells to explore, and the others."""
        count = len(cells.samples)
        is_taken = np.arange(count) >= count - _CELLS_AT_ONCE
        if _CELLS_AT_ONCE < count <= _MOST_OPEN_CELLS:
            excess = cells.bounds - self.levels[cells.samples]
            is_taken[excess.argpartition(-_CELLS_AT_ONCE)] = is_taken.copy()
        return cells.take(is_taken), cells.take(~is_taken)

    def _explored(self, cells: Cells, allowance: float) -> tuple[Cells, Cells]:
        """The cells that these are split into, and those that are not split."""
        is_endless = np.isinf(cells.lower) & np.isinf(cells.upper)
        # A convex function on the whole line has no chord.
        has_chords = is_endless.sum(axis=1) == 0
        first_endless = is_endless[~has_chords].argmax(axis=1)
        halved = cells.take(~has_chords).halves(first_endless, np.zeros(len(first_endless)))
        cells = cells.take(has_chords)
        if not len(cells.samples):
            return halved, cells

        moves, heights = self._chords(cells)
        bounds, found = self._bounded(cells, moves, heights)
        cells = cells._replace(bounds=np.fmin(bounds, cells.bounds))
        slopes = self.stage.slopes(found.vertices)
        self._try(cells.samples, found, slopes)
        slopes = np.clip(slopes, cells.lower, cells.upper)
        net_gains = self.minorant.best_moves(slopes, cells).net_gains
        errors = np.nan_to_num(heights + moves * slopes - net_gains, nan=0.0)
        minorant_errors = self._minorant_errors(cells, slopes, net_gains)
        is_split = cells.bounds > self.levels[cells.samples] + allowance
        is_split &= errors.sum(axis=1) + minorant_errors > allowance / 10
        by_minorant = is_split & (minorant_errors > np.maximum(errors.max(axis=1), 0))
        by_slope = is_split & ~by_minorant
        halves = (
            self.minorant.halves(cells.take(by_minorant), slopes[by_minorant]),
            self._halves(cells.take(by_slope), errors[by_slope].argmax(axis=1), slopes[by_slope]),
        )
        return Cells.joined(halved, *halves), cells.take(~is_split)

    def _minorant_errors(self, cells: Cells, slopes: Array, net_gains: Array) -> Array:
        """By how much each cell's minorant overrates the best move up these slopes."""
        if self.mover.is_separable:
            return np.zeros(len(slopes))
        return net_gains.sum(axis=1) - cells.offsets - self.mover.best(slopes, cells.samples, self.price).net_gains

    def _halves(self, cells: Cells, coordinates: Array, slopes: Array) -> Cells:
        at = self._split_points(cells, coordinates, slopes)
        return self.minorant.fitted(cells, slopes).halves(coordinates, at)

    def _narrowed(self, cells: Cells) -> Cells:
        """Slopes are tied to each other, as prices at neighbouring sites are. So a limit on one narrows the others."""
        units = self.mover.units
        moving = np.flatnonzero(units)
        if not (len(cells.samples) and 1 < len(moving) <= _MOST_TO_NARROW):
            return cells
        differences = self.stage.slope_differences[np.ix_(moving, moving)]
        lower, upper = (limits[:, moving] * units[moving] for limits in (cells.lower, cells.upper))
        cells.upper[:, moving] = np.minimum(upper, (upper[:, None] + differences).min(axis=2)) / units[moving]
        cells.lower[:, moving] = np.maximum(lower, (lower[:, :, None] - differences).max(axis=1)) / units[moving]
        overlap = _SLOPE_ROUNDING * np.abs(np.where(np.isfinite(cells.lower), cells.lower, 0.0)).max(
            axis=1, keepdims=True
        )
        is_empty = (cells.lower > cells.upper + overlap).any(axis=1)
        return cells._replace(lower=np.minimum(cells.lower, cells.upper)).take(~is_empty)

    @np.errstate(invalid="ignore", divide="ignore")
    def _chords(self, cells: Cells) -> tuple[Array, Array]:
        """The slope of each chord, and its height at 0. Towards an infinite end, that is the longest move."""
        at_lower = self.minorant.best_moves(cells.lower, cells)
        at_upper = self.minorant.best_moves(cells.upper, cells)
        secants = (at_upper.net_gains - at_lower.net_gains) / (cells.upper - cells.lower)
        # Convexity puts the secant between the two best moves. Rounding may not, and an empty interval has none.
        moves = np.fmin(np.fmax(secants, at_lower.vectors), at_upper.vectors)
        moves = np.where(
            np.isinf(cells.upper), at_upper.vectors, np.where(np.isinf(cells.lower), at_lower.vectors, moves)
        )
        has_chord = np.isfinite(moves)
        moves = np.where(has_chord, moves, 0.0)
        ends = (cells.lower, at_lower), (cells.upper, at_upper)
        heights = [np.where(np.isfinite(end), best.net_gains - moves * end, -np.inf) for end, best in ends]
        return moves, np.where(has_chord, np.maximum(*heights), np.inf)

    def _bounded(self, cells: Cells, moves: Array, heights: Array) -> tuple[Array, Seen]:
        """Each cell's bound, from a recourse that is checked; and the piece that the chords make the best."""
        stage = self.stage
        program = stage.term.program
        count = len(cells.samples)
        sides = stage.right_hand_sides(self.mover.starts[cells.samples] + moves)
        if self.are_directions:
            sides = moves @ stage.rhs[:, :-1].T
        direct = stage.rhs[-1, :-1]
        prices = np.hstack([cells.upper - direct, direct - cells.lower]) * np.tile(self.mover.spreads, 2) / stage.size
        can_shift = np.isfinite(prices) & np.tile(self.mover.units > 0, 2)
        costs = np.hstack([np.tile(program.cost, (count, 1)), np.where(can_shift, prices, 0.0)])
        longest = _LONGEST_SHIFT * stage.size * np.maximum(np.abs(moves / self.mover.spreads).max(axis=1), 1)
        upper = np.hstack([np.tile(program.upper, (count, 1)), can_shift * longest[:, None]])
        points = self.mover.starts[cells.samples]
        with_costs = None
        if stage.memory.cost_mover.transport is not None:
            with_costs = best_cost_moves(
                stage, cells.samples, sides, self.price, program=self.program, costs=costs, upper=upper
            )
            points = points + with_costs.vectors
        variable_costs = stage.term.variable_costs(points)
        costs[:, : program.n_columns] = variable_costs
        found = self.copies.solve(
            sides[:, :-1], stage.size, costs=costs, upper=upper, are_directions=self.are_directions
        )
        values = found.costs + sides[:, -1] if with_costs is None else with_costs.levels
        bounds = np.where(found.breaches > stage.largest_breach, np.inf, values + heights.sum(axis=1) - cells.offsets)
        return bounds, Seen(program.vertices(found.vertices.duals[:, :-1], variable_costs), points)

    def _try(self, samples: Array, found: Seen, slopes: Array) -> None:
        """Keep the vertices that raise their samples' levels."""
        levels = self.mover.best(slopes, samples, self.price).net_gains
        if not self.are_directions:
            costs = self.stage.mover.costs(found.points - self.mover.starts[samples])
            levels += self.stage.piece_values(*found) - self.price * costs
        for cell in np.flatnonzero((levels > self.levels[samples]) & np.isfinite(levels)).tolist():
            if levels[cell] > self.levels[samples[cell]]:
                self.levels[samples[cell]] = levels[cell]
                self._found[int(samples[cell])] = Seen(found.vertices.take(np.array([cell])), found.points[[cell]])

    def _split_points(self, cells: Cells, coordinates: Array, slopes: Array) -> Array:
        """A piecewise linear φ is split at its nearest kink, and a smooth one at the slope of the cell's best piece."""
        each = np.arange(len(coordinates))
        slopes = slopes[each, coordinates]
        if not (self.mover.is_separable and (self.transport.is_linear or self.transport.is_hard)):
            return slopes
        kinks = np.outer([-1, 0, 1] if self.transport.delta else [-1, 1], self._kinks[coordinates])
        is_inside = (cells.lower[each, coordinates] < kinks) & (kinks < cells.upper[each, coordinates])
        nearest = np.where(is_inside, np.abs(kinks - slopes), np.inf).argmin(axis=0)
        return np.where(is_inside.any(axis=0), kinks[nearest, each], slopes)

    @property
    def found(self) -> Vertices:
        """The best vertex of each sample whose level rose."""
        return Vertices.joined(
            [self.stage.memory.shared.take(slice(0)), *(seen.vertices for seen in self._found.values())]
        )

    def improve(self, best: Responses) -> Array:
        """Put what the last proof found into the responses. Returns the samples that gained."""
        samples = np.fromiter(self._found, np.intp)
        if not len(samples):
            return samples
        points = np.concatenate([seen.points for seen in self._found.values()])
        return best.improve(samples, up_pieces(self.stage, samples, self.found, self.price, points), self.price)
