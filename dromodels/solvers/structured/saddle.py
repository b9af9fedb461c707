"""The entry point for margin problems: chooses the method for a ball, and returns the saddle point."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_stages import NormTransport, NoTransport
from dromodels.convex.divergences import TotalVariation
from dromodels.convex.two_piece import TwoPiece
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.growth import as_quadratic
from dromodels.solvers.structured.margins import Margins, Saddle, SquaredLink, TwoPieceLink
from dromodels.solvers.structured.penalised import balanced
from dromodels.solvers.structured.sample_reduction import solve_penalised
from dromodels.solvers.structured.second_moments import least_squares
from dromodels.solvers.structured.square_root import solve_square_root

# An interior-point method leaves less than this share of a sample on the piece that it is not on.
_NEGLIGIBLE_SHARE = 1e-7
# At order 1 the worst case is infinite just below the optimal price, so the price is raised past its rounding error.
_PRICE_ROUNDING = 1e-14
# The simplex method is quicker with a tail of the first number of samples, and with many assets up to the second.
_SHORT_TAIL = 15
_LONGEST_TAIL = 75
# With fewer assets and no other limits, nothing else would import HiGHS, which takes longer than the solve.
_FEWEST_ASSETS_IN_BOX = 100


def is_structured(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the structured methods can take this ball, if its support is ignored."""
    stage = ambiguity_set.transport_stage
    has_barrier = ambiguity_set.reweighting_stage.is_smooth or isinstance(ambiguity_set.divergence, TotalVariation)
    return isinstance(stage, NormTransport | NoTransport) and has_barrier


def takes_any_norm(margins: Margins, ambiguity_set: AmbiguitySet) -> bool:
    """Whether the norm is only a penalty on free coefficients. Otherwise it needs an epigraph: order 1, 2 or ∞."""
    return has_formula(margins, ambiguity_set) and margins.is_free


def needs_centre(margins: Margins, ambiguity_set: AmbiguitySet) -> bool:
    """Whether every method for a portfolio must start strictly within its limits."""
    if theorem_for(margins, ambiguity_set) is None:
        return not _rests_on_moments(margins, ambiguity_set)
    return not _suits_simplex(margins)


def _rests_on_moments(margins: Margins, ambiguity_set: AmbiguitySet) -> bool:
    """Whether it is a mean-variance portfolio whose worst case is a smooth function of two moments."""
    if margins.allocations is None or not isinstance(margins.link, SquaredLink) or ambiguity_set.shifts_mass:
        return False
    return margins.norm is None or ambiguity_set.wasserstein_order == 2


def has_formula(margins: Margins, ambiguity_set: AmbiguitySet) -> bool:
    """Whether a closed form gives the worst case."""
    return theorem_for(margins, ambiguity_set) is not None or is_square_root_problem(margins, ambiguity_set)


def theorem_for(margins: Margins, ambiguity_set: AmbiguitySet) -> TwoPiece | None:
    """The constants of Theorem 1, if by that theorem the worst case is the mean loss plus a norm penalty."""
    if not isinstance(margins.link, TwoPieceLink) or ambiguity_set.shifts_mass:
        return None
    order = ambiguity_set.wasserstein_order
    share = margins.forced_share
    if isinstance(ambiguity_set.transport_stage, NoTransport) or order == 1:
        # At order 1 the constants do not depend on the share, so no intercept need force one.
        return TwoPiece(*margins.link, share or 0.5, 1)
    if order and share:
        return TwoPiece(*margins.link, share, order)
    return None


def is_square_root_problem(margins: Margins, ambiguity_set: AmbiguitySet) -> bool:
    """Whether it is plain least squares, or the worst case's root is the root mean square plus a norm penalty."""
    if margins.link != SquaredLink() or margins.is_constrained or ambiguity_set.shifts_mass:
        return False
    transport = ambiguity_set.transport
    if transport is None:
        return True
    quadratic = as_quadratic(transport)
    return quadratic is not None and not (quadratic.slope or transport.delta)


def _square_root_saddle(margins: Margins, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Saddle:
    quadratic = None if ambiguity_set.transport is None else as_quadratic(ambiguity_set.transport)
    if quadratic is None:
        return Saddle(least_squares(margins), margins.weights, np.ones(margins.n_samples), price=0.0)
    radius = math.sqrt(ambiguity_set.budget / quadratic.curvature)
    return solve_square_root(margins, radius, quadratic.curvature, deadline)


def saddles(
    margins: Margins, ambiguity_set: AmbiguitySet, deadline: Deadline, start: Array | None = None
) -> Iterator[Saddle]:
    """The saddle point without the support, and perhaps other tries at it. `start` is the θ of a nearby problem."""
    theorem = theorem_for(margins, ambiguity_set)
    radius = 0.0 if isinstance(ambiguity_set.transport_stage, NoTransport) else ambiguity_set.budget
    if is_square_root_problem(margins, ambiguity_set):
        yield _square_root_saddle(margins, ambiguity_set, deadline)
    elif theorem is None:
        yield from _without_theorem(margins, ambiguity_set, radius, deadline)
    else:
        penalty = theorem.constant * radius
        penalised = _solve_penalised(margins, penalty, deadline, start)
        if penalised is None:
            return
        yield robust_saddle(penalised, margins, theorem, radius)
        # At a small radius the lower bound pays dearly for any gradient, even that of rounding the shares.
        yield robust_saddle(balanced(penalised, margins, penalty), margins, theorem, radius, 0.0)


def _without_theorem(
    margins: Margins, ambiguity_set: AmbiguitySet, radius: float, deadline: Deadline
) -> Iterator[Saddle]:
    # Most fits need none of these methods' modules, and the command line would wait for them.
    from dromodels.solvers.structured.margin_dual import solve_dual
    from dromodels.solvers.structured.mean_variance import solve_mean_variance
    from dromodels.solvers.structured.riskless import solve_riskless

    if _rests_on_moments(margins, ambiguity_set):
        assert margins.allocations is not None
        methods = [solve_mean_variance, solve_riskless]
        # It takes large positions to hedge every sample, so that is likely only without bounds.
        for method in methods if margins.allocations.has_near_bounds else reversed(methods):
            if saddle := method(margins, radius, deadline):
                yield saddle
    if margins.allocations is None or margins.allocations.centre is not None:
        yield solve_dual(margins, ambiguity_set, deadline)


def _solve_penalised(margins: Margins, penalty: float, deadline: Deadline, start: Array | None) -> Saddle | None:
    if not _suits_simplex(margins):
        return solve_penalised(margins, penalty, deadline, start)
    from dromodels.solvers.structured.tail_simplex import solve_by_simplex

    return solve_by_simplex(margins, penalty, deadline)


def _suits_simplex(margins: Margins) -> bool:
    """Whether the penalised problem is a portfolio's linear program, whose tail has few samples."""
    allocations = margins.allocations
    if allocations is None or not (margins.norm is None or margins.norm.is_polyhedral):
        return False
    if allocations.is_box and margins.n_features < _FEWEST_ASSETS_IN_BOX:
        return False
    assert margins.forced_share is not None
    return margins.forced_share * margins.n_samples <= min(_SHORT_TAIL + margins.n_features / 4, _LONGEST_TAIL)


def robust_saddle(
    penalised: Saddle, margins: Margins, theorem: TwoPiece, radius: float, negligible_share: float = _NEGLIGIBLE_SHARE
) -> Saddle:
    """Theorem 1 shifts the penalised problem's intercept, and gives the price and the moves."""
    shares = penalised.shares * (penalised.shares >= negligible_share)
    np.maximum(shares, (shares > 1 - negligible_share).astype(float), out=shares)
    gain = margins.gain(penalised.theta)
    theta = penalised.theta.copy()
    if margins.has_intercept:
        theta[-1] += theorem.shift * radius * gain
    saddle = penalised._replace(theta=theta, shares=shares, price=theorem.price * gain * (1 + _PRICE_ROUNDING))
    if theorem.order == 1:
        return saddle._replace(steps=np.zeros(2), ray=radius)
    # With the share that was found, rather than the exact one, the moves spend exactly the budget.
    found = replace(theorem, share=float(margins.weights @ shares))
    return saddle._replace(steps=radius * found.steps)
