"""The least mean return of an allocation over the ball, on which `min_return` is a floor."""

import math
from collections.abc import Iterator

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.interfaces import Request
from dromodels.problems.fixed import Fixed
from dromodels.problems.portfolio.mandate import Mandate
from dromodels.problems.portfolio.risks import mean_loss
from dromodels.results.solution import TOLERANCE
from dromodels.routes.driver import solve_problem
from dromodels.solvers.structured.allocations import MeanFloor

# Returns that do not vary, as those of cash, are compared to within this share of their size.
_ROUNDING = 1e-12


def has_formula(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the worst case moves every sample alike: by the radius of a Wasserstein ball, or not at all."""
    if ambiguity_set.wasserstein_order is None:
        return ambiguity_set.transport is None and not ambiguity_set.shifts_mass
    if ambiguity_set.support is None:
        return True
    samples = ambiguity_set.samples[ambiguity_set.active]
    normals, bounds, columns = ambiguity_set.facets_for(np.arange(samples.shape[1]))
    return bool((bounds - samples[:, columns] @ normals.T >= ambiguity_set.budget).all())


def mean_floor(ambiguity_set: AmbiguitySet, min_return: float) -> MeanFloor:
    """The floor itself where it `has_formula`. Elsewhere a floor on the samples' own mean, which asks for less."""
    means = ambiguity_set.point_weights @ ambiguity_set.samples
    if ambiguity_set.transport is None or not has_formula(ambiguity_set):
        return MeanFloor(means, min_return)
    return MeanFloor(means, min_return, ambiguity_set.budget, ambiguity_set.transport.norm)


def worst_mean_return(ambiguity_set: AmbiguitySet, allocation: Array) -> float:
    """No distribution in the ball has a lower mean return."""
    if has_formula(ambiguity_set):
        return mean_floor(ambiguity_set, 0.0).slack(allocation)
    upper = solve_problem(Fixed(mean_loss(allocation), ambiguity_set), Request()).upper
    return -math.inf if math.isnan(upper) else -upper


def breach_of_floor(ambiguity_set: AmbiguitySet, allocation: Array, min_return: float) -> str | None:
    """In words, if the allocation falls short by more than a tolerance of how much its return varies."""
    worst = worst_mean_return(ambiguity_set, allocation)
    variation = ambiguity_set.point_weights @ np.abs(ambiguity_set.samples @ allocation - min_return)
    if worst >= min_return - TOLERANCE * variation - _ROUNDING * abs(min_return):
        return None
    return f"its worst-case mean return is {worst:.7g}, below min_return = {min_return:g}"


def figures_of(mandate: Mandate, ambiguity_set: AmbiguitySet, allocation: Array) -> Iterator[tuple[str, float]]:
    """Where the allocation stands on each quantity that is limited or charged."""
    if mandate.previous is not None:
        yield "turnover", mandate.allocations().turnover(allocation)
    if mandate.costs.any():
        yield "trading cost", mandate.trading_cost(allocation)
    if mandate.min_return is not None:
        yield "worst mean return", worst_mean_return(ambiguity_set, allocation)
    if mandate.max_assets is not None:
        yield "assets held", int(np.count_nonzero(allocation))
    for label, value in zip(mandate.row_labels, mandate.rows.matrix @ allocation, strict=True):
        yield f"limits[{label}]", value
