"""A lower bound on a portfolio's optimum, from a plan in the ball. `certificate/minorant.py` has the idea."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import WassersteinBall
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.bounds import closed_gap
from dromodels.certificate.minorant import moments
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.losses.loss import SampledLoss
from dromodels.solvers.structured.allocation_search import least_cost
from dromodels.solvers.structured.allocations import Allocations
from dromodels.solvers.structured.linear_algebra import weighted_gram
from dromodels.solvers.structured.saddle import solve_margins

# The inverse of a covariance keeps about six digits if its least eigenvalue is this share of its largest.
_SINGULAR = 1e-10
# The box around the optima is this many times as wide as it need be, which covers that inverse's rounding.
_SAFETY = 2


def plan_bounds(
    problem: Any, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
) -> Iterator[float]:
    """The quickest first. For the variance, the last has the cuts at the best decision against the plan's points."""
    allocations = problem.allocations()
    if problem.fixed_vector is None and not allocations.has_near_bounds:
        allocations = allocations.within(*box_of_optima(problem, upper))
    least_of_cuts = partial(_least_of_cuts, problem, upper=upper, deadline=deadline)
    floor = allocations.mean_floor
    if floor is not None and floor.norm is not None and floor.norm.order == 2:
        # That norm is smooth, so its tangent is nearly as good, and needs no cone.
        yield least_of_cuts(allocations.linearised(decision["allocation"]), sampled_loss, plan, decision)
    bound = least_of_cuts(allocations, sampled_loss, plan, decision)
    if problem.is_squared and bound < upper - closed_gap() * abs(upper):
        fit = _best_against(problem, plan, decision, deadline)
        refitted = problem.loss_of(fit).on(problem.ambiguity_set)
        bound = max(bound, least_of_cuts(allocations, refitted, refitted.with_tangent_cuts(plan), fit))
    yield bound


def _least_of_cuts(
    problem: Any,
    allocations: Allocations,
    sampled_loss: SampledLoss,
    plan: TransportPlan,
    decision: Decision,
    *,
    upper: float,
    deadline: Deadline,
) -> float:
    """The plan's minorant, at its least over the allocations and over the values of τ that can be optimal."""
    risk = problem.risk_measure
    held = problem.fixed_vector
    gradients = sampled_loss.cut_derivatives(plan, risk.score_derivatives)[:, 0] * plan.mass
    bound = float(plan.mass @ sampled_loss.cut_values(plan))
    if held is None:
        allocation = decision["allocation"]
        gradient = -moments(plan, problem.returns, gradients[:, None])[0]
        bound -= gradient @ allocation + allocations.trading_cost(allocation)
        bound += least_cost(allocations, gradient, deadline)
    if risk.aversion:
        mean_losses = -problem.ambiguity_set.point_weights @ problem.returns
        least = allocations.least_in_box(mean_losses) if held is None else mean_losses @ held
        changes = risk.optimal_range(least, upper) - decision[risk.part]
        bound += ((risk.cost * plan.mass.sum() - gradients.sum()) * changes).min()
    return bound


def has_box_of_optima(problem: Any) -> bool:
    """Whether a variance keeps the positions finite: that of the samples, or that which the ball can add."""
    return problem.is_squared and (_can_shake(problem.ambiguity_set) or has_regular_covariance(problem))


def box_of_optima(problem: Any, upper: float) -> tuple[Array, Array]:
    """A box around every allocation whose worst case is at most `upper`."""
    if _can_shake(problem.ambiguity_set) and not has_regular_covariance(problem):
        return _box_by_shaking(problem, upper)
    return _box_by_covariance(problem, upper)


def has_regular_covariance(problem: Any) -> bool:
    eigenvalues = np.linalg.eigvalsh(_moments(problem)[1])
    return bool(eigenvalues[0] > _SINGULAR * eigenvalues[-1])


def _can_shake(ambiguity_set: AmbiguitySet) -> bool:
    """Whether all samples may go the radius along any direction: half of each forwards, and half backwards."""
    is_free = ambiguity_set.support is None and ambiguity_set.units.all()
    return bool(ambiguity_set.wasserstein_order and is_free)


def _box_by_covariance(problem: Any, upper: float) -> tuple[Array, Array]:
    """The samples' own distribution is in the ball, so an optimal x lies in the ellipsoid κ xᵀΣx − μ·x ≤ upper."""
    means, covariance = _moments(problem)
    inverse = np.linalg.inv(problem.risk_aversion * covariance)
    centre = inverse @ means / 2
    half_widths = _SAFETY * np.sqrt(max(upper + means @ centre / 2, 0) * inverse.diagonal()) + 1
    return centre - half_widths, centre + half_widths


def _box_by_shaking(problem: Any, upper: float) -> tuple[Array, Array]:
    """A shake keeps the mean, and adds (radius · t)² to the variance at t = ‖x‖_*. So κ (radius · t)² − ‖μ‖ t ≤ upper."""
    ambiguity_set = problem.ambiguity_set
    norm = ambiguity_set.transport.norm
    curvature = problem.risk_aversion * ambiguity_set.budget**2
    slope = norm.value(ambiguity_set.point_weights @ problem.returns)
    longest = (slope + np.sqrt(slope**2 + 4 * curvature * max(upper, 0))) / (2 * curvature)
    half_widths = longest / norm.units + 1
    return -half_widths, half_widths


def _moments(problem: Any) -> tuple[Array, Array]:
    weights = problem.ambiguity_set.point_weights
    means = weights @ problem.returns
    return means, weighted_gram((problem.returns - means).T, weights)


def _best_against(problem: Any, plan: TransportPlan, near: Decision, deadline: Deadline) -> Decision:
    """The mean-variance decision if the plan were the truth."""
    points = plan.points(problem.returns)
    allocation = problem.fixed_vector
    if allocation is None:
        certain = AmbiguitySet.around(points, WassersteinBall(0), plan.mass)
        margins = replace(
            problem.margins(),
            features=points,
            targets=np.zeros(len(points)),
            intercept_column=np.ones(len(points)),
            weights=certain.weights,
            norm=None,
            allocations=problem.allocations().linearised(near["allocation"]),
        )
        allocation = solve_margins(margins.take(certain.active), certain, deadline).theta[:-1]
    return {"allocation": allocation, problem.risk_measure.part: -plan.mass @ points @ allocation}
