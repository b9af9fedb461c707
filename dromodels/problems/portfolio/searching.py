"""The order in which methods are tried on a portfolio with limits."""

from functools import partial
from typing import Any

import numpy as np

from dromodels.certificate.optimality import Certificate, NoOptimum, better
from dromodels.inputs import Array
from dromodels.interfaces import Search
from dromodels.problems.portfolio.lower_bound import has_box_of_optima
from dromodels.problems.portfolio.thinning import thinned
from dromodels.problems.presolve.variants import with_fields
from dromodels.problems.presolved import PresolvedProblem
from dromodels.routes.margins import MarginRoute
from dromodels.solvers.structured.allocation_search import centre_of
from dromodels.solvers.structured.allocations import Allocations

# Where positions have no near bounds, the solvers start with none larger than this.
_LARGEST_FIRST_SHARE = 3.0
# What a sum of shares can be off by.
_ROUNDING = 1e-12
# The Newton methods factor a dense matrix in the shares and trades. Beyond this many, a sparse master is quicker.
_MOST_DENSE_VARIABLES = 320


def search_within_limits(problem: Any, driver: Search) -> Certificate | NoOptimum | None:
    """The routes of a ready problem go first. What they leave open is solved as a model."""
    only = _only_allocation(problem)
    if only is not None:
        return with_fields(problem, fixed_vector=only).find_certificate(driver)
    found = _by_ready_routes(problem, driver)
    if found is not None and (found.is_optimal or driver.request.deadline.passed or _is_as_good_as_it_gets(found)):
        return found
    # Pyomo takes longer to import than the structured routes take to finish.
    from dromodels.problems.portfolio.as_model import certified, solve_as_model

    shift = problem.centring()
    centred = problem if shift is None else shift.problem
    if problem.mandate.counts_assets and (quick := thinned(centred, partial(_by_ready_routes, driver=driver))):
        first = certified(centred, quick, driver)
        found = better(found, first if shift is None else shift.restated(first))
        if found is not None and found.is_optimal:
            return found
    answer = solve_as_model(centred, driver, is_feasible=found is not None)
    if isinstance(answer, NoOptimum):
        return found or answer
    return better(found, answer if shift is None else shift.restated(answer))


def _only_allocation(problem: Any) -> Array | None:
    """Where bounds sum to 1, or no turnover is allowed. A solver's verdict would then rest on rounding."""
    lower, upper = problem.mandate.allocations().enclosing_box
    if not (np.abs(upper - lower) <= _ROUNDING).all():
        return None
    allocation = problem.mandate.tidied(lower)
    return allocation if problem.admits({"allocation": allocation}) else None


def _by_ready_routes(problem: Any, driver: Search) -> Certificate | None:
    """They need bounds on the optimal allocation. Those that can start outside the limits go first."""
    allocations = problem.allocations()
    if not (allocations.has_near_bounds or has_box_of_optima(problem)):
        return None
    found = None
    if MarginRoute().takes(problem, driver.request):
        found = PresolvedProblem.find_certificate(problem, driver)
        # Only the variance has other methods among the ready routes.
        if not problem.is_squared or (found is not None and found.is_optimal):
            return found
    return better(found, _from_centre(problem, allocations, driver))


def _from_centre(problem: Any, allocations: Allocations, driver: Search) -> Certificate | None:
    if _is_quicker_as_model(problem, allocations):
        return None
    if not allocations.has_near_bounds:
        allocations = allocations.within(-_LARGEST_FIRST_SHARE, _LARGEST_FIRST_SHARE)
    started = with_fields(problem, centre=allocations.middle_of_box())
    if not (started.is_bounded_by_plans or MarginRoute().takes(started, driver.request)):
        return None
    centre = centre_of(allocations, driver.request.deadline)
    return None if centre is None else PresolvedProblem.find_certificate(with_fields(problem, centre=centre), driver)


def _is_quicker_as_model(problem: Any, allocations: Allocations) -> bool:
    is_wide = len(allocations.lower) + len(allocations.traded) > _MOST_DENSE_VARIABLES
    return is_wide and not (problem.is_squared or problem.ambiguity_set.shifts_mass)


def _is_as_good_as_it_gets(found: Certificate) -> bool:
    """Whether no method knows the worst case of this loss exactly, and one that heeds the support has had its turn."""
    return found.candidate.heeds_support and found.bounds.sampled_loss.why_inexact() is not None
