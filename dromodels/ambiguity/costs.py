"""Transport costs: on distances, or between finitely many points."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dromodels.convex.penalties import Penalty
from dromodels.inputs import (
    Array,
    InputError,
    as_number,
    as_vector,
    require_non_negative,
    require_type,
    store,
)
from dromodels.labels import Axis, Tagged, checked_vector, read_square


def as_norm(norm: object) -> float:
    return as_number("norm", norm, 1, math.inf, infinite=True)


def as_units(units: Any) -> tuple[float, ...] | Tagged | None:
    """Units that have labels keep them, until the samples show their order."""
    if units is None:
        return None
    lengths = checked_vector("units", units)
    require_non_negative("units", lengths.cells)
    return lengths if lengths.is_labelled else tuple(lengths.cells.tolist())


@dataclass(frozen=True)
class SoftBallCost:
    """penalty((‖Δ / units‖ − delta)₊): moves within `delta` are free (Birrell and Shen, (13))."""

    delta: float
    penalty: Penalty
    norm: float = 2.0
    units: Any = None

    def __post_init__(self) -> None:
        require_type("penalty", self.penalty, Penalty, "dm.PowerPenalty()")
        store(self, delta=as_number("delta", self.delta, 0))
        store(self, norm=as_norm(self.norm))
        store(self, units=as_units(self.units))


class Arcs(NamedTuple):
    """The allowed moves from samples to points, sorted by sample, and what each costs."""

    origins: Array
    destinations: Array
    costs: Array

    def where(self, kept: Array) -> "Arcs":
        return Arcs(self.origins[kept], self.destinations[kept], self.costs[kept])


@dataclass(frozen=True, eq=False)
class MatrixCost:
    """`matrix[i, j]` is the cost of moving from point i to point j. Infinity forbids the move."""

    matrix: Any

    def __post_init__(self) -> None:
        if hasattr(self.matrix, "toarray"):
            raise InputError(
                "A sparse cost matrix does not say whether an absent move is free or forbidden. "
                "Give a dense matrix, or list the allowed moves with dm.CandidateCost."
            )
        given = read_square("The cost matrix", self.matrix).checked("The cost matrix", infinite=True)
        matrix = given.cells
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
            raise InputError(
                f"The cost matrix must have a row and a column for each point, but its shape is "
                f"{matrix.shape}. To give each sample points of its own, use dm.CandidateCost."
            )
        require_non_negative("The cost matrix", matrix)
        if matrix.diagonal().any():
            point = np.flatnonzero(matrix.diagonal())[0]
            raise InputError(
                f"The cost matrix at row {point}, column {point} is {matrix[point, point]:g}, "
                "but staying in place must be free. Set the diagonal to 0."
            )
        store(self, matrix=given.simplest())

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of points."""
        return self.matrix.shape

    def along_points(self) -> Any:
        """The data that has one entry a point, with any labels."""
        return self.matrix

    def in_order_of(self, points: Axis) -> "MatrixCost":
        if not isinstance(self.matrix, Tagged):
            return self
        order = points.order("the cost matrix", self.matrix.rows)
        return MatrixCost(self.matrix.take(order, axis=0).take(order, axis=1).cells)

    def arcs(self) -> Arcs:
        origins, destinations = np.nonzero(np.isfinite(self.matrix))
        return Arcs(origins, destinations, self.matrix[origins, destinations])

    def own_points(self) -> Array:
        """The point on which each sample stands."""
        return np.arange(len(self.matrix))


@dataclass(frozen=True, eq=False)
class CandidateCost:
    """Point j can be reached only from sample `origins[j]`, at the cost `costs[j]`.

    Samples are numbered from 0. Each needs a point of cost 0, and the first of those is the sample itself.
    """

    origins: Any
    costs: Any

    def __post_init__(self) -> None:
        given = checked_vector("origins", self.origins)
        points = Axis("the origins", len(given.cells)).also(given.rows)
        priced = checked_vector("costs", self.costs, infinite=True).along("costs", points)
        origins = given.cells
        costs = as_vector("costs", priced.cells, len(origins), "candidate point", infinite=True)
        require_non_negative("costs", costs)
        is_sample_number = (origins % 1 == 0) & (origins >= 0) & (origins < len(origins))
        if not len(origins) or not is_sample_number.all():
            raise InputError("origins must give each candidate's sample as a whole number, counting from 0.")
        origins = origins.astype(np.intp)
        free = np.bincount(origins, costs == 0)
        if not free.all():
            raise InputError(
                f"Sample {free.argmin()} has no candidate of cost 0. Add the sample itself as a candidate."
            )
        labelled = replace(priced, axes=given.axes or priced.axes, copied=given.copied + priced.copied)
        store(self, origins=origins, costs=labelled.simplest())

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of points."""
        return int(self.origins.max()) + 1, len(self.origins)

    def own_points(self) -> Array:
        """The point on which each sample stands: its first candidate of cost 0."""
        free = np.flatnonzero(np.asarray(self.costs) == 0)
        _, first = np.unique(self.origins[free], return_index=True)
        return free[first]

    def along_points(self) -> Any:
        """The data that has one entry a point, with any labels."""
        return self.costs

    def in_order_of(self, points: Axis) -> "CandidateCost":
        if not isinstance(self.costs, Tagged):
            return self
        order = points.order("the candidates", self.costs.rows)
        return CandidateCost(Tagged(self.origins).take(order).cells, self.costs.take(order).cells)

    def arcs(self) -> Arcs:
        destinations = np.argsort(self.origins, kind="stable")
        arcs = Arcs(self.origins[destinations], destinations, self.costs[destinations])
        return arcs.where(np.isfinite(arcs.costs))


FiniteCost = MatrixCost | CandidateCost
Cost = SoftBallCost | FiniteCost
