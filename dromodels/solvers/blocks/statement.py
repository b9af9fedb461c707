"""The columns, rows and cones that one block adds to a master."""

import copy
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dromodels.convex.cones import EXPONENTIAL, POWER, SECOND_ORDER
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms, Terms


class Family(NamedTuple):
    """Consecutive columns or rows with one purpose. From round to round a family grows only at its end.

    `parents[i]` is the earlier member from which member i was split, and whose place in the basis it inherits.
    """

    first: int
    size: int
    parents: Array | None = None

    @property
    def members(self) -> slice:
        return slice(self.first, self.first + self.size)


class Rows(NamedTuple):
    """terms + constants, which must be at most 0, or 0 if `is_equality`."""

    terms: Terms
    constants: Array
    is_equality: bool


class Cones(NamedTuple):
    """The `size` arguments of each cone follow one another."""

    kind: str
    exponent: float
    size: int
    terms: Terms
    constants: Array
    mixes_units: bool


class Curvature(NamedTuple):
    """½ ‖root (y − anchor)‖², where y lists the `arguments`. By about this much the worst case exceeds the bound."""

    arguments: list[Forms]
    root: Array
    anchor: Array


@dataclass
class Statement:
    """Columns from `first_column` on are the block's own, and those before are the user's. Rows count from 0."""

    first_column: int
    n_columns: int = 0
    n_rows: int = 0
    column_families: dict[str, Family] = field(default_factory=dict)
    row_families: dict[str, Family] = field(default_factory=dict)
    signed_families: set[str] = field(default_factory=set)
    upper_bounds: dict[str, Array] = field(default_factory=dict)
    rows: list[Rows] = field(default_factory=list)
    cones: list[Cones] = field(default_factory=list)
    curvature: Curvature | None = None

    def start_from(self, other: "Statement") -> None:
        """Begin with all that another statement has. This one must be empty."""
        vars(self).update({name: copy.copy(value) for name, value in vars(other).items()})

    def columns(
        self, name: str, count: int, *, signed: bool = False, parents: Array | None = None, upper: Array | None = None
    ) -> Array:
        """The numbers of new columns, which are non-negative unless `signed`."""
        self.column_families[name] = Family(self.n_columns, count, parents)
        if signed:
            self.signed_families.add(name)
        if upper is not None:
            self.upper_bounds[name] = upper
        first = self.first_column + self.n_columns
        self.n_columns += count
        return np.arange(first, first + count)

    def variables(self, name: str, count: int = 1, *, signed: bool = False, parents: Array | None = None) -> Forms:
        return Forms.of_columns(self.columns(name, count, signed=signed, parents=parents))

    def at_most(self, name: str, smaller: Forms, larger: Forms | float, parents: Array | None = None) -> None:
        self._add_rows(name, smaller - larger, parents, is_equality=False)

    def equal(self, name: str, left: Forms, right: Forms) -> None:
        self._add_rows(name, left - right, None, is_equality=True)

    def _add_rows(self, name: str, forms: Forms, parents: Array | None, *, is_equality: bool) -> None:
        self.row_families[name] = Family(self.n_rows, len(forms), parents)
        self.rows.append(Rows(forms.packed(len(forms)), forms.constants, is_equality))
        self.n_rows += len(forms)

    def add_cones(
        self, kind: str, exponent: float, count: int, arguments: list[Forms], *, mixes_units: bool = False
    ) -> None:
        """Each of `arguments` holds the same number of arguments for each of the cones, or one that they share."""
        counts = [max(len(forms), count) for forms in arguments]
        packed = [forms.packed(n_forms) for forms, n_forms in zip(arguments, counts, strict=True)]
        size = sum(counts) // count
        width = max(terms.columns.shape[1] for terms in packed)
        columns = np.zeros((count, size, width), np.int32)
        coefficients = np.zeros((count, size, width))
        constants = np.zeros((count, size))
        first = 0
        for forms, terms in zip(arguments, packed, strict=True):
            shape = (count, len(terms.columns) // count, terms.columns.shape[1])
            places = np.s_[:, first : first + shape[1], : shape[2]]
            columns[places] = terms.columns.reshape(shape)
            coefficients[places] = terms.coefficients.reshape(shape)
            constants[places[:2]] = forms.constants.reshape(-1, shape[1])
            first += shape[1]
        whole = Terms(columns.reshape(-1, width), coefficients.reshape(-1, width))
        self.cones.append(Cones(kind, exponent, size, whole, constants.ravel(), mixes_units))

    def norms_at_most(self, name: str, vectors: Forms, bounds: Forms, order: float) -> None:
        """The norm of each run of `vectors` is at most its bound. Linear for orders 1 and ∞, and in one dimension."""
        count = len(bounds)
        dimension = len(vectors) // count
        if order == 2 and dimension > 1:
            self.add_cones(SECOND_ORDER, 0.0, count, [bounds, vectors])
            return
        repeated_bounds = bounds.take(np.repeat(np.arange(count), dimension))
        is_maximum = order == math.inf or dimension == 1
        sizes = repeated_bounds if is_maximum else self.variables(f"{name} size", len(vectors))
        self.at_most(f"{name} above", vectors, sizes)
        self.at_most(f"{name} below", -vectors, sizes)
        if is_maximum:
            return
        parts = sizes
        if order != 1:
            parts = self.variables(f"{name} part", len(vectors))
            self.add_cones(POWER, 1 / order, len(vectors), [parts, repeated_bounds, sizes])
        self.at_most(f"{name} sum", parts.sums(count), bounds)


@dataclass(frozen=True)
class Epigraphs:
    """Lets a penalty or a divergence state `count` epigraphs at once. See `convex/cones.py`."""

    statement: Statement
    prefix: str
    count: int
    parents: Array | None = None

    def variable(self, name: str, *, signed: bool = False) -> Forms:
        return self.statement.variables(f"{self.prefix} {name}", self.count, signed=signed, parents=self.parents)

    def at_most(self, name: str, smaller: Forms | float, larger: Forms | float) -> None:
        for_each = Forms.of(smaller) + np.zeros(self.count)
        self.statement.at_most(f"{self.prefix} {name}", for_each, larger, self.parents)

    def power(self, name: str, x: Forms | float, y: Forms | float, z: Forms | float, exponent: float) -> None:
        self.statement.add_cones(POWER, exponent, self.count, [Forms.of(x), Forms.of(y), Forms.of(z)])

    def exponential(self, name: str, x: Forms | float, y: Forms | float, z: Forms | float) -> None:
        self.statement.add_cones(EXPONENTIAL, 0.0, self.count, [Forms.of(x), Forms.of(y), Forms.of(z)])
