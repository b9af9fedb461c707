"""The worst case of a fixed sum of maxima that does not split."""

from collections.abc import Sequence

from dromodels.certificate.bounds import WorstCaseBounds, checked_distribution
from dromodels.certificate.recourse.worst_case import RecourseBounds
from dromodels.deadline import Deadline
from dromodels.losses.max_affine import SampledCoupledMaxima
from dromodels.solvers.recourse.maxima import as_recourse


def coupled_bounds(sampled: SampledCoupledMaxima, columns: Sequence[str] | None, deadline: Deadline) -> WorstCaseBounds:
    ambiguity_set = sampled.ambiguity_set
    found = RecourseBounds.of(
        as_recourse(sampled.loss.terms, ambiguity_set).on(ambiguity_set), None, deadline.with_grace()
    )
    if found is None:
        return WorstCaseBounds(sampled)
    worst = found.solution(columns).distribution
    return WorstCaseBounds(sampled, found.upper, worst and checked_distribution(sampled, worst.plan, columns))
