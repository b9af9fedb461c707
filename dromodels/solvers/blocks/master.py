"""The user's program joined with the statement of each block's relaxation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Terms
from dromodels.solvers.blocks.risk_term import COMBINATIONS
from dromodels.solvers.blocks.statement import Family, Statement
from dromodels.solvers.conic.program import ConeFamily, Outcome, Program, Proximal
from dromodels.solvers.conic.sparse_rows import widened

# A block's number, and the name of one of its families.
FamilyKey = tuple[int, str]


class Master:
    """The user's columns, rows and cones come first, and then those of each statement."""

    def __init__(self, users: Program, statements: Sequence[Statement]) -> None:
        self.users = users
        self.statements = statements
        self.first_columns = list(accumulate((each.n_columns for each in statements), initial=users.n_columns))
        self.first_rows = list(accumulate((each.n_rows for each in statements), initial=users.n_rows))
        self.n_columns = self.first_columns[-1]
        self.n_rows = self.first_rows[-1]
        self.column_families = _placed((each.column_families for each in statements), self.first_columns)
        self.row_families = _placed((each.row_families for each in statements), self.first_rows)

    @cached_property
    def program(self) -> Program:
        users = self.users
        rows = [(number, each) for number, statement in enumerate(self.statements) for each in statement.rows]
        cones = [(number, each) for number, statement in enumerate(self.statements) for each in statement.cones]
        row_upper = np.concatenate([users.row_upper, *(-each.constants for _, each in rows)])
        row_lower = self._padded(users.row_lower, -np.inf, self.n_rows)
        own_rows = self._padded(users.own_rows, True, self.n_rows)
        for (_, name), family, (_, each) in zip(self.row_families, self.row_families.values(), rows, strict=True):
            if each.is_equality:
                row_lower[family.members] = row_upper[family.members]
            own_rows[family.members] = not name.startswith(COMBINATIONS)
        lower, upper, own_columns, groups = self._column_traits()
        return Program(
            cost=self._padded(users.cost, 0.0, self.n_columns),
            constant=users.constant,
            matrix=self._stacked(users.matrix, [(number, each.terms) for number, each in rows]),
            row_lower=row_lower,
            row_upper=row_upper,
            lower=lower,
            upper=upper,
            integer=self._padded(users.integer, False, self.n_columns),
            cone_matrix=self._stacked(users.cone_matrix, [(number, each.terms) for number, each in cones]),
            cone_offset=np.concatenate([users.cone_offset, *(each.constants for _, each in cones)]),
            cones=[*users.cones, *self._cone_families()],
            own_rows=own_rows,
            own_columns=own_columns,
            groups=groups,
            start=self._padded(users.start, np.nan, self.n_columns),
        )

    @staticmethod
    def _padded(users: Array, value: float, size: int) -> Array:
        padded = np.full(size, value, users.dtype)
        padded[: len(users)] = users
        return padded

    def _column_traits(self) -> tuple[Array, Array, Array, Array]:
        """The lower and upper bounds, which columns are ours, and which are alike in size."""
        lower = self._padded(self.users.lower, 0.0, self.n_columns)
        upper = self._padded(self.users.upper, np.inf, self.n_columns)
        own = self._padded(self.users.own_columns, True, self.n_columns)
        groups = np.concatenate([self.users.groups, np.arange(self.users.n_columns, self.n_columns)])
        for (number, name), family in self.column_families.items():
            if name in self.statements[number].signed_families:
                lower[family.members] = -np.inf
            upper[family.members] = self.statements[number].upper_bounds.get(name, np.inf)
            # A combination is a quantity of the user's, with units of its own.
            if name == COMBINATIONS:
                own[family.members] = False
            else:
                groups[family.members] = family.first
        return lower, upper, own, groups

    def _cone_families(self) -> Iterator[ConeFamily]:
        start = len(self.users.cone_offset)
        for statement in self.statements:
            for cones in statement.cones:
                count = len(cones.constants) // cones.size
                yield ConeFamily(cones.kind, cones.exponent, cones.size, start, count, mixes_units=cones.mixes_units)
                start += len(cones.constants)

    def _stacked(self, users: sparse.csr_array, parts: list[tuple[int, Terms]]) -> sparse.csr_array:
        """The user's rows, and then each part of the statement with that number."""
        if not parts:
            return widened(users, self.n_columns)
        counts = [len(terms.columns) for _, terms in parts]
        widths = np.repeat(np.array([terms.columns.shape[1] for _, terms in parts], np.int32), counts)
        shifts = np.array([self.first_columns[number] - self.users.n_columns for number, _ in parts], np.int32)
        columns = np.concatenate([users.indices[:0], *(terms.columns.ravel() for _, terms in parts)])
        if shifts.any():
            is_own = columns >= self.users.n_columns
            columns += is_own * np.repeat(shifts, [terms.columns.size for _, terms in parts])
        data = np.concatenate([users.data, *(terms.coefficients.ravel() for _, terms in parts)])
        starts = np.concatenate([users.indptr, users.indptr[-1] + widths.cumsum(dtype=np.int32)])
        shape = (len(starts) - 1, self.n_columns)
        matrix = sparse.csr_array((data, np.concatenate([users.indices, columns]), starts), shape)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def proximal(self, bound_prices: Mapping[int, float]) -> Proximal | None:
        """The statements' curvature, each weighted by what a rise in its bound costs."""
        if all(statement.curvature is None for statement in self.statements):
            return None
        matrices = []
        targets = []
        no_rows = sparse.csr_array((0, self.n_columns))
        for number, statement in enumerate(self.statements):
            if statement.curvature is not None:
                arguments, root, anchor = statement.curvature
                root = np.sqrt(bound_prices.get(number, 0.0)) * root
                coefficients = self._stacked(no_rows, [(number, forms.packed(len(forms))) for forms in arguments])
                matrices.append(sparse.csr_array(root) @ coefficients)
                targets.append(root @ (anchor - np.concatenate([forms.constants for forms in arguments])))
        return Proximal(sparse.vstack(matrices, format="csr"), np.concatenate(targets))

    def bound_prices(self, row_duals: Array) -> dict[int, float]:
        """What a rise in each statement's bound costs, by its number."""
        families = self.row_families.items()
        return {number: abs(row_duals[family.first]) for (number, name), family in families if name == "bound"}

    def point_of(self, number: int, x: Array) -> Array:
        """The user's columns, followed by those of one statement."""
        return np.concatenate(
            [x[: self.users.n_columns], x[self.first_columns[number] : self.first_columns[number + 1]]]
        )

    def for_user(self, outcome: Outcome) -> Outcome:
        """The outcome in the user's rows and columns."""
        users = self.users
        blocks = np.searchsorted(self.first_rows, outcome.culprits, side="right") - 1
        in_users = outcome.restricted(
            np.arange(users.n_columns), np.arange(users.n_rows), np.arange(len(users.cone_offset))
        )
        return replace(in_users, culprit_blocks=tuple(blocks[(blocks >= 0) & (blocks < len(self.statements))].tolist()))


def least_bound(n_columns: int) -> Program:
    """Minimise the first of some free columns."""
    no_rows = sparse.csr_array((0, n_columns))
    free = np.full(n_columns, np.inf)
    return Program(
        cost=np.eye(n_columns)[0],
        constant=0.0,
        matrix=no_rows,
        row_lower=np.zeros(0),
        row_upper=np.zeros(0),
        lower=-free,
        upper=free,
        integer=np.zeros(n_columns, bool),
        cone_matrix=no_rows,
        cone_offset=np.zeros(0),
        cones=[],
        own_rows=np.zeros(0, bool),
        own_columns=np.ones(n_columns, bool),
        groups=np.arange(n_columns),
        start=np.full(n_columns, np.nan),
    )


def _placed(by_statement: Iterator[dict[str, Family]], firsts: list[int]) -> dict[FamilyKey, Family]:
    return {
        (number, name): Family(firsts[number] + family.first, family.size, family.parents)
        for number, families in enumerate(by_statement)
        for name, family in families.items()
    }
