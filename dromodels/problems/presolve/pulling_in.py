"""Solves a problem whose loss is dominated by outliers, through one in which they are pulled in.

While the fit and the adversary leave a far target on its side of the kink, its height adds only a constant to the
objective. Both problems are convex, so they then have the same optimal decisions. That is checked afterwards, and a
target that was reached is let out again.
"""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.certificate.bounds import WorstCaseBounds, closed_gap, gap_between
from dromodels.certificate.optimality import Certificate, better
from dromodels.certificate.worst_case import worst_case_bounds
from dromodels.deadline import Deadline
from dromodels.interfaces import Candidate, SampledProblem
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.pulled import Pulled
from dromodels.problems.presolve.searcher import Searcher
from dromodels.problems.presolve.targets import Targets
from dromodels.problems.presolve.variants import with_fields
from dromodels.results.solution import TOLERANCE

# Beside a dominant outlier, each round of reweighting gains at least a digit.
_MOST_REWEIGHTINGS = 8


def solve_past_outliers(problem: SampledProblem, targets: Targets | None, searcher: Searcher) -> Certificate | None:
    """The best certificate found. The height of an outlier affects neither its decision nor its gap."""
    outliers = Outliers.of(targets)
    found = None
    if outliers is not None and outliers.dominate:
        found = _solve_pulled_in(outliers, searcher)
    if found is None or not found.is_optimal:
        found = better(found, searcher.solve(problem, outliers))
    return found


def _solve_pulled_in(outliers: Outliers, searcher: Searcher) -> Certificate | None:
    reweights_smoothly = _reweights_smoothly(outliers.targets.problem.ambiguity_set)
    pulled = Pulled.of(outliers)
    while pulled is not None:
        if reweights_smoothly:
            found = _solve_by_reweighting(pulled, searcher)
        else:
            found = searcher.solve(pulled.problem, outliers)
        if found is None:
            return None
        is_reached = pulled.reached(found.candidate)
        if not is_reached.any():
            return _restated(pulled, found, searcher.deadline)
        pulled = None if searcher.deadline.passed else pulled.let_out(is_reached)
    return None


def _reweights_smoothly(ambiguity_set: AmbiguitySet) -> bool:
    """Whether mass goes from one sample to another only by a divergence, and a smooth one."""
    stage = ambiguity_set.reweighting_stage
    return stage.draws_on_budget and stage.is_smooth and not isinstance(ambiguity_set.transport_stage, FiniteTransport)


def _true_worst_case(original: SampledProblem, candidate: Candidate, deadline: Deadline) -> WorstCaseBounds:
    """Bounds on the worst case of the decision, under the outliers' true heights and in the true support."""
    if original.ambiguity_set.shifts_mass:
        # The heights then set the multipliers, so those of the pulled problem are of no use.
        candidate = replace(candidate, price=None, support_prices=())
    sampled_loss = original.loss_of(candidate.decision).on(original.ambiguity_set)
    return worst_case_bounds(sampled_loss, candidate, original.columns, deadline)


def _restated(pulled: Pulled, found: Certificate, deadline: Deadline) -> Certificate | None:
    """The certificate for the original problem.

    The upper bound is proved afresh. The lower one carries over with the saddle point's plan: its moves are allowed
    from the true samples too, and each of its cuts rises by its sample's height.
    """
    plan = found.candidate.plan
    if plan is None or found.bounds.distribution is None or not pulled.has_the_same_room(plan):
        return None
    bounds = _true_worst_case(pulled.original, found.candidate, deadline)
    lower = found.lower + plan.mass @ pulled.heights[plan.destinations]
    gap = max(found.gap, gap_between(lower, bounds.upper, bounds.size))
    worst_case_gap = max(found.worst_case_gap, bounds.gap)
    return Certificate(found.candidate, bounds, lower, gap, worst_case_gap)


def _solve_by_reweighting(pulled: Pulled, searcher: Searcher) -> Certificate | None:
    """Under a smooth divergence the heights set the worst-case masses, and the decision hardly affects them.

    So we alternate between the two. If q is worst for the last losses L and q′ for the new ones L′, then q falls
    short of the new worst case by at most (q′ − q)·(L′ − L), in which the heights cancel.
    """
    masses = pulled.original.ambiguity_set.weights
    spent = 0.0
    losses = None
    for _ in range(_MOST_REWEIGHTINGS):
        at_these_masses = pulled.problem.ambiguity_set.without_reweighting(masses, spent)
        found = searcher.solve(with_fields(pulled.problem, ambiguity_set=at_these_masses))
        if found is None or pulled.reached(found.candidate).any():
            return found
        bounds = _true_worst_case(pulled.original, found.candidate, searcher.deadline)
        worst = bounds.distribution
        if worst is None or bounds.gap > TOLERANCE:
            return None
        sampled_loss = found.bounds.sampled_loss
        gap = np.inf
        if losses is not None:
            shortfall = np.abs(worst.sample_probabilities - masses) @ np.abs(sampled_loss.losses - losses)
            gap = found.gap + shortfall / sampled_loss.size
        if gap <= found.gap + closed_gap() or searcher.deadline.passed:
            break
        masses = worst.sample_probabilities
        spent = worst.transport_cost
        losses = sampled_loss.losses
    assert found is not None
    return replace(found, gap=gap)
