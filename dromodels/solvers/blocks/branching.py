"""Branch and bound over a few integers, with quick rounds at each node.

HiGHS must search anew each time that a master is tightened, and cones add a loop of cuts around that. Here one tree
serves throughout, and the bound of each node is checked from its multipliers.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from dromodels.controls import SOLVER_GAP, current_controls, report_round
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.blocks.choosing import MOST_INTEGERS
from dromodels.solvers.blocks.rounds import Rounds, Solved
from dromodels.solvers.blocks.warm import Limits
from dromodels.solvers.conic.backends import checked_as_it_is, outcomes
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.implied_bounds import implied_bounds
from dromodels.solvers.conic.program import Program

# A larger tree shows a weak relaxation, which HiGHS's cuts may mend. It takes over from the best solution so far.
# With cones that takes a loop of searches, so we go on for longer.
_MOST_LINEAR_NODES = 80
_MOST_CONIC_NODES = 600
# These hold instead where the integers only count what is held, as in a portfolio with `max_assets`.
_MOST_COUNTING_NODES = 3000
_MOST_COUNTING_INTEGERS = 100
# A node with fractions will be split anyway, so its blocks may fall short by this share.
_ROUGH_TOLERANCE = 1e-2
_WHOLE = 1e-6
# A checked bound this far below a node's value, relatively, would keep the gap open.
_POOR_BOUND = 1e-7
# Groups that suit one node only burden the others. With this many more rows than at first, the master starts afresh.
_MOST_NEW_ROWS = 400


@dataclass(order=True)
class _Node:
    bound: float
    number: int
    limits: Limits = field(compare=False)


def suits_branching(rounds: Rounds) -> bool:
    """A master that is linear and needs no tightening takes HiGHS only one search."""
    n_integers = rounds.users.integer.sum()
    is_ours = current_controls().branch_and_bound is None
    most = _MOST_COUNTING_INTEGERS if current_controls().only_counts else MOST_INTEGERS
    return is_ours and 0 < n_integers <= most and not (rounds.is_exact and rounds.master.program.is_linear)


class Tree:
    """`best` is the best solution with whole numbers. `closed_bound` is the least bound of the finished nodes."""

    def __init__(self, rounds: Rounds) -> None:
        self.rounds = rounds
        self.users = rounds.users
        self.best: Solved | None = None
        self.most_rows = rounds.master.n_rows + _MOST_NEW_ROWS
        self.best_value = math.inf
        self.closed_bound = math.inf
        self.numbers = itertools.count(0, -1)
        # Each dive starts from the open node of the lowest bound, and goes on through `next_node`.
        self.nodes: list[_Node] = []
        self.next_node: _Node | None = _Node(-math.inf, next(self.numbers), Limits(self.users.lower, self.users.upper))

    def rough_root(self) -> Solved | None:
        """The solution with the integers relaxed. The search starts from the rounds that this takes."""
        limits = self._propagated(Limits(self.users.lower, self.users.upper))
        return self.rounds.converged(limits, tolerance=_ROUGH_TOLERANCE)

    def solutions(self) -> Iterator[Solved]:
        """The best solution with the tree's bound, if the search finds one before it ends or gives up."""
        most_nodes = _MOST_LINEAR_NODES if self.rounds.master.program.is_linear else _MOST_CONIC_NODES
        for _ in range(_MOST_COUNTING_NODES if current_controls().only_counts else most_nodes):
            if not (self.nodes or self.next_node) or self.rounds.deadline.passed:
                break
            node = self.next_node or heapq.heappop(self.nodes)
            self.next_node = None
            if node.bound >= self._cutoff:
                self.closed_bound = min(self.closed_bound, node.bound)
            elif not self._explore(node):
                self.next_node = node
                break
            report_round(self._bound, self.best_value)
        if self.best is not None:
            assert self.best.outcome.x is not None
            self.rounds.start_at(self.best.outcome.x)
            yield self.best._replace(outcome=replace(self.best.outcome, bound=self._bound))

    @property
    def _bound(self) -> float:
        open_nodes = filter(None, [self.next_node, *self.nodes[:1]])
        return min([self.closed_bound, *(node.bound for node in open_nodes)])

    @property
    def _cutoff(self) -> float:
        gap = max(SOLVER_GAP, current_controls().early_stop.gap / 2)
        return math.inf if self.best is None else self.best_value - gap * abs(self.best_value - self.users.constant)

    def _explore(self, node: _Node) -> bool:
        """Close the node or split it. Returns False if the solvers fail on it."""
        if self.rounds.master.n_rows > self.most_rows:
            self.rounds.start_afresh()
        limits = self._propagated(node.limits)
        is_leaf = (limits.lower == limits.upper)[self.users.integer].all()
        solved = self.rounds.converged(limits, self._cutoff, None if is_leaf else _ROUGH_TOLERANCE)
        if solved is not None and self._is_whole(solved) and not is_leaf:
            solved = self.rounds.converged(limits, self._cutoff)
        if solved is None or self.rounds.deadline.passed:
            return False
        master, outcome = solved
        if outcome.x is None:
            return True
        value = master.program.objective(outcome.x)
        x = outcome.x[: self.users.n_columns]
        if self._is_whole(solved) and value < self._cutoff:
            self._keep(solved if is_leaf else self.rounds.converged(Limits.holding(self.users, x), self._cutoff))
        program = limits.applied_to(master.program).continuous()
        if node.bound == -math.inf:
            # The root's check also shows whether the program has an offset that could fool the others'.
            bound = checked_as_it_is(program, outcome).bound
        else:
            bound = max(node.bound, dual_bound(program, outcome))
        if bound == -math.inf:
            return False
        if is_leaf or value >= self._cutoff:
            self.closed_bound = min(self.closed_bound, self._sharpened(bound, value, program))
        else:
            self._split(limits, x, bound)
        return True

    def _sharpened(self, bound: float, value: float, program: Program) -> float:
        """The bound of a finished node counts, so if it is poor the node is solved again with every precaution."""
        wanted = min(value, self._cutoff) - _POOR_BOUND * abs(value - self.users.constant)
        attempts = outcomes(program, "auto", self.rounds.deadline)
        while bound < wanted and (outcome := next(attempts, None)) is not None:
            bound = math.inf if outcome.status == Status.INFEASIBLE else max(bound, outcome.bound)
        return bound

    def _is_whole(self, solved: Solved) -> bool:
        x = solved.outcome.x
        return x is not None and bool((np.abs(x - x.round())[solved.master.program.integer] <= _WHOLE).all())

    def _keep(self, solved: Solved | None) -> None:
        if solved is not None and solved.outcome.x is not None:
            value = solved.master.program.objective(solved.outcome.x)
            if value < self._cutoff and not self.rounds.deadline.passed:
                self.best = solved
                self.best_value = value

    def _propagated(self, limits: Limits) -> Limits:
        """The integers' limits, narrowed by what the user's rows imply."""
        lower, upper = implied_bounds(limits.applied_to(self.users))
        lower = np.where(self.users.integer, np.ceil(lower - _WHOLE * np.maximum(np.abs(lower), 1)), limits.lower)
        upper = np.where(self.users.integer, np.floor(upper + _WHOLE * np.maximum(np.abs(upper), 1)), limits.upper)
        lower = np.clip(lower, limits.lower, limits.upper)
        return Limits(lower, np.clip(upper, lower, limits.upper))

    def _split(self, limits: Limits, x: Array, bound: float) -> None:
        """Branch on the integer that is nearest to rounding up, and let a dive take that side. Most are switches."""
        is_free = self.users.integer & (limits.lower < limits.upper)
        fractions = x - np.floor(x + _WHOLE)
        column = np.where(is_free, fractions, -1).argmax()
        below = min(max(math.floor(x[column]), limits.lower[column]), limits.upper[column] - 1)
        is_column = np.arange(len(x)) == column
        down = Limits(limits.lower, np.where(is_column, below, limits.upper))
        up = Limits(np.where(is_column, below + 1, limits.lower), limits.upper)
        heapq.heappush(self.nodes, _Node(bound, next(self.numbers), down))
        self.next_node = _Node(bound, next(self.numbers), up)
