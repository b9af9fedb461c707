"""Rows such as x ≤ 1e12 · z, with z binary, which a solver meets by a z that it takes for 0.

Oriented as ≤, such a row is  part·x ≤ limit + Σₖ Mₖ · offₖ,  where offₖ is a binary or its complement. If part·x
can never exceed limit + R, each Mₖ may be lowered to R. We look for R in the other rows, then among the points that
are as good as a known one. Where neither gives a small R, we branch on the binaries ourselves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import TOLERANCE, Status
from dromodels.solvers.conic.implied_bounds import implied_bounds, least_activities
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.residuals import row_violations
from dromodels.solvers.conic.sizes import variable_sizes
from dromodels.solvers.conic.sparse_rows import indicator, row_maxima, row_minima, row_of_entry, with_entries

Solve = Callable[[Program], Iterator[Outcome]]

# A binary is a switch if its coefficient is this many times another term of its row.
_SWITCH = 1e3
# Up to this many times the row's other terms, an M leaks less than the tolerance of the verdict.
_HARMLESS = 1e4
# Added to an R that a solver found, relatively.
_MARGIN = 1e-3
# The same for the cutoff on the cost. That may be mostly a constant, of which a wider margin would let every point in.
_CUTOFF_MARGIN = 10 * TOLERANCE
_MOST_NODES = 500


@dataclass(frozen=True, eq=False)
class BigMRows:
    """The user's one-sided rows that have switches. Row `rows[i]` times `signs[i]` is the ≤ form above."""

    rows: Array
    signs: Array
    parts: sparse.csr_array
    switches: sparse.csr_array
    limits: Array
    term_sizes: Array

    @classmethod
    def of(cls, program: Program, sizes: Array) -> "BigMRows":
        has_upper = np.isfinite(program.row_upper)
        is_one_sided = ~program.own_rows & (has_upper != np.isfinite(program.row_lower))
        signs = np.where(has_upper, 1.0, -1.0)
        matrix = (sparse.diags_array(signs * is_one_sided) @ program.matrix).tocsr()
        terms = with_entries(matrix, np.abs(matrix.data) * sizes[matrix.indices])
        is_large = np.abs(matrix.data) > _SWITCH * row_minima(terms)[row_of_entry(matrix)]
        is_switch = program.binary[matrix.indices] & is_large
        rows = np.unique(row_of_entry(matrix)[is_switch])
        switches = with_entries(matrix, matrix.data * is_switch)[rows]
        parts = with_entries(matrix, matrix.data * ~is_switch)[rows]
        limits = np.where(has_upper, program.row_upper, -program.row_lower)[rows] - switches.maximum(0).sum(axis=1)
        term_sizes = np.maximum(row_maxima(parts.multiply(sizes[None, :])), np.abs(limits))
        return cls(rows, signs[rows], parts, switches, limits, term_sizes)

    @property
    def is_big(self) -> Array:
        return row_maxima(self.switches) > _HARMLESS * self.term_sizes

    def capped(self, program: Program, reach: Array) -> Program:
        """The program with each M of row i lowered to at most reach[i]."""
        caps = np.maximum(reach, 0)[row_of_entry(self.switches)]
        switches = with_entries(self.switches, np.clip(self.switches.data, -caps, caps))
        placing = indicator(self.rows, program.n_rows).T @ sparse.diags_array(self.signs)
        is_other = np.ones(program.n_rows)
        is_other[self.rows] = 0
        matrix = sparse.diags_array(is_other) @ program.matrix + placing @ (self.parts + switches)
        limits = self.limits + switches.maximum(0).sum(axis=1)
        row_lower, row_upper = program.row_lower.copy(), program.row_upper.copy()
        row_upper[self.rows[self.signs > 0]] = limits[self.signs > 0]
        row_lower[self.rows[self.signs < 0]] = -limits[self.signs < 0]
        return replace(program, matrix=matrix.tocsr(), row_lower=row_lower, row_upper=row_upper)

    def left_out(self, program: Program, which: Array) -> Program:
        return program.without_rows(np.isin(np.arange(program.n_rows), self.rows[which]))


def big_m_rows(program: Program) -> Array:
    """The rows whose M is too large for a solver's tolerances."""
    found = BigMRows.of(program, variable_sizes(program))
    return found.rows[found.is_big]


def without_big_m(program: Program, solve: Solve, deadline: Deadline) -> Iterator[Outcome]:
    """The outcomes of `solve` for a program with integers, on equivalent programs with smaller Ms."""
    sizes = variable_sizes(program)
    found = BigMRows.of(program, sizes)
    if len(found.rows):
        lower, upper = implied_bounds(program)
        program = found.capped(program, -least_activities(-found.parts, lower, upper) - found.limits)
        found = BigMRows.of(program, sizes)
    if not found.is_big.any():
        yield from solve(program)
        return

    # Lowering the Ms on a guess can only shut points out, so what is found is feasible but gives no bound.
    guessed = _first_answer(solve(found.capped(program, _HARMLESS * found.term_sizes)))
    if guessed.status == Status.UNBOUNDED:
        yield guessed
        return
    if guessed.x is not None:
        yield replace(guessed, bound=-np.inf)
        sizes = np.where(program.binary, 1.0, np.maximum(sizes, np.abs(guessed.x)))
        program = found.capped(program, _reach_of_better_points(program, found, guessed.x, solve, deadline))
        found = BigMRows.of(program, sizes)
        if not found.is_big.any():
            # The guessed point is feasible, so any claim that nothing is can only be a numerical failure.
            yield from (outcome for outcome in solve(program) if outcome.status != Status.INFEASIBLE)
            return
    yield _branch_and_bound(program, found, solve, deadline)


def _first_answer(outcomes: Iterator[Outcome]) -> Outcome:
    """The first outcome that is proved, or is optimal with a bound. Otherwise the last."""
    for outcome in outcomes:
        if outcome.status == Status.OPTIMAL and outcome.bound > -np.inf:
            break
    return outcome


def _reach_of_better_points(program: Program, found: BigMRows, x: Array, solve: Solve, deadline: Deadline) -> Array:
    """For each big row, the most that its part exceeds its limit among relaxed points that cost no more than `x`."""
    cutoff = program.cost @ x + _CUTOFF_MARGIN * np.abs(program.cost) @ np.abs(x)
    relaxation = found.left_out(program, found.is_big).with_cost_at_most(cutoff).continuous()

    def greatest(part: Array) -> float:
        if deadline.passed:
            return np.inf
        highest = -_first_answer(solve(relaxation.minimising(-part))).bound
        return highest + _MARGIN * abs(highest)

    highest = np.full(len(found.rows), np.inf)
    # Parts that cannot be negative are each at most their sum, which takes only one solve.
    summed = found.is_big & (least_activities(found.parts, program.lower, program.upper) >= 0)
    if summed.any():
        shares = summed / found.term_sizes
        highest[summed] = greatest(shares @ found.parts) * found.term_sizes[summed]
    for row in np.flatnonzero(found.is_big & ~(highest - found.limits <= _HARMLESS * found.term_sizes)):
        highest[row] = greatest(found.parts[[row]].toarray()[0])
    return highest - found.limits


def _branch_and_bound(program: Program, found: BigMRows, solve: Solve, deadline: Deadline) -> Outcome:
    """Leave out each big row until all its switches are fixed, and fix one whenever such a row is broken."""
    best = Outcome("highs", Status.INFEASIBLE)
    least = np.inf
    closed_bounds: list[float] = []
    nodes = [(program, -np.inf)]
    for _ in range(_MOST_NODES):
        if not nodes or deadline.passed:
            break
        node, bound = nodes.pop()
        free_switches = found.switches @ sparse.diags_array(np.where(node.lower < node.upper, 1.0, 0.0))
        is_open = found.is_big & (row_maxima(free_switches) > 0)
        outcome = _first_answer(solve(found.left_out(node, is_open)))
        bound = max(bound, outcome.bound)
        if outcome.status == Status.INFEASIBLE:
            continue
        if outcome.status == Status.UNBOUNDED and not is_open.any():
            return outcome

        broken = is_open if outcome.x is None else is_open & (row_violations(node, outcome.x)[found.rows] > TOLERANCE)
        if broken.any() and bound < least:
            column = np.arange(program.n_columns) == abs(free_switches[[broken.argmax()]]).argmax()
            nodes += [(node.fixing(column, np.full(len(column), value)), bound) for value in (0.0, 1.0)]
            continue
        closed_bounds.append(bound)
        if outcome.x is not None and not broken.any() and program.objective(outcome.x) < least:
            best = outcome
            least = program.objective(outcome.x)

    bounds = closed_bounds + [bound for _, bound in nodes]
    if not bounds:
        return best
    status = Status.TIME_LIMIT if deadline.passed else Status.INACCURATE if nodes or best.x is None else best.status
    return replace(best, status=status, bound=min(bounds))
