"""What is proved about a decision, and whether that makes it optimal."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.bounds import WorstCaseBounds
from dromodels.certificate.worst_case import worst_case_bounds
from dromodels.deadline import Deadline
from dromodels.inputs import LARGEST_ENTRY
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.losses.sampling import order_statistic, representatives
from dromodels.problems.base import Candidate, Problem
from dromodels.problems.classification import Classification
from dromodels.problems.linear import LinearModel
from dromodels.problems.portfolio import Portfolio
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.targets import targets_of
from dromodels.results.solution import TOLERANCE, Solution, Status

# A classifier's loss has no units, and is about 1 without any fit. Below this, its gap is judged absolutely.
_SMALL_CLASSIFIER_LOSS = 1e-4
# An exact fit, or an allocation to cash, has no loss. Its gap is judged against this share of the data's variation.
_SMALL_SHARE = 1e-2
# General solvers reach an optimum of 0 to this many times the rounding of its terms.
_NEAR_ZERO = 100
# Beyond this, a gap says little about which of two decisions is better.
_WIDE_GAP = 1e-2


@dataclass(frozen=True, eq=False)
class Certificate:
    """`bounds` holds the worst case of the candidate's decision, and `lower` bounds the optimum.

    `gap` is that between `lower` and the bracket's upper end, and `worst_case_gap` that of the bracket itself.
    """

    candidate: Candidate
    bounds: WorstCaseBounds
    lower: float
    gap: float
    worst_case_gap: float

    @property
    def is_optimal(self) -> bool:
        return self.gap <= TOLERANCE and self.worst_case_gap <= TOLERANCE

    def solution(self, problem: Problem) -> Solution:
        upper = math.inf if math.isnan(self.bounds.upper) else float(self.bounds.upper)
        # Bounds cross by rounding. If they cross by more, the one that no decision attains is wrong.
        lower = min(float(self.lower), upper) if self.gap < math.inf else -math.inf
        return Solution(
            Status.OPTIMAL if self.is_optimal else Status.INACCURATE,
            lower=lower,
            upper=upper,
            value=upper,
            gap=float(self.gap),
            decision=problem.labelled(self.candidate.decision),
            distribution=self.bounds.distribution,
            solver=self.candidate.solver,
            notes=tuple(problem.caveats(self.bounds.sampled_loss, self.candidate)),
        )


def better(first: Certificate | None, second: Certificate | None) -> Certificate | None:
    """The one that is optimal, or else has the smaller gap, or if both gaps are wide guarantees more."""
    found = [each for each in (second, first) if each is not None]
    return min(found, key=_rank, default=None)


def _rank(found: Certificate) -> tuple[bool, float, float]:
    return not found.is_optimal, min(found.gap, _WIDE_GAP), found.bounds.upper


def _size_of(problem: Problem, bounds: WorstCaseBounds) -> float:
    """The size of the loss, against which a gap is judged."""
    if isinstance(problem, Classification):
        # Huge coefficients must not pass for a large loss.
        return max(bounds.mean_size, _SMALL_CLASSIFIER_LOSS)
    if isinstance(problem, Portfolio):
        return max(bounds.size, _SMALL_SHARE * _typical_return(problem))
    near_zero = _NEAR_ZERO * bounds.sampled_loss.resolution
    targets = targets_of(problem) if bounds.size < near_zero else None
    if targets is None:
        return bounds.size
    return max(bounds.size, min(near_zero, float(_SMALL_SHARE * np.abs(targets.slopes).max(axis=0) @ targets.spreads)))


def _typical_return(problem: Portfolio) -> float:
    """The size of the returns other than 0, among the smaller of them so that wild ones do not count."""
    sizes = np.abs(problem.returns[representatives(problem.ambiguity_set.rows)])
    return float(order_statistic(sizes[sizes > 0], 0.1)) if sizes.any() else 0.0


def _is_in_ball(plan: TransportPlan, bounds: WorstCaseBounds) -> bool:
    is_checked = bounds.distribution is not None and bounds.distribution.plan is plan
    return is_checked or plan.lies_in_ball(bounds.sampled_loss.ambiguity_set)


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
        plan = None if candidate.plan is None else candidate.plan.repaired(problem.ambiguity_set)
        candidate = replace(candidate, decision=decision, plan=plan)
        sampled_loss = SampledLoss(problem.loss_of(decision), problem.ambiguity_set)
        bounds = worst_case_bounds(sampled_loss, candidate, problem.columns, self.deadline)
        if upper < bounds.upper:
            bounds = replace(bounds, upper=upper)
        self._prove_optimal(candidate, bounds)
        return self.best

    def _prove_optimal(self, candidate: Candidate, bounds: WorstCaseBounds) -> None:
        """Raise the lower bound with the candidate's plan, and update the certificates."""
        problem = self.problem
        plan = candidate.plan
        if not problem.axes:
            self._update(candidate, bounds, bounds.lower)
        elif plan is None or not _is_in_ball(plan, bounds):
            self._update(candidate, bounds, -math.inf)
        else:
            known = bounds.sampled_loss, plan, candidate.decision, bounds.upper
            self._update(candidate, bounds, problem.lower_bound(*known).value)
            if isinstance(problem, LinearModel) and self._needs_lower_bound():
                for lower in problem.careful_bounds(*known, self.deadline):
                    self._update(candidate, bounds, lower)
                    if not self._needs_lower_bound():
                        break

    def _needs_lower_bound(self) -> bool:
        """A better lower bound helps only once the decision's own worst case is known."""
        return self.leader is not None and self.leader.worst_case_gap <= TOLERANCE < self.leader.gap

    def _update(self, candidate: Candidate, bounds: WorstCaseBounds, lower: float) -> None:
        """Keep the decision that guarantees most, under the best lower bound."""
        self.lower = max(self.lower, lower)
        leader = self.leader
        if leader is not None and leader.worst_case_gap <= TOLERANCE and leader.bounds.upper <= bounds.upper:
            self.leader = self._certificate(leader.candidate, leader.bounds)
        else:
            self.leader = self._certificate(candidate, bounds)
        self.best = better(self.best, self.leader)

    def _certificate(self, candidate: Candidate, bounds: WorstCaseBounds) -> Certificate:
        size = partial(_size_of, self.problem, bounds)
        gap = bounds.gap_from(self.lower, size)
        if self.outliers is not None:
            gap = max(gap, self.outliers.gap_without_them(self.lower, bounds, candidate.decision))
        return Certificate(candidate, bounds, self.lower, gap, bounds.gap_from(bounds.lower, size))
