"""Turns a solver's candidate into bounds, by our own arithmetic on the user's data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.bounds import CLOSED, Prices, WorstCaseBounds, checked_distribution, upper_bound
from dromodels.deadline import Deadline
from dromodels.interfaces import Candidate
from dromodels.losses.box_transform import WithinBox, splits_within_box
from dromodels.losses.c_transform import CTransform, c_transform_of
from dromodels.losses.limits import MOST_CELLS
from dromodels.losses.logistic import chords
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.results.distribution import Distribution
from dromodels.solvers.structured.multiplier_search import MultiplierSearch


def _is_closed(bounds: WorstCaseBounds) -> bool:
    return bounds.gap <= CLOSED


def _better(first: Distribution | None, second: Distribution | None) -> Distribution | None:
    return first if second is None or (first and first.expected_loss >= second.expected_loss) else second


def _transforms(sampled_loss: SampledLoss, candidate: Candidate) -> Iterator[CTransform]:
    """Leaving out the support gives an upper bound, which is cheaper, and tight if the support does not bind."""
    is_exact = splits_within_box(sampled_loss.ambiguity_set) and not sampled_loss.loss[0].smooth
    cells = len(sampled_loss.ambiguity_set.rows) * sum(
        len(term.offered) * len(term.columns) for term in sampled_loss.loss
    )
    is_exact = is_exact and cells <= MOST_CELLS
    if not (is_exact and candidate.heeds_support):
        yield c_transform_of(sampled_loss)
    if is_exact:
        yield WithinBox(sampled_loss)


def worst_case_bounds(
    sampled_loss: SampledLoss, candidate: Candidate, columns: Sequence[str] | None, deadline: Deadline
) -> WorstCaseBounds:
    """Bounds on the worst case of the candidate's decision. Its plan must have been repaired."""
    ambiguity_set, plan, bounds = (
        sampled_loss.ambiguity_set,
        candidate.plan,
        WorstCaseBounds(sampled_loss, np.inf, None),
    )
    for transform in _transforms(sampled_loss, candidate):
        if plan is not None and candidate.is_tidy and candidate.price is not None:
            upper = upper_bound(transform, Prices(candidate.price if ambiguity_set.is_priced else 0.0))
            if _is_closed(
                tidy := WorstCaseBounds(sampled_loss, upper, checked_distribution(sampled_loss, plan, columns))
            ):
                return tidy
        search = MultiplierSearch(transform, candidate.price, deadline)
        found = checked_distribution(sampled_loss, search.plan().repaired(ambiguity_set), columns)
        upper = min(bounds.upper, upper_bound(transform, search.prices))
        if _is_closed(bounds := WorstCaseBounds(sampled_loss, upper, _better(bounds.distribution, found))):
            return bounds
    if plan is None:
        return bounds
    if candidate.support_prices and ambiguity_set.support is not None:
        above = sampled_loss
        if candidate.knots is not None:
            above = SampledLoss((chords(sampled_loss.loss[0], candidate.knots),), ambiguity_set)
        transform = c_transform_of(above, candidate.support_prices)
        upper = upper_bound(transform, MultiplierSearch(transform, candidate.price, deadline).prices)
        bounds = replace(bounds, upper=min(bounds.upper, upper))
    # An interior-point solver leaves dust on every piece. Show the fewest atoms that do the job.
    for share in (1e-5, 1e-8, 0.0):
        found = checked_distribution(sampled_loss, _tidied(plan, sampled_loss, share), columns)
        bounds = replace(bounds, distribution=_better(bounds.distribution, found))
        if _is_closed(bounds):
            break
    return bounds


def _tidied(plan: TransportPlan, sampled_loss: SampledLoss, share: float) -> TransportPlan:
    """The plan without its lightest atoms, unless they are what carries mass far away."""
    ambiguity_set = sampled_loss.ambiguity_set
    shares = plan.mass / plan.reweighted(ambiguity_set)[plan.origins]
    is_ray = np.zeros(len(shares), bool)
    if plan.moves is not None and ambiguity_set.transport is not None and ambiguity_set.transport.penalty.linear_rate:
        travel = plan.mass * plan.moves.distances(ambiguity_set.transport)
        is_ray = (shares < 1e-6) & (travel > 1e-5 * travel.sum()) & (travel > 1e5 * plan.mass * travel.sum())
    return replace(plan, attained=not is_ray.any()).take((shares >= share) | is_ray).repaired(ambiguity_set)
