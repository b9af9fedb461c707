"""What is proved about a decision, and whether that makes it optimal."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.bounds import WorstCaseBounds
from dromodels.certificate.worst_case import worst_case_bounds
from dromodels.controls import DEFAULT_GAP, current_controls
from dromodels.deadline import Deadline
from dromodels.inputs import LARGEST_ENTRY
from dromodels.interfaces import Candidate, Decision, SampledProblem
from dromodels.progress import Bounds
from dromodels.results.solution import Solution, Status

# Beyond this, a gap says little about which of two decisions is better.
_WIDE_GAP = 1e-2

# A relative gap, from a lower bound on the optimum and the worst case of a decision.
Gap = Callable[[float, WorstCaseBounds, Decision], float]


@dataclass(frozen=True, eq=False)
class Certificate:
    """`bounds` holds the worst case of the candidate's decision, and `lower` bounds the optimum.

    `gap` is that between `lower` and the upper end of `bounds`, and `worst_case_gap` that of `bounds` itself.
    Both are relative. The presolve may measure `gap` on a stricter scale, without offsets and outliers.
    """

    candidate: Candidate
    bounds: WorstCaseBounds
    lower: float
    gap: float
    worst_case_gap: float

    @property
    def knows_worst_case(self) -> bool:
        """A gap tighter than the default is asked of the optimal value, and not of the distribution."""
        return self.worst_case_gap <= max(current_controls().gap, DEFAULT_GAP)

    @property
    def is_optimal(self) -> bool:
        return self.gap <= current_controls().gap and self.knows_worst_case

    def solution(self, decision: Mapping[str, Any], notes: Sequence[str]) -> Solution:
        upper = math.inf if math.isnan(self.bounds.upper) else float(self.bounds.upper)
        # Bounds cross by rounding. If they cross by more, the one that no decision attains is wrong.
        lower = min(float(self.lower), upper) if self.gap < math.inf else -math.inf
        return Solution(
            Status.OPTIMAL if self.is_optimal else Status.INACCURATE,
            lower=lower,
            upper=upper,
            value=upper,
            gap=float(self.gap),
            decision=decision,
            distribution=self.bounds.distribution,
            solver=self.candidate.solver,
            notes=tuple(notes),
        )


class NoOptimum(NamedTuple):
    """A solver's proof, which has been checked, that the problem is infeasible or unbounded."""

    status: Status
    solver: str


def better(first: Certificate | None, second: Certificate | None) -> Certificate | None:
    """The one that is optimal, or else has the smaller gap, or if both gaps are wide guarantees more."""
    found = [each for each in (second, first) if each is not None]
    return min(found, key=_rank, default=None)


def _rank(found: Certificate) -> tuple[bool, float, float]:
    return not found.is_optimal, min(found.gap, _WIDE_GAP), found.bounds.upper


def _is_in_ball(plan: TransportPlan, bounds: WorstCaseBounds) -> bool:
    is_checked = bounds.distribution is not None and bounds.distribution.plan is plan
    return is_checked or bounds.sampled_loss.ambiguity_set.contains(plan)


class Judge:
    """Certifies the candidates for one problem, and keeps the best decision and the best lower bound among them.

    `leader` is the latest candidate, unless an earlier leader's worst case is proved and no larger.
    `certificate` is the best of all the leaders, and is what the solve returns.
    """

    def __init__(self, problem: SampledProblem, deadline: Deadline, stricter_gap: Gap | None = None) -> None:
        """`stricter_gap` must close too. It leaves out what no decision changes, such as an outlier's height."""
        self.problem = problem
        self.stricter_gap = stricter_gap
        self.deadline = deadline
        self.lower = -math.inf
        self.leader: Certificate | None = None
        self.certificate: Certificate | None = None

    @property
    def standing(self) -> Bounds:
        found = self.certificate
        return Bounds() if found is None else Bounds(found.lower, found.bounds.upper, found.gap)

    @property
    def has_answer(self) -> bool:
        return self.certificate is not None

    @property
    def is_settled(self) -> bool:
        return self.certificate is not None and self.certificate.is_optimal

    def add(self, candidate: Candidate, upper: float = math.inf) -> Certificate | None:
        """The best certificate so far, this candidate included. Its decision is known to guarantee `upper`."""
        problem = self.problem
        decision = problem.feasible(candidate.decision)
        if not all(np.abs(part).max(initial=0) <= LARGEST_ENTRY for part in decision.values()):
            return self.certificate
        if not problem.admits(decision):
            return self.certificate
        plan = None if candidate.plan is None else problem.ambiguity_set.repaired(candidate.plan)
        candidate = replace(candidate, decision=decision, plan=plan)
        sampled_loss = problem.loss_of(decision).on(problem.ambiguity_set)
        bounds = worst_case_bounds(sampled_loss, candidate, problem.columns, self.deadline)
        if upper < bounds.upper:
            bounds = replace(bounds, upper=upper)
        self._prove_optimal(candidate, bounds)
        return self.certificate

    def _prove_optimal(self, candidate: Candidate, bounds: WorstCaseBounds) -> None:
        """Raise the lower bound with the candidate's plan, and update the certificates.

        Only that plan is balanced at the saddle point. The one in `bounds` speaks of this decision's worst case alone.
        """
        problem = self.problem
        plan = candidate.plan
        if not problem.axes:
            self._update(candidate, bounds, bounds.lower)
            return
        lowers: Iterator[float] = iter(())
        if plan is not None and _is_in_ball(plan, bounds):
            lowers = problem.lower_bounds(bounds.sampled_loss, plan, candidate.decision, bounds.upper, self.deadline)
        self._update(candidate, bounds, max(next(lowers, -math.inf), candidate.bound))
        while self._needs_lower_bound() and (lower := next(lowers, None)) is not None:
            self._update(candidate, bounds, lower)

    def _needs_lower_bound(self) -> bool:
        """A better lower bound helps only once the decision's own worst case is known."""
        return self.leader is not None and self.leader.knows_worst_case and not self.leader.is_optimal

    def _update(self, candidate: Candidate, bounds: WorstCaseBounds, lower: float) -> None:
        """Choose the leader, and judge it by the best lower bound."""
        self.lower = max(self.lower, lower)
        leader = self.leader
        if leader is not None and leader.knows_worst_case and leader.bounds.upper <= bounds.upper:
            self.leader = self._certificate(leader.candidate, leader.bounds)
        else:
            self.leader = self._certificate(candidate, bounds)
        self.certificate = better(self.certificate, self.leader)

    def _certificate(self, candidate: Candidate, bounds: WorstCaseBounds) -> Certificate:
        size = partial(self.problem.gap_size, bounds)
        gap = bounds.gap_from(self.lower, size)
        if self.stricter_gap is not None:
            gap = max(gap, self.stricter_gap(self.lower, bounds, candidate.decision))
        return Certificate(candidate, bounds, self.lower, gap, bounds.gap_from(bounds.lower, size))
