"""Portfolios with returns far beyond all the others.

Such a return decides whether its asset is held, but its height must not blur the other shares or the threshold.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.supports import Box, Support
from dromodels.certificate.bounds import gap_between
from dromodels.certificate.optimality import Certificate, better
from dromodels.controls import current_controls
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.pulling_in import solve_past_outliers
from dromodels.problems.presolve.searcher import Searcher
from dromodels.problems.presolve.targets import FAR
from dromodels.problems.presolve.variants import with_ambiguity_set, with_fields

# Capped returns range over this factor, so that the wildest still outweighs the others.
_RANGE = 100


def solve_portfolio(problem: Any, searcher: Searcher) -> Certificate | None:
    """The best certificate found, for a portfolio whose allocation is free."""
    capped = _with_capped_returns(problem)
    if capped is None:
        return solve_past_outliers(problem, problem.targets(), searcher)
    found = searcher.solve(capped)
    if found is not None:
        found = _judged_uncapped(problem, capped, found, searcher.deadline)
    if found is None or not found.is_optimal:
        found = better(found, solve_past_outliers(problem, problem.targets(), searcher))
    return None if found is None else _with_refined_threshold(problem, found, searcher)


def _judged_uncapped(problem: Any, capped: Any, found: Certificate, deadline: Deadline) -> Certificate | None:
    """What the true returns prove about the answer for the capped ones."""
    judge = with_fields(problem, outliers=Outliers.of(problem.targets())).judge(deadline)
    decision = found.candidate.decision
    allocation = decision["allocation"]
    is_capped = (capped.returns != problem.returns).any(axis=0)
    if not allocation[is_capped].any() and not _shares_a_facet(is_capped, problem.ambiguity_set.support):
        # The loss and the moves that change it are the same with and without the caps.
        return judge.add(found.candidate, found.bounds.upper)
    judge.add(found.candidate)
    # A tiny share in a capped asset shrinks with the height of its returns, so 0 is nearer to the truth.
    rounded = np.where(is_capped & (allocation < 1 / _RANGE), 0.0, allocation)
    return judge.add(replace(found.candidate, decision=decision | {"allocation": rounded}))


def _shares_a_facet(is_capped: Array, support: Support | None) -> bool:
    """Whether a facet ties a capped asset to another, so that the cap changes how far that one can move."""
    if support is None:
        return False
    normals, _ = support.facets(np.flatnonzero(is_capped))
    return bool(normals[:, ~is_capped].any())


def _with_capped_returns(problem: Any) -> Any:
    """Wild returns brought down to a size that still outweighs all other samples. None if there are none."""
    returns = problem.returns
    ambiguity_set = problem.ambiguity_set
    weights = np.full(len(returns), 1 / len(returns)) if ambiguity_set.shifts_mass else ambiguity_set.weights
    cap = FAR * float(problem.targets().spreads[0])
    if weights.max() * max(returns.max(), -returns.min()) <= (1 + _RANGE) * cap:
        return None
    # A return's effect is its size times its weight. The caps keep the order of the wild effects.
    effects = weights[:, None] * np.abs(returns)
    capped_effects = cap * (1 + _RANGE * effects / effects.max())
    capped = np.where(effects > capped_effects, np.sign(returns) * capped_effects / weights[:, None], returns)
    support = ambiguity_set.support
    if isinstance(support, Box):
        support = Box(np.minimum(support.lower, capped.min(axis=0)), np.maximum(support.upper, capped.max(axis=0)))
    elif support is not None and support.excess(capped).any():
        return None
    return with_ambiguity_set(problem, samples=capped, support=support)


def _with_refined_threshold(problem: Any, found: Certificate, searcher: Searcher) -> Certificate | None:
    """If the allocation holds a wild return, the gap says little about the threshold, so that is solved for alone."""
    fixed_problem = with_fields(problem, fixed_vector=found.candidate.decision["allocation"])
    outliers = Outliers.of(fixed_problem.targets())
    if outliers is None or not outliers.dominate or not problem.risk_aversion:
        return found
    gap = outliers.gap_without_them(found.lower, found.bounds, found.candidate.decision)
    if found.is_optimal and gap <= current_controls().gap:
        return found
    refined = solve_past_outliers(fixed_problem, fixed_problem.targets(), searcher)
    if refined is None:
        return Certificate(found.candidate, found.bounds, found.lower, np.inf, found.worst_case_gap)
    bounds = refined.bounds
    gap = max(refined.gap, gap_between(found.lower, bounds.upper, bounds.size))
    return Certificate(refined.candidate, bounds, found.lower, gap, refined.worst_case_gap)
