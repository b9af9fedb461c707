"""Solves one linear program for many right-hand sides, and checks what HiGHS returns."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.controls import current_controls
from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.conic.reformulation import power_of_two
from dromodels.solvers.recourse.program import RecourseProgram, Vertices
from dromodels.solvers.recourse.side_by_side import FEASIBILITY, Data, Optima, Scales, SideBySide

# With more rows and columns than this in one model, each pivot takes longer and the calls saved no longer count.
_MODEL_SIZE = 4000
# Up to this many models, each batch has its own, and so starts from its own last basis.
_MOST_MODELS = 16


class UnboundedRecourse(Exception):
    """The second stage's cost falls without end, wherever it has a solution at all."""


class Solutions(NamedTuple):
    """For each copy: a recourse `y` with its `costs`, which are infinite if it is not feasible, and a dual vertex.

    If `breaches` is positive there is no recourse, and the rest is for rows that were widened by that much in all.
    """

    y: Array
    costs: Array
    vertices: Vertices
    breaches: Array


class Copies:
    """`n_wanted` is how many right-hand sides usually come at once. They are solved in batches of `batch_size`."""

    def __init__(self, program: RecourseProgram, n_wanted: int) -> None:
        self.program = program
        most = max(_MODEL_SIZE // max(program.n_rows + program.n_columns, 1), 1)
        n_batches = -(-n_wanted // most)
        self.batch_size = -(-n_wanted // n_batches)
        self.keeps_places = n_batches <= _MOST_MODELS
        self.cost_unit = 0.0
        self._lanes = [_Lane(program, self.batch_size) for _ in range(n_batches if self.keeps_places else 1)]

    def solve(
        self, shifts: Array, size: float, *, costs: Array, upper: Array | None = None, are_directions: bool = False
    ) -> Solutions:
        """`shifts` has one b a row, of about this `size` in the rows' units. Each may have its own costs and bounds.

        For directions, the result is the limit of Q(b₀ + t b) / t as t grows: every finite limit and bound counts as 0.
        """
        program = self.program
        limits = [program.row_lower, program.row_upper, program.lower, program.upper if upper is None else upper]
        if are_directions:
            limits = [np.where(np.isfinite(limit), 0.0, limit) for limit in limits]
        data = Data(limits[0] + shifts, limits[1] + shifts, costs, *map(np.atleast_2d, limits[2:]))
        self.cost_unit = self.cost_unit or _typical_size(costs[0] * program.units.columns)
        scales = Scales(float(power_of_two(np.array(size))), self.cost_unit)
        y, duals, widening = map(np.concatenate, zip(*self._solved_batches(data, scales), strict=True))
        values = np.where(self._is_feasible(y, data, widening, scales), (y * costs).sum(axis=1), np.inf)
        return Solutions(y, values, program.vertices(duals, costs), widening @ (1 / program.units.rows))

    def _solved_batches(self, data: Data, scales: Scales) -> list[tuple[Array, Array, Array]]:
        """The lanes take the batches in turn. HiGHS lets other threads run while it pivots."""
        if self.program.is_sum_of_maxima and (data.costs >= 0).all() and np.isinf(data.upper).all():
            return [_maxima(self.program.matrix.indices, data)]
        starts = range(0, len(data.row_lower), self.batch_size)
        batches = [data.take(slice(start, start + self.batch_size)) for start in starts]
        n_workers = min(current_controls().n_workers, len(batches))
        self._lanes += [_Lane(self.program, self.batch_size) for _ in range(n_workers - len(self._lanes))]
        lanes = self._lanes[: len(batches)]
        shares = [(lane, batches[number :: len(lanes)], scales) for number, lane in enumerate(lanes)]
        if n_workers > 1:
            from joblib import Parallel, delayed

            by_lane = Parallel(n_workers, require="sharedmem")(delayed(_Lane.solve_all)(*share) for share in shares)
        else:
            by_lane = [_Lane.solve_all(*share) for share in shares]
        return [by_lane[number % len(lanes)][number // len(lanes)] for number in range(len(batches))]

    def _is_feasible(self, y: Array, data: Data, widening: Array, scales: Scales) -> Array:
        program = self.program
        activities = (program.matrix @ y.T).T
        terms = (program.magnitudes @ np.abs(y).T).T
        allowed = widening + TOLERANCE * terms + 10 * FEASIBILITY * scales.sides * program.units.rows
        return (np.maximum(data.row_lower - activities, activities - data.row_upper) <= allowed).all(axis=1)


class _Lane:
    """One model for batches, and another for those in which some copy has no solution."""

    def __init__(self, program: RecourseProgram, batch_size: int) -> None:
        self.program = program
        self.model = SideBySide(program, batch_size)

    @cached_property
    def elastic_model(self) -> SideBySide:
        return SideBySide(self.program.elastic, self.model.n_copies)

    def solve_all(self, batches: list[Data], scales: Scales) -> list[tuple[Array, Array, Array]]:
        return [self._solve(data, scales) for data in batches]

    def _solve(self, data: Data, scales: Scales) -> tuple[Array, Array, Array]:
        """Each copy's recourse and multipliers, and by how much its rows had to be widened. NaN if HiGHS fails."""
        widening = np.zeros(data.row_lower.shape)
        found = self.model.solve(data, scales)
        if found is None:
            widening = self._least_widening(data, scales)
            margin = widening + FEASIBILITY * scales.sides * self.program.units.rows * (widening > 0)
            widened = data._replace(row_lower=data.row_lower - margin, row_upper=data.row_upper + margin)
            found = self.model.solve(widened, scales)
        if found is None:
            if self._has_endless_gain(data, scales):
                raise UnboundedRecourse
            found = Optima(np.full((len(widening), self.program.n_columns), np.nan), np.zeros(widening.shape))
        return *found, widening

    def _least_widening(self, data: Data, scales: Scales) -> Array:
        program = self.program
        padding = ((0, 0), (0, 2 * program.n_rows))
        bounds = np.pad(data.lower, padding), np.pad(data.upper, padding, constant_values=np.inf)
        elastic = Data(data.row_lower, data.row_upper, program.elastic.cost[None], *bounds)
        found = self.elastic_model.solve(elastic, scales._replace(costs=1.0))
        if found is None:
            return np.zeros(data.row_lower.shape)
        below, above = np.split(found.y[:, program.n_columns :], 2, axis=1)
        return (below + above) * program.units.rows

    def _has_endless_gain(self, data: Data, scales: Scales) -> bool:
        """Whether some direction, of length at most 1, keeps every limit and lowers the cost."""
        row_lower, row_upper, _, lower, upper = (np.where(np.isfinite(part), 0.0, part) for part in data)
        reach = self.program.units.columns
        directions = Data(row_lower, row_upper, data.costs, np.fmax(lower, -reach), np.fmin(upper, reach))
        found = self.model.solve(directions, scales._replace(sides=1.0))
        return found is not None and bool(((found.y * data.costs).sum(axis=1) < -TOLERANCE * scales.costs).any())


def _maxima(variables: Array, data: Data) -> tuple[Array, Array, Array]:
    """What a lane would find for a sum of maxima, given each row's variable. Its first highest row takes its cost."""
    firsts = np.flatnonzero(np.diff(variables, prepend=-1))
    y = np.maximum.reduceat(data.row_lower, firsts, axis=1)
    places = np.where(data.row_lower == y[:, variables], np.arange(len(variables)), len(variables) - 1)
    duals = np.zeros(data.row_lower.shape)
    np.put_along_axis(duals, np.minimum.reduceat(places, firsts, axis=1), data.costs, axis=1)
    return y, duals, np.zeros(duals.shape)


def _typical_size(costs: Array) -> float:
    return float(power_of_two(order_statistic(np.abs(costs[costs != 0]), 0.5))) if costs.any() else 1.0
