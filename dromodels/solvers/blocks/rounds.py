"""The rounds: solve the master, and tighten the relaxations that its solution violates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from dromodels.controls import DEFAULT_GAP, current_controls, report_round
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.blocks.choosing import first_relaxations, headroom
from dromodels.solvers.blocks.dormant import Dormant
from dromodels.solvers.blocks.master import Master
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.warm import WarmSolver
from dromodels.solvers.conic.backends import checked_as_it_is, outcomes
from dromodels.solvers.conic.program import Outcome, Program, Proximal

# A block's bound may at first fall short by this share of the gap. If the judge wants more, by the second.
_FIRST_SHARE = 0.1
_LATER_SHARE = 1e-3
# An unbounded master is solved within this many times its columns' sizes, and then again that much wider.
_BOX = 1e3
_WIDEST_BOX = 1e9
# Cuts take about eight rounds for each entry of the loss, and merged samples about twenty in all.
_MOST_ROUNDS = 20_000


class Rounds:
    """`program` is the user's, in which each term's bound is still free."""

    def __init__(self, program: Program, terms: Sequence[RiskTerm], deadline: Deadline) -> None:
        self.users = program
        self.deadline = deadline
        self.relaxations = first_relaxations(program, terms)
        self.master = self._new_master()
        self.warm = WarmSolver(deadline)
        self.gap = current_controls().gap
        self.tolerance = _FIRST_SHARE * self.gap
        self.box = _BOX
        self.bound_prices: dict[int, float] = {}

    def outcomes(self) -> Iterator[Outcome]:
        """Outcomes of `self.master`, as it is at that moment. Each `bound` and each `infeasible` holds for the blocks."""
        has_integers = self.users.integer.any()
        if not (has_integers and self._is_exact):
            outcome = self._converged(None)
            if outcome.x is not None and not has_integers:
                yield checked_as_it_is(self.master.program, outcome)
                self._demand_more()
        while not self.deadline.passed:
            is_tightened = yield from self._careful_round()
            if not is_tightened:
                return

    def _careful_round(self) -> "Iterator[Outcome]":
        """Solve the master with every precaution. Returns whether it has been tightened since."""
        for outcome in outcomes(self.master.program, "auto", self.deadline):
            if outcome.status == Status.UNBOUNDED and not self._is_exact:
                return (yield from self._after_unbounded())
            yield outcome
            if outcome.x is None or self.deadline.passed:
                continue
            self._demand_more()
            choice = outcome.x[: self.users.n_columns]
            if self._tighten(outcome.x):
                best = self._converged(choice)
                if best.x is not None and self.users.integer.any():
                    self.users = self.users.starting_at(best.x[: len(choice)])
                    yield best
                    self.master = self._new_master()
                return True
        return False

    def _after_unbounded(self) -> "Iterator[Outcome]":
        """A relaxation may be unbounded although the blocks are not, so tighten it farther out."""
        self.box *= _BOX
        if self.box > _WIDEST_BOX:
            return False
        self._converged(None)
        return True
        yield

    def _demand_more(self) -> None:
        self.tolerance = _LATER_SHARE * min(self.gap, DEFAULT_GAP)

    @property
    def _is_exact(self) -> bool:
        return all(relaxation.is_exact for relaxation in self.relaxations)

    def _new_master(self) -> Master:
        return Master(self.users, [relaxation.statement for relaxation in self.relaxations])

    def _converged(self, choice: Array | None) -> Outcome:
        """Quick rounds until nothing is violated, with the integers at their values in `choice`, or else relaxed."""
        for _ in range(_MOST_ROUNDS):
            program = self.master.program
            if choice is not None:
                program = program.fixing(
                    program.integer, np.pad(np.round(choice), (0, program.n_columns - len(choice)))
                )
            outcome = self._quick_outcome(replace(program.continuous(), proximal=self._proximal()))
            if outcome.row_duals is not None:
                self.bound_prices = self.master.bound_prices(outcome.row_duals)
            if outcome.x is None or self.deadline.passed or not self._tighten(outcome.x):
                break
            if choice is None:
                report_round(program.objective(outcome.x), np.inf)
        else:
            return Outcome(outcome.solver, Status.INACCURATE)
        return replace(outcome, bound=-np.inf)

    def _proximal(self) -> Proximal | None:
        """The blocks' curvature, each weighted by the last price of its bound."""
        matrices = []
        targets = []
        for number, relaxation in enumerate(self.relaxations):
            if (curvature := relaxation.curvature()) is not None:
                root = np.sqrt(self.bound_prices.get(number, 0.0)) * curvature.root
                arguments = sparse.vstack([self.master.matrix_of(number, forms) for forms in curvature.arguments])
                matrices.append(sparse.csr_array(root) @ arguments)
                targets.append(
                    root @ (curvature.anchor - np.concatenate([each.constants for each in curvature.arguments]))
                )
        return Proximal(sparse.vstack(matrices, format="csr"), np.concatenate(targets)) if matrices else None

    def _quick_outcome(self, program: Program) -> Outcome:
        outcome = self.warm.solve(self.master, program)
        if outcome.status != Status.UNBOUNDED or self._is_exact:
            return outcome
        reach = np.where(np.arange(program.n_columns) < self.users.n_columns, self.box, np.inf)
        reach *= self.warm.sizes(self.master)
        nearest = np.clip(0.0, program.lower, program.upper)
        lower = np.maximum(program.lower, nearest - reach)
        upper = np.minimum(program.upper, nearest + reach)
        return self.warm.solve(self.master, replace(program, lower=lower, upper=upper))

    def _tighten(self, x: Array) -> bool:
        """Dormant blocks are many, so they are looked at only when the others are content."""
        dormant = [number for number, each in enumerate(self.relaxations) if isinstance(each, Dormant)]
        awake = [number for number, each in enumerate(self.relaxations) if not isinstance(each, Dormant)]
        if self._tighten_some(awake, x):
            return True
        if not dormant:
            return False
        bounds = [self.relaxations[number].term.bound for number in dormant]
        x = x.copy()
        x[bounds] += headroom(self.users, x[: self.users.n_columns], bounds)
        return self._tighten_some(dormant, x)

    def _tighten_some(self, numbers: list[int], x: Array) -> bool:
        is_changed = False
        for number in numbers:
            tightened = self.relaxations[number].tightened(self.master.point_of(number, x), self.tolerance)
            if tightened is not None:
                self.relaxations[number] = tightened
                is_changed = True
        if is_changed:
            self.master = self._new_master()
        return is_changed
