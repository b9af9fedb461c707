"""Estimates how large each variable is at the solution, from the program's data alone.

Solvers use absolute tolerances, and their own scaling ignores right-hand sides. We choose sizes that make the terms
of each row, its constant included, about equal. This is Curtis and Reid's least-squares fit to the logarithms, which
any change of units leaves alone. The sizes only scale a program for a solver: no verdict depends on them.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.inputs import Array
from dromodels.solvers.conic.program import ConeFamily, Program
from dromodels.solvers.conic.sparse_rows import indicator, maxima_by, row_of_entry, with_entries

# A constant that asks for sizes 2¹⁰ times what the others ask for is a loose limit or an outlier.
_OUTLYING_BITS = 10
# A term this far below the largest of its row says nothing about sizes.
_NEGLIGIBLE_BITS = 8
# A user's costs may differ by any factor, so they only link the parts of a model that no row links.
_USERS_COST_WEIGHT = 1e-2
# A cost term this many times the model's others is a penalty, on a variable that should stay near 0.
_PENALTY = 1e2
# Such a variable's size is lowered by at most this, so that it can still be used.
_MOST_SHRINKAGE = 1e-6
# Settles the sizes that no constant determines.
_PRIOR_WEIGHT = 1e-7
# Sizes are rounded to powers of 2, so conjugate gradients need find only a few digits.
_FIT_TOLERANCE = 1e-5
_MOST_FIT_STEPS = 200


class _Role(IntEnum):
    """What a row's constant says about the sizes of its terms."""

    DATA = 0  # It comes from the samples, so most such constants are of the right size.
    DEMAND = 1  # x = 0 breaks the row, so its terms are at least this large.
    LIMIT = 2  # x = 0 meets the row, so the constant may be far too large.


@dataclass(frozen=True, eq=False)
class _Terms:
    """The magnitudes of each row's coefficients and of its constant. Bounds, cones and the cost are rows too."""

    coefficients: sparse.csr_array
    constants: Array
    roles: Array
    cost_weight: float = 1.0


def variable_sizes(program: Program, *, trust_constants: bool = False) -> Array:
    """About how large each variable is. Loose limits and outliers play no part, unless `trust_constants`."""
    groups = np.unique(program.groups, return_inverse=True)[1]
    n_groups = groups.max(initial=0) + 1
    terms = _terms_of(program)
    constants = terms.constants if trust_constants else _telling_constants(program, terms, groups, n_groups)

    # The last column holds the constants. Binaries, and the arguments of smooth terms, keep their units as those do.
    groups = np.where(program.binary | program.smooth_columns, n_groups, groups)
    by_group = indicator(np.r_[groups, n_groups], n_groups + 1)
    matrix = sparse.hstack([terms.coefficients, sparse.csr_array(constants[:, None])], format="csr") @ by_group
    relations, targets = _power_cone_relations(program)
    exponents = _balancing_exponents(matrix, terms.cost_weight, (relations @ by_group)[:, :-1], targets)
    sizes = 2.0 ** np.round(np.clip(exponents, -400, 400))[groups]
    return _with_small_penalties(program, np.where(program.integer, np.maximum(sizes, 1), sizes))


def _with_small_penalties(program: Program, sizes: Array) -> Array:
    """A slack with a cost of 1e9 is most likely 0. At its natural size it would dwarf the costs that count."""
    terms = np.abs(program.cost) * sizes
    may_be_slack = (program.cost > 0) & (program.lower == 0) & ~program.integer & ~program.own_columns
    largest = _PENALTY * terms[~may_be_slack].max(initial=0)
    is_penalty = may_be_slack & (terms > largest) & (largest > 0) & ~program.smooth_columns
    shrinkage = np.maximum(largest / terms[is_penalty], _MOST_SHRINKAGE)
    sizes[is_penalty] *= 2.0 ** np.round(np.log2(shrinkage))
    return sizes


def _terms_of(program: Program) -> _Terms:
    parts = [_linear_terms(program), *(_cone_terms(program, family) for family in program.cones)]
    parts.append(_Terms(sparse.csr_array(np.abs(program.cost)[None, :]), np.zeros(1), np.zeros(1)))
    return _Terms(
        sparse.vstack([part.coefficients for part in parts], format="csr"),
        np.concatenate([part.constants for part in parts]),
        np.concatenate([part.roles for part in parts]),
        1.0 if program.own_columns[program.cost != 0].all() else _USERS_COST_WEIGHT,
    )


def _linear_terms(program: Program) -> _Terms:
    lower, upper = program.limits
    demands = np.maximum(np.maximum(lower, -upper), 0)
    limits = np.minimum(*(np.where(side == 0, np.inf, np.abs(side)) for side in (lower, upper)))
    limits[np.isinf(limits)] = 0
    is_own = np.r_[program.own_rows, program.own_columns]
    rows = sparse.vstack([abs(program.matrix), sparse.eye_array(program.n_columns, format="csr")], format="csr")

    # In a user's inequality, a binary's coefficient is a limit that can be switched on: it may be a big-M.
    is_inequality = ~is_own & (lower < upper)
    is_switch = program.binary[rows.indices] & is_inequality[row_of_entry(rows)]
    limits = np.maximum(limits, maxima_by(row_of_entry(rows), np.where(is_switch, rows.data, 0.0), len(limits)))
    rows = with_entries(rows, np.where(is_switch, 0.0, rows.data))

    constants = np.where(demands > 0, demands, limits)
    roles = np.where(is_own, _Role.DATA, np.where(demands > 0, _Role.DEMAND, _Role.LIMIT))
    is_bound = np.arange(len(lower)) >= program.n_rows
    kept = np.where(is_bound, constants > 0, np.isfinite(lower) | np.isfinite(upper))
    return _Terms(rows[np.flatnonzero(kept)], constants[kept], roles[kept])


def _cone_terms(program: Program, family: ConeFamily) -> _Terms:
    """Arguments that have the same units count as one row."""
    same_units = np.zeros(family.size, int)
    if not family.has_one_unit:
        same_units = np.array({POWER: [0, 1, 2], EXPONENTIAL: [0, 0, 1]}[family.kind])
    per_cone = same_units.max() + 1
    labels = (per_cone * np.arange(family.n_cones)[:, None] + same_units).ravel()
    summing = indicator(labels, per_cone * family.n_cones).T.tocsr()
    constants = summing @ np.abs(program.cone_offset[family.rows])
    roles = np.full(len(constants), _Role.DATA if family.is_own else _Role.LIMIT)
    return _Terms(summing @ abs(program.cone_matrix[family.rows]), constants, roles)


def _telling_constants(program: Program, terms: _Terms, groups: Array, n_groups: int) -> Array:
    """The constants, with 0 for those that are far larger than the rest call for.

    The coefficients alone give the sizes up to a common factor, and each constant votes for a factor. We go by the
    lowest plausible vote: if sizes are too small a solver only works harder, but if too large it overlooks terms.
    """
    coefficients = terms.coefficients @ indicator(groups, n_groups + 1)
    exponents = _balancing_exponents(coefficients, terms.cost_weight, sparse.csr_array((0, n_groups)), np.zeros(0), 2)
    term_sizes = coefficients.data * (2.0**exponents)[coefficients.indices]
    row_sizes = maxima_by(row_of_entry(coefficients), term_sizes, len(terms.constants))
    has_units = terms.coefficients @ ~_shares(program) > 0
    voting = np.flatnonzero((terms.constants > 0) & (row_sizes > 0) & has_units)
    votes = np.log2(terms.constants[voting] / row_sizes[voting])
    roles = terms.roles[voting]
    quantiles = [
        (votes[roles == _Role.DATA], 0.5),
        (votes[roles == _Role.DEMAND], 0.5),
        (votes[roles == _Role.LIMIT], 0.0),
    ]
    if (roles == _Role.LIMIT).all():
        # Every limit may be loose, but a binary with a cost has the size 1.
        quantiles.append((-exponents[groups[program.binary & (program.cost != 0)]], 0.5))
    plausible = [np.quantile(some, share, method="lower") for some, share in quantiles if len(some)]
    constants = terms.constants.copy()
    constants[voting[votes > min(plausible, default=0) + _OUTLYING_BITS]] = 0
    return constants


def _shares(program: Program) -> Array:
    """Which columns are pure numbers: the divisors y in our cones z² / y ≤ x. Their constants say nothing of units."""
    is_share = np.zeros(program.n_columns, bool)
    for family in program.cones:
        if family.mixes_units:
            is_share[program.cone_matrix[family.rows][1 :: family.size].indices] = True
    return is_share


def _power_cone_relations(program: Program) -> tuple[sparse.csr_array, Array]:
    """z = xᵃ y¹⁻ᵃ for each power cone with several units, as linear equations in the exponents of the sizes.

    An argument is represented by its first term. The last column stands for the constants.
    """
    families = [family for family in program.cones if family.kind == POWER and not family.has_one_unit]
    if not families:
        return sparse.csr_array((0, program.n_columns + 1)), np.zeros(0)
    arguments = sparse.hstack([program.cone_matrix, program.cone_offset[:, None]], format="csr")
    arguments.sort_indices()
    relations = []
    targets = []
    for family in families:
        is_whole = family.of(np.diff(arguments.indptr)).all(axis=1)
        first = family.of(arguments.indptr)[is_whole]
        shares = np.array([family.exponent, 1 - family.exponent, -1])
        summing = sparse.kron(sparse.eye_array(len(first)), shares[None, :], format="csr")
        relations.append(summing @ indicator(arguments.indices[first.ravel()], program.n_columns + 1))
        targets.append(-np.log2(np.abs(arguments.data[first])) @ shares)
    return sparse.vstack(relations, format="csr"), np.concatenate(targets)


def _balancing_exponents(
    matrix: sparse.csr_array, cost_weight: float, relations: sparse.csr_array, targets: Array, rounds: int = 4
) -> Array:
    """Column exponents, the last 0, that make each row's entries about equal and meet the relations.

    The last row is the cost. A coefficient that happens to be tiny says nothing about sizes, so later rounds give it
    less weight.
    """
    matrix.eliminate_zeros()
    entries = matrix.tocoo()
    logs = np.log2(entries.data)
    exponents = np.zeros(matrix.shape[1])
    base_weights = np.where(entries.row == matrix.shape[0] - 1, cost_weight, 1.0)
    weights = base_weights
    for _ in range(rounds):
        exponents[:-1] = _least_squares(entries, logs, weights, relations, targets, exponents[:-1])
        term_bits = logs + exponents[entries.col]
        shortfalls = maxima_by(entries.row, term_bits, matrix.shape[0], -np.inf)[entries.row] - term_bits
        if np.count_nonzero(shortfalls > _NEGLIGIBLE_BITS) <= len(shortfalls) / 100:
            break
        weights = base_weights / np.maximum(shortfalls / 3, 1) ** 2
    return exponents


def _least_squares(
    entries: sparse.coo_array, logs: Array, weights: Array, relations: sparse.csr_array, targets: Array, guess: Array
) -> Array:
    """Minimises Σ weight · (log + column's exponent − its row's mean)² + ‖relations @ exponents − targets‖²."""
    n_rows, n_columns = entries.shape
    per_row = 1 / np.maximum(np.bincount(entries.row, weights, n_rows), 1e-300)
    row_means = np.bincount(entries.row, weights * logs, n_rows) * per_row
    right_side = relations.T @ targets
    right_side -= np.bincount(entries.col, weights * (logs - row_means[entries.row]), n_columns)[:-1]

    # The last column's exponent is 0, so it drops out of the normal equations.
    is_free = entries.col < n_columns - 1
    places = entries.row[is_free], entries.col[is_free]
    pattern = sparse.csr_array((weights[is_free], places), (n_rows, n_columns - 1))
    pattern_transposed = pattern.T
    relations_transposed = relations.T
    column_weights = np.bincount(entries.col, weights, n_columns)[:-1] + _PRIOR_WEIGHT
    diagonal = column_weights + np.bincount(relations.indices, relations.data**2, n_columns - 1)

    def normal(exponents: Array) -> Array:
        # Multiplied out, one long row would make this matrix dense.
        coupling = pattern_transposed @ (per_row * (pattern @ exponents))
        return column_weights * exponents - coupling + relations_transposed @ (relations @ exponents)

    operator = partial(LinearOperator, (n_columns - 1, n_columns - 1), dtype=float)
    preconditioner = operator(lambda residual: residual / diagonal)
    return cg(operator(normal), right_side, guess, rtol=_FIT_TOLERANCE, maxiter=_MOST_FIT_STEPS, M=preconditioner)[0]
