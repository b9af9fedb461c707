"""Sets that the samples may not leave."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.inputs import Array, InputError, as_vector, place, store
from dromodels.labels import Axis, Tagged, checked_vector, read, read_affine_rows, with_columns_in_order

# Rounding puts a point that was computed to lie on a facet this far outside, relatively.
_ROUNDING = 1e-12
# Projections onto one facet at a time converge slowly in a sharp corner. After this many, moves are shortened.
_MOST_PROJECTIONS = 200

_MATRIX = "the polyhedron's matrix"
_BOUND = "the polyhedron's bound"


class Support(ABC):
    """A polyhedron {z : Cz ≤ d}."""

    @abstractmethod
    def along_columns(self) -> dict[str, Any]:
        """The data that has one entry a column, by name and with any labels."""

    @abstractmethod
    def in_order_of(self, columns: Axis) -> "Support":
        """The set without labels, in the order of these columns. The methods below need that form."""

    @abstractmethod
    def fitted(self, n_covered: int, n_columns: int) -> "Support":
        """The set on `n_columns` coordinates, when this one describes the first `n_covered`."""

    @abstractmethod
    def facets(self, columns: Array) -> tuple[Array, Array]:
        """C and d of a fitted set, without the facets that do not involve `columns`."""

    @abstractmethod
    def excess(self, points: Array) -> Array:
        """Whether each point breaks each condition."""

    @abstractmethod
    def confine(self, starts: Array, moves: Array, units: Array) -> Array:
        """Moves close to the given ones that end inside the set."""

    @abstractmethod
    def shifted(self, offset: Array, samples: Array) -> "Support":
        """The set of z − offset. The `samples` are those that have lost the offset."""

    @abstractmethod
    def _fault(self, point: Array, row: int, condition: int, names: Sequence[str] | None) -> str:
        """Where and how a sample breaks a condition, in words."""

    def require_inside(self, samples: Array, names: Sequence[str] | None = None) -> None:
        faults = self.excess(samples)
        if faults.any():
            row, condition = np.argwhere(faults)[0]
            fault = self._fault(samples[row], row, condition, names)
            raise InputError(f"The sample at {fault}, outside the support. Widen it or drop the sample.")


@dataclass(frozen=True, eq=False)
class Box(Support):
    """lower ≤ z ≤ upper. Each is a number, one number a coordinate, or None for no bound."""

    lower: Any = None
    upper: Any = None

    def __post_init__(self) -> None:
        for side, given in self.along_columns().items():
            if given is not None:
                bound = checked_vector(side, given, infinite=True)
                is_one_number = not bound.is_labelled and np.ndim(given) == 0
                store(self, **{side: float(bound.cells[0]) if is_one_number else bound.simplest()})
        # Labelled sides are compared once they are in order.
        if all(isinstance(bound, float | np.ndarray) for bound in (self.lower, self.upper)):
            size = max(np.size(self.lower), np.size(self.upper))
            lower = self._side("lower", size)
            upper = self._side("upper", size)
            if (lower > upper).any():
                column = np.argmax(lower > upper)
                raise InputError(
                    f"The box is empty: in column {column}, lower is {lower[column]:g} but upper is "
                    f"{upper[column]:g}. Swap or correct them."
                )

    def along_columns(self) -> dict[str, Any]:
        return {"lower": self.lower, "upper": self.upper}

    def in_order_of(self, columns: Axis) -> "Box":
        ordered = {
            side: bound.along(side, columns, extra=columns.spare).cells
            for side, bound in self.along_columns().items()
            if isinstance(bound, Tagged)
        }
        return replace(self, **ordered) if ordered else self

    def _side(self, side: str, size: int) -> Array:
        bound = self.along_columns()[side]
        if bound is None:
            bound = -np.inf if side == "lower" else np.inf
        if np.ndim(bound) == 0:
            return np.full(size, bound)
        return as_vector(side, bound, size, "column of the samples (of x, if there is a y)", infinite=True)

    def fitted(self, n_covered: int, n_columns: int) -> "Box":
        free = np.full(n_columns - n_covered, np.inf)
        lower = np.append(self._side("lower", n_covered), -free)
        upper = np.append(self._side("upper", n_covered), free)
        return Box(lower, upper)

    def facets(self, columns: Array) -> tuple[Array, Array]:
        bound = np.append(self.upper[columns], -self.lower[columns])
        finite = np.flatnonzero(np.isfinite(bound))
        matrix = np.zeros((len(finite), len(self.upper)))
        is_upper = finite < len(columns)
        matrix[np.arange(len(finite)), np.tile(columns, 2)[finite]] = np.where(is_upper, 1, -1)
        return matrix, bound[finite]

    def excess(self, points: Array) -> Array:
        lowest = self.lower - self._rounding(self.lower)
        highest = self.upper + self._rounding(self.upper)
        return (points < lowest) | (points > highest)

    @staticmethod
    def _rounding(bound: Array) -> Array:
        return np.where(np.isfinite(bound), _ROUNDING * np.abs(bound), 0)

    def confine(self, starts: Array, moves: Array, units: Array) -> Array:
        return np.clip(moves, np.minimum(self.lower - starts, 0), np.maximum(self.upper - starts, 0))

    def shifted(self, offset: Array, samples: Array) -> "Box":
        return Box(self._side("lower", len(offset)) - offset, self._side("upper", len(offset)) - offset)

    def _fault(self, point: Array, row: int, condition: int, names: Sequence[str] | None) -> str:
        bounds = f"[{self.lower[condition]:g}, {self.upper[condition]:g}]"
        return f"{place((row, condition), names)} is {point[condition]:.12g}, not in {bounds}"


@dataclass(frozen=True, eq=False)
class Polyhedron(Support):
    """matrix @ z ≤ bound."""

    matrix: Any
    bound: Any
    # The labels of the matrix's rows, if the user chose any. Printed programs show them.
    row_labels: Sequence[Any] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        bound = checked_vector(_BOUND, self.bound)
        matrix, bound = read_affine_rows(_MATRIX, read(_MATRIX, self.matrix), _BOUND, bound)
        matrix = matrix.checked(_MATRIX)
        matrix = replace(matrix, cells=np.atleast_2d(matrix.cells), copied=matrix.copied + bound.copied)
        if len(matrix.shape) != 2:
            raise InputError(f"{_MATRIX} needs one facet a row, but its shape is {matrix.shape}.")
        rows = matrix.rows or bound.rows
        if rows is not None and not rows.is_default:
            store(self, row_labels=list(rows.labels))
        store(self, matrix=matrix.simplest())
        store(self, bound=as_vector(_BOUND, bound.cells, matrix.shape[0], "row of its matrix"))

    def along_columns(self) -> dict[str, Any]:
        return {"the support's matrix": self.matrix}

    def in_order_of(self, columns: Axis, name: str = "the support's matrix") -> "Polyhedron":
        if not isinstance(self.matrix, Tagged):
            return self
        return self._with_matrix(with_columns_in_order(name, self.matrix, columns).cells)

    def fitted(self, n_covered: int, n_columns: int) -> "Polyhedron":
        if self.matrix.shape[1] != n_covered:
            raise InputError(
                f"The support's matrix has {self.matrix.shape[1]} columns, but needs {n_covered}: "
                "one for each column of the samples (of x, if there is a y)."
            )
        return self._with_matrix(np.pad(self.matrix, ((0, 0), (0, n_columns - n_covered))))

    def _with_matrix(self, matrix: Array) -> "Polyhedron":
        polyhedron = Polyhedron(matrix, self.bound)
        store(polyhedron, row_labels=self.row_labels)
        return polyhedron

    def with_rows(self, rows: Sequence[int]) -> "Polyhedron":
        """Only these rows, which keep their labels or else their numbers. The columns must be in order."""
        polyhedron = Polyhedron(self.matrix[rows], self.bound[rows])
        store(polyhedron, row_labels=[row if self.row_labels is None else self.row_labels[row] for row in rows])
        return polyhedron

    def facets(self, columns: Array) -> tuple[Array, Array]:
        involved = self._rows_in(columns)
        return self.matrix[involved], self.bound[involved]

    def facet_labels(self, columns: Array) -> list[Any] | None:
        """The user's labels for `facets(columns)`."""
        return None if self.row_labels is None else [self.row_labels[row] for row in self._rows_in(columns)]

    def _rows_in(self, columns: Array) -> Array:
        return np.flatnonzero(self.matrix[:, columns].any(axis=1))

    def _rounding(self, points: Array) -> Array:
        return _ROUNDING * (np.abs(points) @ np.abs(self.matrix).T + np.abs(self.bound))

    def excess(self, points: Array) -> Array:
        return points @ self.matrix.T - self.bound > self._rounding(points)

    def confine(self, starts: Array, moves: Array, units: Array) -> Array:
        slack = np.maximum(self.bound - starts @ self.matrix.T, 0)
        normals = self.matrix * units**2
        lengths = np.sqrt(np.maximum((normals * self.matrix).sum(axis=1), TINY))
        # Project first: shortening alone would undo a whole move along the facet it starts on.
        for _ in range(_MOST_PROJECTIONS):
            violations = self._violations(starts, moves, slack)
            if not violations.any():
                return moves
            depths = violations / lengths
            deepest = depths.argmax(axis=1)
            moves = moves - (depths.max(axis=1) / lengths[deepest])[:, None] * normals[deepest]
        is_violated = self._violations(starts, moves, slack) > 0
        kept = np.divide(slack, moves @ self.matrix.T, out=np.ones_like(slack), where=is_violated)
        return moves * kept.min(axis=1)[:, None]

    def _violations(self, starts: Array, moves: Array, slack: Array) -> Array:
        """How far each move goes beyond each facet, or 0 if that is well within rounding."""
        beyond = moves @ self.matrix.T - slack
        return np.where(beyond > self._rounding(starts + moves) / 2, beyond, 0)

    def shifted(self, offset: Array, samples: Array) -> "Polyhedron":
        # Samples on a facet must stay inside when the offset's rounding no longer shows in them.
        bound = self.bound - self.matrix @ offset
        heights = samples @ self.matrix.T
        is_inside = heights <= bound + 2 * self._rounding(offset)
        return Polyhedron(self.matrix, np.maximum(bound, heights.max(axis=0, where=is_inside, initial=-np.inf)))

    def _fault(self, point: Array, row: int, condition: int, names: Sequence[str] | None) -> str:
        value = self.matrix[condition] @ point
        return f"row {row} gives {value:.12g} on facet {condition}, whose bound is {self.bound[condition]:g}"
