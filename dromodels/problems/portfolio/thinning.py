"""A quick allocation within `max_assets`: solve without the count, drop the smallest positions, and solve again.

Branch and bound can take long to find any allocation. This one is there to be returned if time runs out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.certificate.optimality import Certificate
from dromodels.inputs import Array
from dromodels.interfaces import Candidate
from dromodels.problems.portfolio.mandate import Mandate
from dromodels.problems.presolve.variants import with_fields


def thinned(problem: Any, solve: Callable[[Any], Certificate | None]) -> Candidate | None:
    """Its bound is that of the problem without the count. None if the other limits need an asset that was dropped."""
    max_assets = problem.mandate.max_assets
    mandate = replace(problem.mandate, max_assets=None)
    relaxed = found = solve(with_fields(problem, mandate=mandate))
    while relaxed is not None and found is not None:
        allocation = found.candidate.decision["allocation"]
        excess = np.count_nonzero(allocation) - max_assets
        if excess <= 0:
            return Candidate(found.candidate.decision, found.candidate.solver, bound=relaxed.lower)
        # Half of the excess at a time lets the rest adapt, in few solves.
        dropped = _least_needed(mandate, allocation)[: (excess + 1) // 2]
        if not len(dropped):
            return None
        is_kept = allocation != 0
        is_kept[dropped] = False
        mandate = replace(mandate, lower=np.where(is_kept, mandate.lower, 0), upper=np.where(is_kept, mandate.upper, 0))
        found = solve(with_fields(problem, mandate=mandate))
    return None


def _least_needed(mandate: Mandate, allocation: Array) -> Array:
    """The held assets that may be sold, smallest first. Under a limit on turnover, what was held before counts too."""
    sizes = np.abs(allocation)
    if mandate.max_turnover is not None:
        sizes = sizes + np.abs(mandate.allocations().previous)
    may_go = np.flatnonzero((allocation != 0) & (mandate.lower <= 0) & (mandate.upper >= 0))
    return may_go[np.argsort(sizes[may_go], kind="stable")]
