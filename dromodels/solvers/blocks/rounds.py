"""The rounds: solve the master, and tighten the relaxations that its solution violates.

Quick rounds run until nothing is violated. If that does not content the judge, or there are integers, the master is
solved with every precaution of `conic/backends.py`, and quick rounds follow from there with those integers held.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.controls import DEFAULT_GAP, current_controls, report_round
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.blocks.affine_terms import AffineTerms
from dromodels.solvers.blocks.choosing import first_relaxations
from dromodels.solvers.blocks.dormant import Dormant, with_highest_bounds
from dromodels.solvers.blocks.master import Master
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.warm import Limits, WarmSolver
from dromodels.solvers.conic.backends import checked_as_it_is, outcomes
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.residuals import is_objective_noise

# A block's bound may at first fall short by this share of the gap.
_FIRST_SHARE = 0.1
# While the judge is not content, that tolerance shrinks by this factor, down to what solvers can resolve.
_SHRINKAGE = 1e-2
_LEAST_TOLERANCE = 1e-12
# Cuts take about ten rounds for each entry of the loss, and everything else about fifteen in all.
_MOST_ROUNDS = 20_000
# Cuts within the solver's tolerance never run out. So this many careful solves without a rise end the search.
_MOST_STALLS = 200


class Solved(NamedTuple):
    master: Master
    outcome: Outcome


class Rounds:
    """`program` is the user's, in which each term's bound is still free."""

    def __init__(self, program: Program, terms: Sequence[RiskTerm], deadline: Deadline) -> None:
        self.users = program
        self.deadline = deadline
        self.terms = terms
        self.start_afresh()
        self.warm = WarmSolver(np.concatenate([term.columns for term in terms]), deadline)
        self.tolerance = _FIRST_SHARE * current_controls().gap
        # No relative tolerance is ever met at an optimum of 0. So until the judge has refused one, rounds end there.
        self.stops_at_zero = True
        self._highest = -np.inf
        self._n_stalls = 0

    def start_afresh(self) -> None:
        self.relaxations = first_relaxations(self.users, self.terms, self.deadline)
        self.master = self._new_master()

    @property
    def is_exact(self) -> bool:
        return all(relaxation.is_exact for relaxation in self.relaxations)

    def solutions(self) -> Iterator[Solved]:
        """Each `bound` and each `infeasible` holds for the blocks. `unbounded` does only if the master `is_exact`."""
        if not self.users.integer.any():
            solved = self.converged()
            if solved is not None and solved.outcome.x is not None:
                yield solved._replace(outcome=checked_as_it_is(solved.master.program, solved.outcome))
        elif not self.is_exact and all(relaxation.gains_from_fractions for relaxation in self.relaxations):
            self.converged()
        while not self.deadline.passed and self._n_stalls < _MOST_STALLS:
            if not (yield from self._careful_round()):
                return

    def _careful_round(self) -> Generator[Solved, None, bool]:
        """Returns whether the master has changed since."""
        self.stops_at_zero = False
        x = None
        for outcome in outcomes(self.master.program, "auto", self.deadline):
            yield Solved(self.master, outcome)
            if outcome.status == Status.UNBOUNDED:
                return self.warm.widen_box() and self.converged() is not None
            x = outcome.x
            if x is not None:
                self._note_progress(self.master.program.objective(x))
            if x is not None and not self.deadline.passed and self._tighten_further(x):
                break
        else:
            if x is None or self.users.integer.any() or not self._make_sturdier(x):
                return False
        solved = self.converged(Limits.holding(self.users, x))
        if solved is not None and solved.outcome.x is not None and self.users.integer.any():
            yield solved
            self.start_at(solved.outcome.x)
        return True

    def _note_progress(self, value: float) -> None:
        if value > self._highest + _LEAST_TOLERANCE * abs(value):
            self._highest = value
            self._n_stalls = 0
        else:
            self._n_stalls += 1

    def start_at(self, x: Array) -> None:
        """Give branch and bound this solution to beat."""
        self.users = self.users.starting_at(x[: self.users.n_columns])
        self.master = self._new_master()

    def converged(
        self, limits: Limits | None = None, cutoff: float = np.inf, tolerance: float | None = None
    ) -> Solved | None:
        """The last of the quick rounds, which relax the integers. They stop early at a value that reaches `cutoff`.

        The outcome has a point but no bound, or else is proved infeasible. None if the solver fails.
        """
        last = None
        for _ in range(_MOST_ROUNDS):
            master = self.master
            outcome = self.warm.solve(master, limits, is_only_one=self.is_exact and not self.users.integer.any())
            if outcome.status == Status.INFEASIBLE:
                return Solved(master, outcome)
            if outcome.x is None:
                return last if self.deadline.passed else None
            if outcome.status == Status.INACCURATE and self._make_sturdier(outcome.x):
                continue
            last = Solved(master, replace(outcome, bound=-np.inf))
            value = master.program.objective(outcome.x)
            # Curvature holds a solution back, so that its value is no bound.
            is_cut_off = value >= cutoff and all(each.curvature is None for each in master.statements)
            if self.deadline.passed or is_cut_off or not self.tighten(outcome.x, tolerance):
                break
            guaranteed = self._with_worst_cases(outcome.x)
            if not self.users.integer.any():
                report_round(value, np.inf if guaranteed is None else self.users.objective(guaranteed))
            if self.stops_at_zero and guaranteed is not None and self._is_noise(guaranteed, master):
                break
        return last

    def _with_worst_cases(self, x: Array) -> Array | None:
        """The user's columns with each bound at its last worst case, if all blocks stand in the objective."""
        bounds = [term.bound for term in self.terms]
        if not self.users.cost[bounds].all():
            return None
        guaranteed = x[: self.users.n_columns].copy()
        guaranteed[bounds] = [relaxation.last_worst_case for relaxation in self.relaxations]
        return guaranteed

    def _is_noise(self, x: Array, master: Master) -> bool:
        return is_objective_noise(self.users, x, self.warm.sizes(master)[: len(x)])

    def _tighten_further(self, x: Array) -> bool:
        while not self.tighten(x):
            if self.tolerance <= _LEAST_TOLERANCE or self.is_exact:
                return False
            self.tolerance = min(_SHRINKAGE * self.tolerance, _FIRST_SHARE * DEFAULT_GAP)
        return True

    def tighten(self, x: Array, tolerance: float | None = None) -> bool:
        """Returns whether x was cut off. Dormant blocks are many, so they wait until the others are content."""
        tolerance = tolerance or self.tolerance
        is_dormant = [isinstance(each, Dormant) for each in self.relaxations]
        if self._tighten_some(np.flatnonzero(np.logical_not(is_dormant)), x, tolerance):
            return True
        dormant = np.flatnonzero(is_dormant)
        if not len(dormant):
            return False
        x = with_highest_bounds(self.users, x, [self.terms[number].bound for number in dormant.tolist()])
        known = self._affine_terms.worst_cases(x)
        slack = [number for number, found in known.items() if found.value <= x[self.terms[number].bound]]
        return self._tighten_some(np.setdiff1d(dormant, slack), x, tolerance)

    @cached_property
    def _affine_terms(self) -> AffineTerms:
        return AffineTerms(self.terms, self.users.n_columns)

    def _tighten_some(self, numbers: Array, x: Array, tolerance: float) -> bool:
        points = {number: self.master.point_of(number, x) for number in numbers.tolist()}
        return self._replace({n: self.relaxations[n].tightened(point, tolerance) for n, point in points.items()})

    def _make_sturdier(self, x: Array) -> bool:
        numbered = enumerate(self.relaxations)
        return self._replace({number: each.sturdier(self.master.point_of(number, x)) for number, each in numbered})

    def _replace(self, successors: dict[int, Relaxation | None]) -> bool:
        """Returns whether there was any."""
        changed = {number: each for number, each in successors.items() if each is not None}
        if changed:
            self.relaxations = [changed.get(number, each) for number, each in enumerate(self.relaxations)]
            self.master = self._new_master()
        return bool(changed)

    def _new_master(self) -> Master:
        return Master(self.users, [relaxation.statement for relaxation in self.relaxations])
