"""Takes a large common offset out of a column, as one centres a regressor.

With Unix times as data, the column of a slope is 1.7e9 times that of the intercept, to eight digits. No choice of
units helps a solver to tell them apart. The change of variables intercept′ = intercept + 1.7e9 · slope does.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.reformulation import substituted
from dromodels.solvers.conic.sparse_rows import row_of_entry, with_entries

# Columns are nearly parallel if the ratios of their entries agree this well, but not to rounding.
_PARALLEL = 1e-4
_ROUNDING = 1e-13
# Fewer entries agree by chance too often.
_FEWEST_ENTRIES = 3
# The share of an intercept's entries that must agree. The others must be in rows that may be loose.
_AGREEING_SHARE = 0.7
# The tested entries lie this far along a column, away from the bounds and other odd rows at its ends.
_TESTED_POSITIONS = (0.3, 0.5, 0.7)
# The search compares at most this many pairs of coefficients, and this many more for each coefficient. An intercept
# needs three comparisons for each slope, so that leaves out only columns that stand in little but very long rows.
_FREE_COMPARISONS = 200_000
_COMPARISONS_PER_ENTRY = 10


@dataclass(frozen=True, eq=False)
class Centred:
    """`program` has the variables u, with x = origin + basis @ u."""

    program: Program
    origin: Array
    basis: sparse.csr_array
    n_rows: int

    @classmethod
    def of(cls, program: Program) -> "Centred":
        offsets = _offsets(program)
        if not offsets:
            identity = sparse.eye_array(program.n_columns, format="csr")
            return cls(program, np.zeros(program.n_columns), identity, program.n_rows)
        affine_map = sparse.eye_array(program.n_columns + 1, format="csr")
        affine_map -= sparse.csr_array((list(offsets.values()), tuple(np.array(list(offsets)).T)), affine_map.shape)
        basis = affine_map[:-1, :-1]
        origin = affine_map[:-1, [-1]].toarray()[:, 0]
        mixed = np.diff(basis.indptr) > 1
        lower = program.lower - origin
        upper = program.upper - origin
        centred = substituted(program, origin, basis).with_rows(
            basis[np.flatnonzero(mixed)], lower[mixed], upper[mixed]
        )
        centred = replace(centred, lower=np.where(mixed, -np.inf, lower), upper=np.where(mixed, np.inf, upper))
        return cls(centred, origin, basis, program.n_rows)

    def restored(self, outcome: Outcome) -> Outcome:
        x = None if outcome.x is None else self.origin + self.basis @ outcome.x
        row_duals = None if outcome.row_duals is None else outcome.row_duals[: self.n_rows]
        return replace(outcome, x=x, row_duals=row_duals)


def _offsets(program: Program) -> dict[tuple[int, int], float]:
    """For each intercept and each column that is nearly parallel to it, the multiple of the one that the other is.

    The rows' constants count as one more column, whose variable is always 1.
    """
    if program.smooth is not None or program.own_columns.all():
        return {}
    bounded = np.flatnonzero(np.isfinite(program.row_lower) | np.isfinite(program.row_upper))
    columns = _users_columns(program, bounded)
    holds_at_zero = (program.row_lower < 0) & (program.row_upper > 0) & ~program.own_rows
    may_be_loose = np.r_[holds_at_zero[bounded], np.zeros(len(program.cone_offset) + 1, bool)]
    signs = np.c_[np.r_[program.lower < 0, False], np.r_[program.upper > 0, True]]
    offsets: dict[tuple[int, int], float] = {}
    intercepts: set[int] = set()
    slopes: set[int] = set()
    for intercept, slope in _suspect_pairs(columns, np.r_[~program.integer, False]):
        if intercept not in slopes and slope not in intercepts:
            offset = _common_ratio(columns, intercept, slope, may_be_loose)
            # The columns can cancel only if the intercept can have the sign of −offset · slope.
            if offset is None or not (signs[intercept] & (signs[slope, ::-1] if offset > 0 else signs[slope])).any():
                continue
            if not _overlaps(columns, intercept, [k for k, j in offsets if j == slope]):
                offsets[intercept, slope] = offset
                intercepts.add(intercept)
                slopes.add(slope)
    return offsets


def _users_columns(program: Program, rows: Array) -> sparse.csc_array:
    """The user's coefficients in these rows, the cones and the cost; and last the constants. Ours are left empty."""
    limits = np.where(np.isfinite(program.row_upper), program.row_upper, program.row_lower)
    constants = np.r_[-limits[rows], program.cone_offset, 0]
    # SciPy stacks far faster if all parts have the result's format.
    stacked = sparse.vstack([program.matrix[rows], program.cone_matrix, sparse.csr_array(program.cost[None, :])], "csr")
    users = with_entries(stacked, np.where(program.own_columns[stacked.indices], 0.0, stacked.data))
    columns = sparse.hstack([users.tocsc(), sparse.csc_array(constants[:, None])], "csc")
    columns.sort_indices()
    return columns


def _suspect_pairs(columns: sparse.csc_array, may_shift: Array) -> list[tuple[int, int]]:
    """Pairs (k, j) in which column j is nearly a multiple of column k in some of k's rows.

    Columns k whose entries have few distinct sizes come first, since intercepts are like that.
    """
    counts = np.diff(columns.indptr)
    tested = np.flatnonzero(may_shift & (counts >= _FEWEST_ENTRIES))
    rows = columns.tocsr()
    # Each tested column is compared with all others in three of its rows.
    entries = columns.indptr[tested] + np.outer(_TESTED_POSITIONS, counts[tested]).astype(int)
    work = np.diff(rows.indptr)[columns.indices[entries]].sum(axis=0)
    cheapest = np.argsort(work)
    cheapest = cheapest[np.cumsum(work[cheapest]) <= _FREE_COMPARISONS + _COMPARISONS_PER_ENTRY * columns.nnz]
    entries = entries[:, cheapest]
    ratios = _divided_rows(rows, columns, entries.ravel())
    next_ratios = _divided_rows(rows, columns, np.roll(entries, -1, axis=0).ravel())
    quotients = ratios.multiply(next_ratios.power(-1))
    close = _nearly_one(quotients.data)
    intercepts = np.tile(tested[cheapest], len(entries))[row_of_entry(quotients)[close]]
    pairs = set(zip(intercepts.tolist(), quotients.indices[close].tolist(), strict=True))

    @cache
    def distinct_sizes(column: int) -> int:
        return len(np.unique(np.abs(columns.data[columns.indptr[column] : columns.indptr[column + 1]])))

    return sorted(pairs, key=lambda pair: (distinct_sizes(pair[0]), pair))


def _divided_rows(rows: sparse.csr_array, columns: sparse.csc_array, entries: Array) -> sparse.csr_array:
    """For each of these stored entries of `columns`, its row divided by it."""
    divided = rows[columns.indices[entries]]
    divided.data /= columns.data[entries][row_of_entry(divided)]
    return divided


def _nearly_one(quotients: Array) -> Array:
    return (np.abs(quotients - 1) < _PARALLEL) & (np.abs(quotients - 1) > _ROUNDING)


def _common_ratio(columns: sparse.csc_array, intercept: int, slope: int, may_be_loose: Array) -> float | None:
    """The multiple of the intercept's column that the slope's nearly is, in most of the intercept's rows."""
    entries = slice(*columns.indptr[intercept : intercept + 2])
    in_slope = slice(*columns.indptr[slope : slope + 2])
    slope_column = np.zeros(columns.shape[0])
    slope_column[columns.indices[in_slope]] = columns.data[in_slope]
    ratios = slope_column[columns.indices[entries]] / columns.data[entries]
    offset = float(order_statistic(ratios, 0.5))
    agrees = np.abs(ratios - offset) < _PARALLEL * abs(offset)
    is_parallel = agrees.mean() >= _AGREEING_SHARE and (agrees | may_be_loose[columns.indices[entries]]).all()
    return offset if is_parallel else None


def _overlaps(columns: sparse.csc_array, intercept: int, others: list[int]) -> bool:
    """Whether other intercepts have already taken the offset out of most of this one's rows."""
    rows = columns[:, [intercept]].indices
    return bool(np.isin(rows, columns[:, others].indices).mean() > 1 - _AGREEING_SHARE)
