"""Our checks of a solver's word, on programs small enough to read."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from dromodels.deadline import NEVER
from dromodels.results.solution import Status
from dromodels.solvers.conic import highs
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.implied_bounds import implied_bounds
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.proofs import conflict, improving_ray


def linear_program(cost, matrix, limits, lower=0.0, upper=np.inf):
    """min cost·x  s.t.  matrix @ x ≤ limits."""
    n_rows, n_columns = np.shape(matrix)
    return Program(
        cost=np.array(cost, float),
        constant=0.0,
        matrix=sparse.csr_array(np.array(matrix, float)),
        row_lower=np.full(n_rows, -np.inf),
        row_upper=np.array(limits, float),
        lower=np.full(n_columns, lower, float),
        upper=np.full(n_columns, upper, float),
        integer=np.zeros(n_columns, bool),
        cone_matrix=sparse.csr_array((0, n_columns)),
        cone_offset=np.zeros(0),
        cones=[],
        own_rows=np.zeros(n_rows, bool),
        own_columns=np.zeros(n_columns, bool),
        groups=np.arange(n_columns),
        start=np.full(n_columns, np.nan),
    )


def random_program(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-3, 4, (4, 3))
    return linear_program(rng.integers(-3, 4, 3), matrix, rng.integers(-2, 6, 4), upper=rng.choice([5, np.inf], 3))


def by_scipy(program, cost):
    bounds = np.c_[program.lower, program.upper]
    return linprog(cost, program.matrix, program.row_upper, bounds=bounds, options={"presolve": False})


@given(st.integers(0, 10**6))
def test_any_multipliers_give_a_true_bound(seed):
    program = random_program(seed)
    rng = np.random.default_rng(seed)
    guess = Outcome("guess", Status.OPTIMAL, rng.uniform(0, 5, 3), -rng.exponential(size=4))
    reference = by_scipy(program, program.cost)
    optimum = {0: reference.fun, 2: np.inf, 3: -np.inf}[reference.status]
    assert dual_bound(program, guess) <= optimum + 1e-9
    if reference.status == 0:
        assert dual_bound(program, highs.solve(program, NEVER)) == pytest.approx(optimum)


def test_a_basis_gets_no_allowance_for_noise():
    """The last column is two rows away from the cost, and its reduced cost is a little over the tolerance."""
    program = linear_program([1, 0, 0], [[-1, 1, 0], [0, -1, 1], [0, 0, -1]], [-1, -1, 0])
    stopped_early = Outcome("highs", Status.OPTIMAL, np.array([2.0, 1, 0]), np.array([-1, -1, -1 - 4e-6]))
    assert dual_bound(program, replace(stopped_early, solver="clarabel")) == pytest.approx(2)
    assert dual_bound(program, stopped_early) <= 0


def test_an_overlooked_gain_leaves_no_bound_however_small_its_units():
    program = linear_program([1, -1e-15], [[-1, 0], [0, 1]], [-1, 1e20])
    overlooked = Outcome("solver", Status.OPTIMAL, np.array([1.0, 0]), np.array([-1.0, 0]))
    assert dual_bound(program, overlooked) == -np.inf


@given(st.integers(0, 10**6))
def test_proofs_exist_exactly_when_they_should(seed):
    program = random_program(seed)
    is_feasible = by_scipy(program, np.zeros(3)).status == 0
    assert (conflict(program, NEVER) is None) == is_feasible
    if is_feasible:
        assert (improving_ray(program, NEVER) is None) == (by_scipy(program, program.cost).status == 0)


@given(st.integers(0, 10**6))
def test_implied_bounds_cut_off_no_feasible_point(seed):
    program = random_program(seed)
    lower, upper = implied_bounds(program)
    for column, axis in enumerate(np.eye(3)):
        least, greatest = by_scipy(program, axis), by_scipy(program, -axis)
        assert least.status == 2 or lower[column] <= least.fun + 1e-9
        assert least.status == 2 or upper[column] >= (-greatest.fun if greatest.status == 0 else np.inf) - 1e-9


def test_a_huge_bound_does_not_swamp_an_implied_one():
    program = linear_program([0, 0], [[1, 1]], [7], lower=[-1e30, 2], upper=1e30)
    assert implied_bounds(program)[1][0] == 5


def test_a_model_that_highs_rejects_is_not_solved():
    program = linear_program([1], [[-1]], [-1])
    outcome = highs.solve(replace(program, matrix=1e200 * program.matrix), NEVER)
    assert (outcome.status, outcome.x) == ("inaccurate", None)
