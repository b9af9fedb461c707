"""What is proved about a decision, and whether that makes it optimal."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dromodels.certify.bounds import Bracket, gap_between
from dromodels.certify.exposure import Exposure
from dromodels.certify.sampling import order_statistic, representatives
from dromodels.certify.solution import TOLERANCE, Solution, Status
from dromodels.deadline import Deadline
from dromodels.inputs import LARGEST_ENTRY
from dromodels.problems.base import Candidate, Problem
from dromodels.problems.certifying import bracket_of
from dromodels.problems.classification import Classification
from dromodels.problems.outliers import Outliers
from dromodels.problems.portfolio import Portfolio

# A classifier's loss has no units, and is about 1 without any fit. Below this, its gap is judged absolutely.
_SMALL_CLASSIFIER_LOSS = 1e-4
# An allocation to cash has no loss at all. Its gap is judged against this share of the other assets' returns.
_SMALL_SHARE_OF_RETURNS = 1e-2


@dataclass(frozen=True, eq=False)
class Certificate:
    """`bracket` holds the worst case of the candidate's decision, and `lower` bounds the optimum.

    `gap` is that between `lower` and the bracket's upper end, and `worst_case_gap` that of the bracket itself.
    """

    candidate: Candidate
    bracket: Bracket
    lower: float
    gap: float
    worst_case_gap: float

    @property
    def is_optimal(self) -> bool:
        return self.gap <= TOLERANCE and self.worst_case_gap <= TOLERANCE

    def solution(self, problem: Problem) -> Solution:
        upper = math.inf if math.isnan(self.bracket.upper) else float(self.bracket.upper)
        # Bounds cross by rounding. If they cross by more, the one that no decision attains is wrong.
        lower = min(float(self.lower), upper) if self.gap < math.inf else -math.inf
        return Solution(
            Status.OPTIMAL if self.is_optimal else Status.INACCURATE,
            lower=lower,
            upper=upper,
            value=upper,
            gap=float(self.gap),
            decision=problem.labelled(self.candidate.decision),
            distribution=self.bracket.distribution,
            solver=self.candidate.solver,
            notes=tuple(problem.caveats(self.bracket.exposure, self.candidate)),
        )


def better(first: Certificate | None, second: Certificate | None) -> Certificate | None:
    """The one that is optimal, or else has the smaller gap."""
    found = [each for each in (second, first) if each is not None]
    return min(found, key=lambda each: (not each.is_optimal, each.gap), default=None)


def size_of(problem: Problem, bracket: Bracket) -> float:
    """The size of the loss, against which a gap is judged."""
    if isinstance(problem, Classification):
        # Huge coefficients must not pass for a large loss.
        return max(bracket.mean_size, _SMALL_CLASSIFIER_LOSS)
    if isinstance(problem, Portfolio):
        return max(bracket.size, _SMALL_SHARE_OF_RETURNS * _typical_return(problem))
    return bracket.size


def _typical_return(problem: Portfolio) -> float:
    """The size of the returns other than 0, among the smaller of them so that wild ones do not count."""
    sizes = np.abs(problem.returns[representatives(problem.adversary.rows)])
    return float(order_statistic(sizes[sizes > 0], 0.1)) if sizes.any() else 0.0


class Judge:
    """Certifies the candidates for one problem, and keeps the best decision and the best lower bound among them."""

    def __init__(self, problem: Problem, outliers: Outliers | None, deadline: Deadline) -> None:
        self.problem = problem
        self.outliers = outliers
        self.deadline = deadline
        self.lower = -math.inf
        self.leader: Certificate | None = None
        self.best: Certificate | None = None

    def add(self, candidate: Candidate, upper: float = math.inf) -> Certificate | None:
        """The best certificate so far, this candidate included. Its decision is known to guarantee `upper`."""
        problem = self.problem
        decision = problem.feasible(candidate.decision)
        if not all(np.abs(part).max(initial=0) <= LARGEST_ENTRY for part in decision.values()):
            return self.best
        plan = None if candidate.plan is None else candidate.plan.repaired(problem.adversary)
        candidate = replace(candidate, decision=decision, plan=plan)
        exposure = Exposure(problem.loss_of(decision), problem.adversary)
        bracket = bracket_of(exposure, candidate, problem.columns, self.deadline)
        if upper < bracket.upper:
            bracket = replace(bracket, upper=upper)
        self.lower = max(self.lower, self._lower_bound(candidate, bracket))
        self._update(candidate, bracket)
        return self.best

    def _lower_bound(self, candidate: Candidate, bracket: Bracket) -> float:
        if not self.problem.axes:
            return bracket.lower
        plan = candidate.plan
        is_checked = bracket.distribution is not None and bracket.distribution.plan is plan
        if plan is None or not (is_checked or plan.lies_in_ball(self.problem.adversary)):
            return -math.inf
        return self.problem.lower_bound(bracket.exposure, plan, candidate.decision, bracket.upper).value

    def _update(self, candidate: Candidate, bracket: Bracket) -> None:
        leader = self.leader
        if leader is not None and leader.worst_case_gap <= TOLERANCE and leader.bracket.upper <= bracket.upper:
            self.leader = self._certificate(leader.candidate, leader.bracket)
        else:
            self.leader = self._certificate(candidate, bracket)
        self.best = better(self.best, self.leader)

    def _certificate(self, candidate: Candidate, bracket: Bracket) -> Certificate:
        size = size_of(self.problem, bracket)
        gap = gap_between(self.lower, bracket.upper, size)
        if self.outliers is not None:
            gap = max(gap, self.outliers.gap_without_them(self.lower, bracket, candidate.decision))
        return Certificate(candidate, bracket, self.lower, gap, gap_between(bracket.lower, bracket.upper, size))
