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
from dromodels.solvers.conic.backends import checked_as_it_is
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.implied_bounds import implied_bounds

# After this many nodes, HiGHS takes over from the best solution so far.
_MOST_NODES = 3000
# A node with fractions will be split anyway, so its blocks may fall short by this share.
_ROUGH_TOLERANCE = 1e-2
_WHOLE = 1e-6
# A checked bound this far below a node's value, relatively, shows that its units are poor.
_POOR_BOUND = 1e-5


@dataclass(order=True)
class _Node:
    bound: float
    number: int
    limits: Limits = field(compare=False)


def suits_branching(rounds: Rounds) -> bool:
    """A master that is linear and needs no tightening takes HiGHS only one search."""
    n_integers = rounds.users.integer.sum()
    is_ours = current_controls().branch_and_bound is None
    return is_ours and 0 < n_integers <= MOST_INTEGERS and not (rounds.is_exact and rounds.master.program.is_linear)


class Tree:
    """`best` is the best solution with whole numbers. `closed_bound` is the least bound of the finished nodes."""

    def __init__(self, rounds: Rounds) -> None:
        self.rounds = rounds
        self.users = rounds.users
        self.best: Solved | None = None
        self.best_value = math.inf
        self.closed_bound = math.inf
        self.numbers = itertools.count(0, -1)
        self.nodes = [_Node(-math.inf, next(self.numbers), Limits(self.users.lower, self.users.upper))]

    def solutions(self) -> Iterator[Solved]:
        """The best solution with the tree's bound, if the search finds one before it ends or gives up."""
        for _ in range(_MOST_NODES):
            if not self.nodes or self.rounds.deadline.passed:
                break
            # Dive to a first solution, and then take the lowest bound.
            node = self.nodes.pop() if self.best is None else heapq.heappop(self.nodes)
            if node.bound >= self._cutoff:
                self.closed_bound = min(self.closed_bound, node.bound)
            elif not self._explore(node):
                self.nodes.append(node)
                break
            if self.best is not None:
                heapq.heapify(self.nodes)
                report_round(self._bound, self.best_value)
        if self.best is not None:
            assert self.best.outcome.x is not None
            self.rounds.start_at(self.best.outcome.x)
            yield self.best._replace(outcome=replace(self.best.outcome, bound=self._bound))

    @property
    def _bound(self) -> float:
        return min([self.closed_bound, *(node.bound for node in self.nodes)])

    @property
    def _cutoff(self) -> float:
        gap = max(SOLVER_GAP, current_controls().early_stop.gap / 2)
        return math.inf if self.best is None else self.best_value - gap * abs(self.best_value - self.users.constant)

    def _explore(self, node: _Node) -> bool:
        """Close the node or split it. Returns False if its solves cannot be trusted."""
        limits = self._propagated(node.limits)
        is_leaf = (limits.lower == limits.upper)[self.users.integer].all()
        solved = self.rounds.converged(limits, self._cutoff, None if is_leaf else _ROUGH_TOLERANCE)
        if solved is not None and self._is_whole(solved) and not is_leaf:
            solved = self.rounds.converged(limits, self._cutoff)
        if solved is None or self.rounds.deadline.passed:
            return False
        if solved.outcome.status == Status.INFEASIBLE:
            return True
        value, bound = self._value_and_bound(solved, limits, is_root=node.bound == -math.inf)
        if not value - bound <= _POOR_BOUND * abs(value - self.users.constant):
            return False
        assert solved.outcome.x is not None
        x = solved.outcome.x[: self.users.n_columns]
        is_cut_off = value >= self._cutoff
        if self._is_whole(solved) and not is_cut_off:
            self._keep(solved if is_leaf else self.rounds.converged(Limits.holding(self.users, x), self._cutoff))
        if is_leaf or is_cut_off or value >= self._cutoff:
            self.closed_bound = min(self.closed_bound, bound)
        else:
            self._split(limits, x, max(bound, node.bound))
        return True

    def _is_whole(self, solved: Solved) -> bool:
        x = solved.outcome.x
        return x is not None and bool((np.abs(x - x.round())[solved.master.program.integer] <= _WHOLE).all())

    def _value_and_bound(self, solved: Solved, limits: Limits, *, is_root: bool) -> tuple[float, float]:
        """The root's check also shows whether the program has an offset that could fool the others'."""
        master, outcome = solved
        assert outcome.x is not None
        program = limits.applied_to(master.program)
        bound = checked_as_it_is(program, outcome).bound if is_root else dual_bound(program, outcome)
        return program.objective(outcome.x), bound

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
        """Branch on the most fractional integer. The nearer side comes last, so that a dive takes it."""
        is_free = self.users.integer & (limits.lower < limits.upper)
        column = np.where(is_free, np.abs(x - x.round()), -1).argmax()
        below = min(max(math.floor(x[column]), limits.lower[column]), limits.upper[column] - 1)
        is_column = np.arange(len(x)) == column
        down = Limits(limits.lower, np.where(is_column, below, limits.upper))
        up = Limits(np.where(is_column, below + 1, limits.lower), limits.upper)
        for child in (down, up) if x[column] > below + 0.5 else (up, down):
            self.nodes.append(_Node(bound, next(self.numbers), child))
