"""A lower bound on a conic program from a solver's multipliers, which we check ourselves.

For multipliers y and z of the right signs, the Lagrangian  cost·x − y·(Ax − limits) − z·(Gx + g)  lies below the
objective on the feasible set. It is linear, with the reduced costs r = cost − Aᵀy − Gᵀz as its slopes, so its
minimum over the bounds on x is a lower bound. In floating point r is never exactly 0. Where it is negligible beside
the terms that cancel in it, it is charged only as far as twice the variable's value. Elsewhere it is charged all the
way to the variable's bound, which may leave no bound at all.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from dromodels.inputs import Array
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.conic.implied_bounds import least_activities
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.residuals import snapped
from dromodels.solvers.conic.sparse_rows import indicator, maxima_by, with_entries

# In a scaled program, an interior-point method leaves about this much where a value or a multiplier is 0.
_NOISE = 1e-8
# A bound this close to the objective, relatively, cannot be improved.
_CLOSED = 1e-13
# A reduced cost that carries this share of the Lagrangian's terms is never negligible.
_MATERIAL = 10 * TOLERANCE
# Huge multipliers make those terms huge. So nor is one that carries this share of the objective's own terms.
_MATERIAL_IN_OBJECTIVE = 1e-3


def dual_bound(program: Program, outcome: Outcome) -> float:
    """The best of the bounds from the multipliers as they are, without their noise, and without any.

    Only the last two can close the gap at an optimum of exactly 0.
    """
    if outcome.x is None or outcome.row_duals is None or program.smooth is not None:
        return -np.inf
    row_duals = outcome.row_duals
    cone_duals = outcome.cone_duals if program.cones else np.zeros(0)
    most_charge = _MATERIAL_IN_OBJECTIVE * float(np.abs(program.cost) @ np.maximum(np.abs(outcome.x), outcome.sizes))
    # The multipliers of a basis have no noise to allow for.
    least_lagrangian = partial(_least_lagrangian, program, most_charge=most_charge, is_noisy=outcome.solver != "highs")
    as_given = least_lagrangian(outcome.x, row_duals, cone_duals)
    changeable = abs(program.cost @ outcome.x)
    if program.objective(outcome.x) - as_given < _CLOSED * changeable:
        return as_given
    noise = _NOISE * np.abs(np.r_[row_duals, program.cost]).max(initial=0)
    clean_rows = np.where(np.abs(row_duals) > noise, row_duals, 0.0)
    clean_cones = np.where(_cone_norms(program, cone_duals)[program.cone_of_row] > noise, cone_duals, 0.0)
    clean_x = snapped(program, outcome, _NOISE)
    if not (program.cost * clean_x).any():
        # A variable that only serves an objective of 0 has no size either, however far from 0 the solver left it.
        clean_x = np.where(program.own_columns, np.clip(0.0, program.lower, program.upper), clean_x)
        as_given = max(as_given, least_lagrangian(clean_x, row_duals, cone_duals))
    return max(
        as_given,
        least_lagrangian(clean_x, clean_rows, clean_cones),
        float(program.constant + least_activities(sparse.csr_array([program.cost]), program.lower, program.upper)[0]),
    )


def bound_within_box(program: Program, outcome: Outcome) -> float:
    """The bound with every reduced cost charged in full. It is quick, and good if all columns have near bounds."""
    if outcome.row_duals is None:
        return -np.inf
    cone_duals = outcome.cone_duals if program.cones else np.zeros(0)
    row_duals, limits, reduced = _lagrangian(program, outcome.row_duals, cone_duals)
    least = reduced @ np.where(reduced > 0, program.lower, np.where(reduced < 0, program.upper, 0.0))
    return float(program.constant + row_duals @ limits - cone_duals @ program.cone_offset + least)


def _lagrangian(program: Program, row_duals: Array, cone_duals: Array) -> tuple[Array, Array, Array]:
    """The multipliers of finite limits, those limits, and the reduced costs."""
    limits = np.where(row_duals > 0, program.row_lower, program.row_upper)
    row_duals = np.where(np.isfinite(limits), row_duals, 0.0)
    reduced = program.cost - program.matrix.T @ row_duals - program.cone_matrix.T @ cone_duals
    return row_duals, np.where(np.isfinite(limits), limits, 0.0), reduced


def _cone_norms(program: Program, cone_duals: Array) -> Array:
    return np.sqrt(np.bincount(program.cone_of_row, cone_duals**2))


def _least_lagrangian(
    program: Program, x: Array, row_duals: Array, cone_duals: Array, most_charge: float, is_noisy: bool
) -> float:
    row_duals, limits, reduced = _lagrangian(program, row_duals, cone_duals)
    bounds = np.where(reduced > 0, program.lower, program.upper)
    nearby = np.clip(x - 2 * np.sign(reduced) * np.abs(x), program.lower, program.upper)
    is_negligible = _negligible(program, reduced, row_duals, cone_duals, (bounds != nearby) & is_noisy)
    # Far out on a curve that flattens, as a logarithm does, a tiny slope still carries much of the objective.
    terms = (
        np.abs(program.cost)
        + abs(program.matrix).T @ np.abs(row_duals)
        + abs(program.cone_matrix).T @ np.abs(cone_duals)
    )
    most_charge = min(most_charge, _MATERIAL * (terms @ np.abs(x) + np.abs(row_duals) @ np.abs(limits)))
    is_negligible &= np.abs(reduced * x) <= most_charge
    minimiser = np.where(is_negligible, nearby, bounds)
    least = reduced @ np.where(reduced == 0, 0.0, minimiser)
    return float(program.constant + row_duals @ limits - cone_duals @ program.cone_offset + least)


def _negligible(program: Program, reduced: Array, row_duals: Array, cone_duals: Array, may_be_noise: Array) -> Array:
    """Which reduced costs are negligible. The test does not depend on units.

    Each is compared with the terms that cancel in it. Where those terms are themselves noise, as in a scenario that
    has no weight, the comparison is discounted by how little the column's constraints bear on the objective.
    """
    norms = _cone_norms(program, cone_duals)
    by_cone = indicator(program.cone_of_row, len(norms)).T @ abs(program.cone_matrix)
    terms = sparse.diags_array(np.r_[np.abs(row_duals), norms]) @ sparse.vstack([abs(program.matrix), by_cone])
    totals = np.abs(program.cost) + terms.sum(axis=0)
    # The entries of one of our own variables have the same units, so the largest is the measure for all.
    totals = np.maximum(maxima_by(program.groups, totals, program.n_columns)[program.groups], 1e-300)
    misses = np.abs(reduced) / totals
    if (misses[may_be_noise] <= TOLERANCE).all():
        return misses <= TOLERANCE
    shares = (terms @ sparse.diags_array(1 / totals)).tocsr()
    return misses * _relevance(shares, np.flatnonzero(program.cost)) <= TOLERANCE


def _relevance(shares: sparse.csr_array, costed: Array) -> Array:
    """From 0 to 1, how much each column bears on the objective. shares[i, j] is constraint i's part in column j.

    A column with a cost has relevance 1. A constraint has its share of the relevance of one of its columns, and
    passes all of that on to its other columns. The best such chain is a shortest path in the logarithms.
    """
    if not len(costed):
        return np.zeros(shares.shape[1])
    shares.eliminate_zeros()
    # SciPy takes a length of 0 for a missing edge.
    to_columns = with_entries(shares, np.full(shares.nnz, 1e-12))
    to_constraints = with_entries(shares, 1e-12 - np.log(np.minimum(shares.data, 1))).T
    graph = sparse.csr_matrix(sparse.block_array([[None, to_constraints], [to_columns, None]]))
    return np.exp(-dijkstra(graph, indices=costed, min_only=True)[: shares.shape[1]])
