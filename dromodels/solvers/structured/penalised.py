"""A margin problem with two linear pieces and a norm penalty, stated for Mehrotra's method.

    min  E max(low · m, high · m) + intercept_cost · b + penalty · ‖(β, −1)‖_*

Dividing by high − low leaves one unit hinge for each sample, and the penalty's factor `distance`. Free coefficients
have the norm as a term. With constraints it is an epigraph among them, since they may use its bound.
"""

from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.sampling import weighted_quantile
from dromodels.solvers.structured.linear_algebra import TINY, dot
from dromodels.solvers.structured.margin_constraints import side_constraints, trading_costs, transport_direction
from dromodels.solvers.structured.margins import Margins, Saddle, TwoPieceLink
from dromodels.solvers.structured.mehrotra.constraints import central_constraints, side_duals
from dromodels.solvers.structured.mehrotra.designs import DenseDesign, Design
from dromodels.solvers.structured.mehrotra.hinges import Hinges
from dromodels.solvers.structured.mehrotra.method import MehrotraMethod, Program
from dromodels.solvers.structured.mehrotra.terms import PerProgram
from dromodels.solvers.structured.penalty_rows import (
    design_with_penalty,
    has_kernel,
    penalty_direction,
    penalty_terms,
    ridge_fit,
)
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.simplex import has_vertices, solve_by_simplex

# The duality gap falls by this factor: far enough that the shares show which piece each sample is on.
FULL_REDUCTION = 3e-11
# A start's error is about this share of the mean size of the margins that are in play.
MU_PER_MARGIN = 0.4
# A start that fits exactly still needs a positive μ. This is its least value, relative to a typical margin.
_SMALLEST_INITIAL_MU = 1e-7
# A start was wild if the median margin ends below the first share of its μ. Below the second, most margins are 0.
_WILD_START = 1e-3
_EXACT_FIT = 1e-8


def penalised_preconditioner(margins: Margins, penalty: float) -> Preconditioner:
    return Preconditioner(margins, penalty / margins.slopes.jump, margins.typical_margin(margins.centre()))


def solve_cold(margins: Margins, penalty: PerProgram, deadline: Deadline, reduction: float = FULL_REDUCTION) -> Saddle:
    """Solve from a least-squares fit, until the duality gap has fallen by `reduction`.

    If the coefficients are free, several penalties make a batch.
    """
    if np.ndim(penalty) == 0 and has_vertices(margins) and (found := _cold_simplex(margins, deadline)):
        return found
    if margins.is_free:
        design = design_with_penalty(margins, penalty / margins.slopes.jump)
        return solve_free(design, margins, penalty, deadline, reduction)
    preconditioner = penalised_preconditioner(margins, penalty)
    origin = preconditioner.starting_point()
    mu = _removable_loss(margins, origin, margins.at(origin), preconditioner.distance)
    return _constrained_from(preconditioner, origin, deadline, mu=mu, reduction=reduction)


def solve_by_active_sets(margins: Margins, penalties: Array, deadline: Deadline) -> dict[float, Saddle]:
    """The solutions that `kernel_path` finds, by their penalty."""
    if not has_kernel(margins):
        return {}
    from dromodels.solvers.structured.kernel_path import solve_kernel_path

    return solve_kernel_path(margins, penalties, deadline)


def solve_warm(
    margins: Margins, penalty: PerProgram, deadline: Deadline, start: Array, mu: float, reduction: float
) -> Saddle:
    """Solve from a nearby θ, at which the margins that may yet change sign have about the size `mu`."""
    if not margins.is_free:
        preconditioner = penalised_preconditioner(margins, penalty)
        return _constrained_from(preconditioner, margins.strictly_feasible(start), deadline, mu=mu, reduction=reduction)
    if np.ndim(penalty) == 0 and has_vertices(margins):
        # Among equally good fits, a reduced problem's choice depends on the kept samples under any method.
        found = solve_by_simplex(Preconditioner(margins, 0.0, 1.0), start, mu, deadline, must_be_unique=False)
        if found:
            return found
    distance = penalty / margins.slopes.jump
    design = design_with_penalty(margins, distance)
    margins = _with_weights_for_each(margins, penalty)
    return _free_from(design, margins, _hinges(margins, margins.at(start), mu), start, distance, deadline, reduction)


def solve_free(design: Design, margins: Margins, penalty: PerProgram, deadline: Deadline, reduction: float) -> Saddle:
    """`solve_cold` for free coefficients, on a design that is at hand."""
    distance = penalty / margins.slopes.jump
    margins = _with_weights_for_each(margins, penalty)
    origin = ridge_fit(design, margins, distance)
    if margins.forced_share is not None:
        origin[-1] += weighted_quantile(margins.at(origin), margins.weights, 1 - margins.forced_share)
    values = margins.at(origin)
    hinges = _hinges(margins, values, _removable_loss(margins, origin, values, distance))
    return _free_from(design, margins, hinges, origin, distance, deadline, reduction)


def balanced(saddle: Saddle, margins: Margins, penalty: float) -> Saddle:
    """The saddle point with the shares and the direction that leave θ no gradient at all, if there is room for that."""
    if margins.norm is None or not (margins.is_free and margins.can_move[-1]):
        return saddle
    low, high = margins.slopes
    shares = saddle.shares
    if margins.intercept_column is not None:
        # Only the samples on the kink can change their shares at no cost.
        changes = shares * (1 - shares) * margins.intercept_column
        weights = margins.weights * margins.intercept_column
        shares = shares - changes * (weights @ (shares + low / (high - low))) / (weights @ changes + TINY)
        shares = shares.clip(0, 1)
    gradient = margins.weighted_sum(margins.weights * (low + (high - low) * shares))
    direction = np.append(-gradient[: margins.n_features] / penalty, 0.0) * margins.can_move
    length = float(margins.norm.value(direction))
    if not length < 1:
        return saddle
    # The target's move takes up the rest of the length.
    direction[-1] = margins.units[-1] * (1 - length**margins.norm.order) ** (1 / margins.norm.order)
    return saddle._replace(shares=shares, direction=direction)


def _cold_simplex(margins: Margins, deadline: Deadline) -> Saddle | None:
    """Equally good fits are left to the interior-point method, whose choice treats a weight as repeats of its row."""
    preconditioner = Preconditioner(margins, 0.0, 1.0)
    start = preconditioner.starting_point()
    mu = MU_PER_MARGIN * margins.typical_margin(start)
    return solve_by_simplex(preconditioner, start, mu, deadline, must_be_unique=True)


def _with_weights_for_each(margins: Margins, penalty: PerProgram) -> Margins:
    if np.ndim(penalty) < margins.weights.ndim:
        return margins
    return replace(margins, weights=np.tile(margins.weights, (len(penalty), 1)).T)


def _removable_loss(margins: Margins, theta: Array, values: Array, distance: PerProgram) -> PerProgram:
    """The part of the objective that θ could remove, which stands in for the duality gap."""
    share = margins.forced_share or 0.5
    check_loss = dot(margins.weights, TwoPieceLink(-share, 1 - share).at(values))
    return check_loss + distance * (margins.gain(theta) - margins.units[..., -1])


def _hinges(margins: Margins, values: Array, mu: PerProgram) -> Hinges:
    typical_margin = np.mean(np.abs(margins.at(margins.centre())) @ margins.weights) or 1.0
    mu = np.maximum(mu, _SMALLEST_INITIAL_MU * typical_margin)
    return Hinges(values, margins.weights, margins.slopes.low / margins.slopes.jump, mu)


def _free_from(
    design: Design,
    margins: Margins,
    hinges: Hinges,
    origin: Array,
    distance: PerProgram,
    deadline: Deadline,
    reduction: float,
) -> Saddle:
    penalty = penalty_terms(margins, origin, distance, hinges.mu)
    cost = np.zeros((design.n_coordinates, *origin.shape[1:]), order="F")
    method = MehrotraMethod(Program(design, [hinges, *penalty], cost), deadline, reduction)
    v = method.run()
    shrinkage = hinges.median_size() / method.initial_mu
    if v.ndim == 1 and _EXACT_FIT < shrinkage < _WILD_START:
        # Outliers spoilt the start, so its μ said little about the margins that decide the fit.
        method.reduction *= shrinkage / _WILD_START
        v = method.run()
    theta = origin + design.parameters(v)
    direction = penalty_direction(margins, penalty)
    return Saddle(theta, margins.weights, hinges.shares, direction, has_converged=method.has_converged)


def _constrained_from(
    preconditioner: Preconditioner, origin: Array, deadline: Deadline, *, mu: float, reduction: float
) -> Saddle:
    margins = preconditioner.margins
    hinges = _hinges(margins, margins.at(origin), mu)
    constraints = side_constraints(preconditioner, origin, slack=hinges.mu)
    cost = constraints.norm_bound_row + trading_costs(preconditioner, constraints) / margins.slopes.jump
    cost[: preconditioner.n_coordinates] = margins.linear_cost() @ preconditioner.basis / margins.slopes.jump
    parts = central_constraints(constraints, hinges.mu, margins.weights.sum())
    design = DenseDesign(preconditioner.design, preconditioner.basis)
    v = MehrotraMethod(Program(design, [hinges], cost, parts), deadline, reduction).run()
    direction = transport_direction(preconditioner, constraints, side_duals(parts))
    return Saddle(preconditioner.theta(origin, v), margins.weights, hinges.shares, direction)
