"""Rescales a program so that its solution does not depend on the user's units.

Solvers use absolute tolerances, and their own scaling ignores right-hand sides. We estimate the
size of each variable so that the terms of each row, its constant included, are about equal. This
is Curtis and Reid's least-squares fit to the logarithms, which any change of units leaves alone.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg

from dromodels.inputs import Array
from dromodels.solvers.program import Outcome, Program


def _finite_size(*bounds: Array) -> Array:
    return np.max([np.where(np.isfinite(bound), np.abs(bound), 0) for bound in bounds], axis=0)


def _power_of_two(sizes: Array) -> Array:
    return 2.0 ** np.round(np.log2(np.where(sizes > 0, sizes, 1.0)))


def _summing(groups: Array, n_groups: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)), (len(groups), n_groups))


def variable_sizes(program: Program) -> Array:
    """About how large each variable is at the solution."""
    groups = np.unique(program.groups, return_inverse=True)[1]
    n_groups = groups.max(initial=0) + 1
    # Integers and the arguments of a user's nonlinear terms keep their units, as the constants do.
    unscaled = program.integer.copy()
    if program.smooth is not None:
        unscaled[list(program.smooth.variables)] = True
    groups = np.where(unscaled, n_groups, groups)
    per_cone = _summing(program.cone_of_row, program.cone_of_row.max(initial=0) + 1).T
    forced = np.maximum(np.maximum(program.lower, -program.upper), 0)
    boxed = np.isfinite(program.lower) & np.isfinite(program.upper)
    limits = np.where(boxed, _finite_size(program.lower, program.upper), forced)
    limited = np.flatnonzero(limits)
    blocks = [
        (program.matrix, _finite_size(program.row_lower, program.row_upper)),
        (per_cone @ abs(program.cone_matrix), per_cone @ np.abs(program.cone_offset)),
        (sparse.csr_array(program.cost[None, :]), np.zeros(1)),
        (sparse.eye_array(len(groups), format="csr")[limited], limits[limited]),
    ]
    terms = sparse.hstack(
        [sparse.vstack([abs(rows) for rows, _ in blocks]), np.concatenate([c for _, c in blocks])[:, None]]
    )
    terms = (terms.tocsr() @ _summing(np.r_[groups, n_groups], n_groups + 1)).tocsr()
    terms.eliminate_zeros()

    exponents = _balancing_exponents(terms.tocoo())
    return 2.0 ** np.round(np.clip(exponents, -400, 400))[groups]


def _balancing_exponents(terms: sparse.coo_array) -> Array:
    """Column exponents, the last 0, that make each row's entries about equal.

    A coefficient that happens to be tiny says nothing about sizes, so later rounds weigh misfits less.
    """
    (n_rows, n_columns), rows, columns, logs = terms.shape, terms.row, terms.col, np.log2(terms.data)
    exponents, weights = np.zeros(n_columns), np.ones(len(logs))
    for _ in range(4):
        per_row = 1 / np.maximum(np.bincount(rows, weights, n_rows), 1e-300)

        def misfits(values: Array, weights: Array = weights, per_row: Array = per_row) -> Array:
            return values - (np.bincount(rows, weights * values, n_rows) * per_row)[rows]

        pattern = sparse.csr_array((weights, (rows, columns)), terms.shape)[:, :-1]
        # The small prior settles sizes that no constant determines.
        degrees, transposed = pattern.sum(axis=0) + 1e-7, pattern.T.tocsr()
        normal = aslinearoperator(sparse.diags_array(degrees))
        normal -= aslinearoperator(transposed) @ aslinearoperator(sparse.diags_array(per_row) @ pattern)
        target = -np.bincount(columns, weights * misfits(logs), n_columns)[:-1]
        exponents[:-1], _ = cg(
            normal, target, exponents[:-1], rtol=1e-5, maxiter=200, M=sparse.diags_array(1 / degrees)
        )
        sizes, largest = logs + exponents[columns], np.full(n_rows, -np.inf)
        np.maximum.at(largest, rows, sizes)
        shortfalls = largest[rows] - sizes
        if shortfalls.max(initial=0) < 8 or np.mean(shortfalls > 8) < 0.01:
            break
        weights = 1 / np.maximum(shortfalls / 3, 1) ** 2
    return exponents


@dataclass(frozen=True, eq=False)
class Scaled:
    """`program` has x / sizes as its variables. All factors are powers of 2, so nothing is rounded."""

    program: Program
    sizes: Array
    rows: Array
    cone_rows: Array
    objective: float

    @classmethod
    def of(cls, program: Program, sizes: Array) -> "Scaled":
        columns = sparse.diags_array(sizes)
        matrix, cone_matrix, cost = (
            program.matrix @ columns,
            program.cone_matrix @ columns,
            program.cost * sizes,
        )
        rows = 1 / _power_of_two(_row_maxima(matrix))
        largest = np.zeros(program.cone_of_row.max(initial=0) + 1)
        np.maximum.at(largest, program.cone_of_row, _row_maxima(cone_matrix))
        cone_rows = 1 / _power_of_two(largest)[program.cone_of_row]
        costs = np.abs(cost[cost != 0])
        # Weights of 1/N become about 1, and so do the masses that are their multipliers.
        typical = max(np.median(costs), 1e-5 * costs.max()) if len(costs) else 1.0
        objective = 1 / float(_power_of_two(np.array(typical)))
        scaled = replace(
            program,
            cost=cost * objective,
            constant=program.constant * objective,
            matrix=(sparse.diags_array(rows) @ matrix).tocsr(),
            row_lower=program.row_lower * rows,
            row_upper=program.row_upper * rows,
            lower=program.lower / sizes,
            upper=program.upper / sizes,
            cone_matrix=(sparse.diags_array(cone_rows) @ cone_matrix).tocsr(),
            cone_offset=program.cone_offset * cone_rows,
            smooth=program.smooth and program.smooth.scaled(rows, sizes),
        )
        return cls(scaled, sizes, rows, cone_rows, objective)

    def restored(self, outcome: Outcome) -> Outcome:
        """An outcome for the scaled program, in the original's units."""
        has_cones = len(outcome.cone_duals) > 0
        return replace(
            outcome,
            x=None if outcome.x is None else np.clip(outcome.x, self.program.lower, self.program.upper) * self.sizes,
            row_duals=None if outcome.row_duals is None else outcome.row_duals * self.rows / self.objective,
            cone_duals=outcome.cone_duals * self.cone_rows / self.objective if has_cones else outcome.cone_duals,
            bound=outcome.bound / self.objective,
        )


def _row_maxima(matrix: sparse.csr_array) -> Array:
    entries, largest = matrix.tocoo(), np.zeros(matrix.shape[0])
    np.maximum.at(largest, entries.row, np.abs(entries.data))
    return largest
