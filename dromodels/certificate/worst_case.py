"""Bounds the worst case of one decision, by our own arithmetic on the user's data.

Multipliers and plans come from the solver that proposed the decision, or from our own search. Neither is trusted:
each passes through `upper_bound` or `checked_distribution`. The cheapest are tried first, until the bounds meet.
The last resort is an attack by gradient ascent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.reweighting_stages import Prices
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.certificate.bounds import WorstCaseBounds, checked_distribution, upper_bound
from dromodels.deadline import Deadline
from dromodels.interfaces import Candidate
from dromodels.losses.c_transform import CTransform
from dromodels.losses.loss import SampledLoss
from dromodels.losses.max_affine import SampledCoupledMaxima
from dromodels.solvers.structured.attack import attack
from dromodels.solvers.structured.multiplier_search import MultiplierSearch

# An interior-point solver leaves a little mass on every piece. Atoms with less than each of these shares of their
# sample are dropped in turn, so that users see the fewest atoms that do the job.
_NEGLIGIBLE_SHARES = (1e-5, 1e-8, 0.0)


def worst_case_bounds(
    sampled_loss: SampledLoss, candidate: Candidate, columns: Sequence[str] | None, deadline: Deadline
) -> WorstCaseBounds:
    """Bounds on the worst case of the candidate's decision. Its plan must have been repaired."""
    if isinstance(sampled_loss, SampledCoupledMaxima):
        return _of_coupled_maxima(sampled_loss, candidate, columns, deadline)
    bounds = _from_multipliers(sampled_loss, candidate, columns, deadline)
    stage = sampled_loss.ambiguity_set.transport_stage
    if bounds.is_closed or not (isinstance(stage, NormTransport) and sampled_loss.has_gradients()):
        return bounds
    for transform in sampled_loss.c_transforms_above():
        search = MultiplierSearch(sampled_loss, transform, candidate.price, deadline)
        bounds = bounds.with_upper(upper_bound(transform, search.prices))
    plan = sampled_loss.ambiguity_set.repaired(attack(sampled_loss, stage, deadline))
    return bounds.with_distribution(checked_distribution(sampled_loss, plan, columns))


def _of_coupled_maxima(
    sampled_loss: SampledCoupledMaxima, candidate: Candidate, columns: Sequence[str] | None, deadline: Deadline
) -> WorstCaseBounds:
    bounds = WorstCaseBounds(sampled_loss)
    if sampled_loss.has_sides:
        bounds = _from_multipliers(sampled_loss, candidate, columns, deadline)
        if bounds.is_closed or sampled_loss.is_beyond_recourse or deadline.passed:
            return bounds
    # It needs HiGHS, which takes longer to import than other losses take to solve.
    from dromodels.certificate.recourse.maxima import coupled_bounds

    as_recourse = coupled_bounds(sampled_loss, columns, deadline)
    return bounds.with_upper(as_recourse.upper).with_distribution(as_recourse.distribution)


def _from_multipliers(
    sampled_loss: SampledLoss, candidate: Candidate, columns: Sequence[str] | None, deadline: Deadline
) -> WorstCaseBounds:
    ambiguity_set = sampled_loss.ambiguity_set
    bounds = WorstCaseBounds(sampled_loss)

    for transform in _c_transforms(sampled_loss, candidate):
        # A tidy plan is exact, so with the solver's price it may prove the answer without a search. Any price and
        # shift give a true upper bound.
        if candidate.is_tidy and candidate.plan is not None and candidate.price is not None:
            upper = upper_bound(transform, Prices(candidate.price if ambiguity_set.is_priced else 0.0))
            as_given = WorstCaseBounds(sampled_loss, upper, checked_distribution(sampled_loss, candidate.plan, columns))
            if as_given.is_closed:
                return as_given

        search = MultiplierSearch(sampled_loss, transform, candidate.price, deadline)
        plan = ambiguity_set.repaired(search.plan())
        bounds = bounds.with_distribution(checked_distribution(sampled_loss, plan, columns))
        bounds = bounds.with_upper(upper_bound(transform, search.prices))
        if bounds.is_closed:
            return bounds

    if candidate.plan is None:
        return bounds

    # The support binds in a way that the search cannot heed by itself. Take that from the solver's answer.
    if candidate.support_prices and ambiguity_set.support is not None:
        transform = sampled_loss.c_transform_with(candidate.support_prices, candidate.approximation)
        search = MultiplierSearch(sampled_loss, transform, candidate.price, deadline)
        bounds = bounds.with_upper(upper_bound(transform, search.prices))
    for share in _NEGLIGIBLE_SHARES:
        plan = _without_light_atoms(candidate.plan, share, ambiguity_set)
        bounds = bounds.with_distribution(checked_distribution(sampled_loss, plan, columns))
        if bounds.is_closed:
            break
    return bounds


def _c_transforms(sampled_loss: SampledLoss, candidate: Candidate) -> Iterator[CTransform]:
    """Leaving out the support gives an upper bound, which is cheaper, and tight if the support does not bind."""
    if not sampled_loss.is_bounded_above and isinstance(sampled_loss.ambiguity_set.transport_stage, NormTransport):
        return
    if not candidate.heeds_support:
        yield sampled_loss.c_transform()
    exact = sampled_loss.c_transform_within_support()
    if exact is not None:
        yield exact
    elif candidate.heeds_support:
        yield sampled_loss.c_transform()


def _without_light_atoms(plan: TransportPlan, share: float, ambiguity_set: AmbiguitySet) -> TransportPlan:
    """The plan without atoms that have less than this share of their sample, unless they carry mass far away."""
    escapes = ambiguity_set.transport_stage.escaping_atoms(plan)
    kept = plan.take((plan.shares_of_origins() >= share) | escapes)
    return ambiguity_set.repaired(replace(kept, attained=not escapes.any()))
