"""Tries the back ends on a program, in one choice of units after another, until the caller is content.

A status of `infeasible` or `unbounded` that leaves this module is proved, and is the last outcome.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.conic import clarabel, highs, integer, ipopt
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.loose_limits import solve_scaled
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.proofs import checked_point, conflict, improving_ray
from dromodels.solvers.conic.reformulation import Scaled, power_of_two, without_fixed_columns
from dromodels.solvers.conic.sizes import variable_sizes

_BACKENDS: dict[str, Callable[[Program, Deadline, bool], Outcome]] = {
    "highs": highs.solve,
    "clarabel": clarabel.solve,
    "ipopt": ipopt.solve,
}
# A value this many times its estimated size may be an offset, such as an outlier's loss or a fixed cost.
_FAR = 1e3
# The first shift comes from a rough solution, so what remains of an offset may need another.
_MOST_SHIFTS = 2
# A value under this share of the size that the solver was given may be a noisy 0.
_NOISE = 1e-7


def attempts(program: Program, backends: Sequence[str], deadline: Deadline) -> Iterator[Outcome]:
    """Each outcome's `bound` has been checked, or comes from branch and bound."""
    units = _Units(program)
    judge = _Judge(program, backends, deadline)
    for attempt, (sizes, origin) in enumerate(units):
        for name in backends:
            solve = partial(_solve, backend=name, deadline=deadline, cautious=attempt > 0)
            outcome, relaxed = solve_scaled(program, sizes, origin, solve, deadline)
            if outcome.x is not None:
                outcome = replace(outcome, x=np.clip(outcome.x, program.lower, program.upper))
                units.observe(outcome)
            outcome = judge.checked(outcome, relaxed, sizes)
            yield outcome
            if outcome.status in (Status.INFEASIBLE, Status.UNBOUNDED, Status.TIME_LIMIT) or deadline.passed:
                return
    # A solver can stall on a program that has no solution, without saying so.
    for suspicion in (Status.INFEASIBLE, Status.UNBOUNDED):
        verdict = judge.checked(Outcome(outcome.solver, suspicion), relaxed.continuous(), units.estimated)
        if verdict.status == suspicion:
            yield verdict
            return


def _solve(program: Program, backend: str, deadline: Deadline, cautious: bool) -> Outcome:
    if program.integer.any():
        continuous = partial(_solve_continuous, backend=backend, cautious=cautious)
        return integer.solve(program, deadline, continuous, cautious)
    outcome = _BACKENDS[backend](program, deadline, cautious)
    return replace(outcome, bound=dual_bound(program, outcome) if program.needs_bound else -np.inf)


def _solve_continuous(program: Program, deadline: Deadline, backend: str, cautious: bool) -> Outcome:
    """Solve what is left of a scaled program once its integers are fixed. That can leave rows tiny, or loose."""
    reduced, origin = without_fixed_columns(program)
    solve = partial(_solve, backend=backend, deadline=deadline, cautious=cautious)
    outcome, _ = solve_scaled(reduced, np.ones(len(origin)), np.zeros(len(origin)), solve, deadline)
    return outcome if outcome.x is None else replace(outcome, x=origin + outcome.x)


class _Units:
    """The sizes and the origin for each attempt. They follow the latest point that a solver converged to."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.estimated = variable_sizes(program)
        self.last: Outcome | None = None

    def observe(self, outcome: Outcome) -> None:
        if self.last is None or outcome.status == Status.OPTIMAL or self.last.status != Status.OPTIMAL:
            self.last = outcome

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        zero = np.zeros(self.program.n_columns)
        yield self.estimated, zero
        if self.last is None:
            yield variable_sizes(self.program, trust_constants=True), zero
        if self.last is None:
            yield np.ones(len(zero)), zero
        # A far value is an offset, to be moved to the origin, or else a size that was underestimated.
        for _ in range(_MOST_SHIFTS):
            if self.last is not None and self._far_values().any():
                yield np.minimum(self._observed(), self.estimated), self._far_values()
        for _ in range(2):
            if self.last is not None:
                yield self._observed(), zero

    def _far_values(self) -> Array:
        assert self.last is not None and self.last.x is not None
        may_move = ~(self.program.integer | self.program.smooth_columns)
        return np.where(may_move & (np.abs(self.last.x) > _FAR * self.estimated), self.last.x, 0.0)

    def _observed(self) -> Array:
        """A rough solution shows the sizes better than the coefficients do. A 0 is sized as the others are."""
        assert self.last is not None and self.last.x is not None
        program, estimated = self.program, self.estimated
        counts = np.maximum(np.bincount(program.groups), 1)
        means = (np.bincount(program.groups, np.abs(self.last.x)) / counts)[program.groups]
        is_zero = means <= _NOISE * self.last.sizes
        is_telling = ~is_zero & ~program.binary & (program.groups == np.arange(program.n_columns))
        correction = np.median(means[is_telling] / estimated[is_telling]) if is_telling.any() else 1.0
        sizes = np.maximum(means, estimated * min(correction, 1.0) / np.where(is_zero & ~program.own_columns, 1, _FAR))
        # A heavy penalty on a variable that stays 0 must not dwarf the costs that count.
        if spent := np.abs(program.cost) @ np.where(is_zero, 0.0, means):
            sizes = np.where(is_zero & (np.abs(program.cost) * sizes > spent), spent / np.abs(program.cost), sizes)
        return np.where(program.binary, 1.0, power_of_two(sizes))


class _Judge:
    """Keeps a solver's `infeasible` or `unbounded` only if it can be proved."""

    def __init__(self, program: Program, backends: Sequence[str], deadline: Deadline) -> None:
        self.program = program
        self.backends = backends
        self.deadline = deadline

    def checked(self, outcome: Outcome, relaxed: Program, sizes: Array) -> Outcome:
        """`relaxed` is the scaled program that the solver saw."""
        if outcome.status not in (Status.INFEASIBLE, Status.UNBOUNDED):
            return outcome
        if self.program.smooth is not None:
            weights = None
        elif outcome.status == Status.INFEASIBLE:
            weights = self._conflict(relaxed, outcome)
        else:
            weights = self._ray(sizes)
        if weights is None:
            return replace(outcome, status=Status.INACCURATE, bound=-np.inf)
        order = np.argsort(-np.abs(weights), kind="stable")
        culprits = order[np.abs(weights[order]) > _NOISE * np.abs(weights).max(initial=0)]
        return Outcome(outcome.solver, outcome.status, message=outcome.message, culprits=tuple(culprits.tolist()))

    def _conflict(self, relaxed: Program, outcome: Outcome) -> Array | None:
        weights = conflict(relaxed, self.deadline)
        if weights is not None or not (relaxed.integer.any() and outcome.bound == np.inf):
            return weights
        # Only branch and bound can show that no integers fit. It must say so on the constraints alone, in both modes.
        feasibility = relaxed.minimising(np.zeros(relaxed.n_columns))
        repeats = (_solve(feasibility, self.backends[0], self.deadline, cautious) for cautious in (False, True))
        return np.zeros(relaxed.n_rows) if all(again.bound == np.inf for again in repeats) else None

    def _ray(self, sizes: Array) -> Array | None:
        """A ray proves the program unbounded only if there is a feasible point to start it from."""
        program = self.program
        zero = np.zeros(program.n_columns)
        ray = improving_ray(Scaled.of(program, sizes, zero).program, self.deadline)
        if ray is None:
            return None
        found = attempts(program.minimising(zero), self.backends, self.deadline)
        return ray if any(checked_point(program, outcome) is not None for outcome in found) else None
