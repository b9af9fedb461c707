"""Drops a capacity, a bound on the coefficients or facets of the support that lie far beyond the data.

Such a limit would set a solver's scale. An answer without it is also the answer with it, if it meets the limit.
"""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box, Polyhedron, Support
from dromodels.certificate.optimality import Certificate
from dromodels.inputs import Array
from dromodels.interfaces import SampledProblem
from dromodels.losses.sampling import representatives
from dromodels.problems.presolve.variants import with_ambiguity_set

# Solvers cope with a limit this many times the extent of the data, and such a limit hardly ever binds.
LOOSE = 1e4
# Making a feasible decision feasible again changes it by this much.
_ROUNDING = 1e-12


def without_loose_limits(problem: SampledProblem) -> SampledProblem | None:
    """The problem without its loose limits, or None if it has none."""
    relaxed = problem.without_loose_constraints()
    support = _near_part_of_support(problem.ambiguity_set)
    if support is not problem.ambiguity_set.support:
        relaxed = with_ambiguity_set(relaxed, support=support)
    return None if relaxed is problem else relaxed


def meets_limits(problem: SampledProblem, found: Certificate) -> bool:
    """Whether the decision, the saddle point's plan and the worst case all meet the problem's limits."""
    decision = found.candidate.decision
    feasible = problem.feasible(decision)
    if not all(np.allclose(feasible[name], part, rtol=_ROUNDING, atol=0) for name, part in decision.items()):
        return False
    distribution = found.bounds.distribution
    plans = [found.candidate.plan, None if distribution is None else distribution.plan]
    return all(problem.ambiguity_set.contains(plan) for plan in plans if plan is not None)


def with_all_facets(problem: SampledProblem, found: Certificate) -> Certificate:
    """The certificate with multipliers of 0 for the facets that were dropped."""
    if not found.candidate.support_prices:
        return found
    sampled_loss = found.bounds.sampled_loss
    all_prices: list[Array | None] = []
    for term, prices in zip(sampled_loss.loss.epigraph().terms, found.candidate.support_prices, strict=True):
        if prices is None:
            all_prices.append(None)
            continue
        facets = _facets(problem.ambiguity_set, term.columns)
        widened = np.zeros((*prices.shape[:-1], len(facets)))
        for kept, facet in enumerate(_facets(sampled_loss.ambiguity_set, term.columns)):
            widened[..., facets.index(facet)] += prices[..., kept]
        all_prices.append(widened)
    return replace(found, candidate=replace(found.candidate, support_prices=all_prices))


def _facets(ambiguity_set: AmbiguitySet, columns: Array) -> list[list[float]]:
    normals, bounds, _ = ambiguity_set.facets_for(columns)
    return np.column_stack([normals, bounds]).tolist()


def some_samples(ambiguity_set: AmbiguitySet) -> Array:
    return ambiguity_set.samples[representatives(ambiguity_set.observed_rows)]


def _near_part_of_support(ambiguity_set: AmbiguitySet) -> Support | None:
    """The support without its far facets; the same object if it has none."""
    support = ambiguity_set.support
    if support is None:
        return None
    samples = some_samples(ambiguity_set)
    lowest = samples.min(axis=0)
    highest = samples.max(axis=0)
    reach = LOOSE * (highest - lowest + ambiguity_set.common_distance * ambiguity_set.units)
    if isinstance(support, Polyhedron):
        is_near = support.bound - support.matrix @ lowest <= np.abs(support.matrix) @ reach
        if is_near.all():
            return support
        return Polyhedron(support.matrix[is_near], support.bound[is_near]) if is_near.any() else None
    assert isinstance(support, Box)
    lower = np.where(lowest - support.lower <= reach, support.lower, -np.inf)
    upper = np.where(support.upper - highest <= reach, support.upper, np.inf)
    if (lower == support.lower).all() and (upper == support.upper).all():
        return support
    return None if np.isinf([lower, upper]).all() else Box(lower, upper)
