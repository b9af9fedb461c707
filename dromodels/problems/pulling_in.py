"""Solves a problem whose loss is dominated by outliers, through one in which they are pulled in.

While the fit and the adversary leave a far target on its side of the kink, its height adds only a constant to the
objective. Both problems are convex, so they then have the same optimal decisions. That is checked afterwards, and a
target that was reached is let out again.
"""

from dataclasses import replace

import numpy as np

from dromodels.certify.bounds import Bracket, checked_distribution, gap_between
from dromodels.certify.exposure import Exposure, shifts_mass
from dromodels.certify.solution import TOLERANCE
from dromodels.convex.penalties import HardPenalty
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.problems.base import Problem
from dromodels.problems.certificate import Certificate, better
from dromodels.problems.certifying import bracket_of
from dromodels.problems.outliers import Outliers
from dromodels.problems.pulled import Pulled
from dromodels.problems.routes import Routes
from dromodels.problems.variants import with_adversary
from dromodels.structured.barrier import is_smooth

# Beside a dominant outlier, each round of reweighting gains at least a digit.
_MOST_REWEIGHTINGS = 8


def solve_past_outliers(problem: Problem, routes: Routes) -> Certificate | None:
    """The best certificate found. The height of an outlier affects neither its decision nor its gap."""
    outliers = Outliers.of(problem)
    found = None
    if outliers is not None and outliers.dominate:
        found = _solve_pulled_in(outliers, routes)
    if found is None or not found.is_optimal:
        found = better(found, routes.solve(problem, outliers))
    return found


def _solve_pulled_in(outliers: Outliers, routes: Routes) -> Certificate | None:
    adversary = outliers.targets.problem.adversary
    has_soft_reweighting = adversary.divergence is not None and is_smooth(adversary.divergence)
    pulled = Pulled.of(outliers)
    while pulled is not None:
        if has_soft_reweighting and adversary.arcs is None:
            found = _solve_by_reweighting(pulled, routes)
        else:
            found = routes.solve(pulled.problem, outliers)
        if found is None:
            return None
        is_reached = pulled.reached(found.candidate)
        if not is_reached.any():
            return _restated(pulled, found, routes.deadline)
        pulled = None if routes.deadline.passed else pulled.let_out(is_reached)
    return None


def _worst_case(original: Problem, found: Certificate, deadline: Deadline) -> Bracket:
    """Bounds on the worst case of the decision, under the outliers' true heights."""
    exposure = Exposure(original.loss_of(found.candidate.decision), original.adversary)
    candidate = replace(found.candidate, price=None, support_prices=())
    return bracket_of(exposure, candidate, original.columns, deadline)


def _restated(pulled: Pulled, found: Certificate, deadline: Deadline) -> Certificate | None:
    """The certificate for the original problem. Its bounds must agree on the true heights too."""
    original = pulled.original
    plan = found.candidate.plan
    if plan is None or found.bracket.distribution is None:
        return None
    lower = found.lower + plan.mass @ pulled.heights[plan.sites]
    if shifts_mass(original.adversary):
        bracket = _worst_case(original, found, deadline)
    else:
        exposure = Exposure(original.loss_of(found.candidate.decision), original.adversary)
        worst = found.bracket.distribution.plan.repaired(original.adversary)
        upper = found.bracket.upper + original.adversary.weights @ pulled.heights
        bracket = Bracket(exposure, upper, checked_distribution(exposure, worst, original.columns))
    gap = max(found.gap, gap_between(lower, bracket.upper, bracket.size))
    worst_case_gap = max(found.worst_case_gap, bracket.gap)
    return Certificate(found.candidate, bracket, lower, gap, worst_case_gap)


def _solve_by_reweighting(pulled: Pulled, routes: Routes) -> Certificate | None:
    """Under a smooth divergence the heights set the worst-case masses, and the decision hardly affects them.

    So we alternate between the two. If q is worst for the last losses L and q′ for the new ones L′, then q falls
    short of the new worst case by at most (q′ − q)·(L′ − L), in which the heights cancel.
    """
    masses = pulled.original.adversary.weights
    spent = 0.0
    losses = None
    for _ in range(_MOST_REWEIGHTINGS):
        found = routes.solve(_with_fixed_masses(pulled.problem, masses, spent))
        if found is None or pulled.reached(found.candidate).any():
            return found
        bracket = _worst_case(pulled.original, found, routes.deadline)
        worst = bracket.distribution
        if worst is None or bracket.gap > TOLERANCE:
            return None
        exposure = found.bracket.exposure
        gap = np.inf
        if losses is not None:
            shortfall = np.abs(worst.sample_probabilities - masses) @ np.abs(exposure.losses - losses)
            gap = found.gap + shortfall / exposure.size
        if gap <= found.gap + TOLERANCE / 10 or routes.deadline.passed:
            break
        masses = worst.sample_probabilities
        spent = worst.transport_cost
        losses = exposure.losses
    assert found is not None
    return replace(found, gap=gap)


def _with_fixed_masses(problem: Problem, masses: Array, budget: float) -> Problem:
    """The problem in which the samples have these masses, and only transport draws on this budget."""
    adversary = problem.adversary
    transport = adversary.transport
    if transport is not None and budget == 0:
        transport = replace(transport, penalty=HardPenalty()) if transport.delta else None
    return with_adversary(
        problem,
        ball=adversary.ball.with_radius(budget),
        weights=masses,
        divergence=None,
        transport=transport,
        support=None if transport is None else adversary.support,
    )
