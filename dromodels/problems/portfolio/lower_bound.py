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
from dromodels.solvers.structured.saddle import saddles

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
    needs_refit = problem.is_squared and bound < upper - closed_gap() * abs(upper) and has_tight_box(problem)
    if needs_refit and (fit := _best_against(problem, plan, decision, deadline)):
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
    return problem.is_squared and _is_regular(_shaken_covariance(problem))


def has_tight_box(problem: Any) -> bool:
    """Whether a rough plan can give the bound too. A box that rests on the ball alone is too wide for that."""
    is_bounded = problem.fixed_vector is not None or problem.allocations().has_near_bounds
    return is_bounded or _is_regular(_covariance(problem))


def box_of_optima(problem: Any, upper: float) -> tuple[Array, Array]:
    """An optimal x lies in the ellipsoid κ xᵀΣx − μ·x ≤ upper, for any Σ that the ball can reach at the mean μ."""
    means = problem.ambiguity_set.point_weights @ problem.returns
    inverse = np.linalg.inv(problem.risk_aversion * _shaken_covariance(problem))
    centre = inverse @ means / 2
    half_widths = _SAFETY * np.sqrt(max(upper + means @ centre / 2, 0) * inverse.diagonal()) + 1
    return centre - half_widths, centre + half_widths


def _is_regular(covariance: Array) -> bool:
    eigenvalues = np.linalg.eigvalsh(covariance)
    return bool(eigenvalues[0] > _SINGULAR * eigenvalues[-1])


def _covariance(problem: Any) -> Array:
    weights = problem.ambiguity_set.point_weights
    return weighted_gram((problem.returns - weights @ problem.returns).T, weights)


def _shaken_covariance(problem: Any) -> Array:
    """Each sample may split, and go the radius both ways. That adds (radius · ‖x‖_*)² to the variance."""
    ambiguity_set = problem.ambiguity_set
    if ambiguity_set.wasserstein_order is None or ambiguity_set.support is not None:
        return _covariance(problem)
    norm = ambiguity_set.transport.norm
    # The square of that norm is at least this share of the 2-norm's.
    share = len(norm.units) ** min(2 / norm.dual_order - 1, 0)
    return _covariance(problem) + np.diag(share * (ambiguity_set.budget * norm.units) ** 2)


def _best_against(problem: Any, plan: TransportPlan, near: Decision, deadline: Deadline) -> Decision | None:
    """The mean-variance decision if the plan were the truth, unless the solvers fail."""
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
        saddle = next(saddles(margins.take(certain.active), certain, deadline), None)
        if saddle is None:
            return None
        allocation = saddle.theta[:-1]
    return {"allocation": allocation, problem.risk_measure.part: -plan.mass @ points @ allocation}
