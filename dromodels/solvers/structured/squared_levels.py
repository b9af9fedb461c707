"""The levels of the link c ((m + h)² − h²).

A best move goes the way that m + h points, so the level depends on the size ρ = |m + h|. That has a kink, which is
rounded to √((m + h)² + μ²). After a move of length t the size is u = ρ + g t, and at a stationary point

    u = ρ + g · step(2 c u g).

If the cost starts with a slope, staying at δ and a far move can both be local maxima. Their kink is rounded too.
Under a quadratic cost k t², the levels are finite only if c g² < λ k, and they hold a barrier for that.
"""

from dataclasses import dataclass

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.losses.growth import Quadratic, as_quadratic, longest_paying_move
from dromodels.solvers.structured.barrier import LEAST_DUAL_SHARE
from dromodels.solvers.structured.margin_levels import (
    ALL_SAMPLES,
    KINK_WIDTH_EXPONENT,
    MarginLevelFunction,
    MarginLevels,
    RankOneTerm,
    best_moves,
    take_rounded_maximum,
)
from dromodels.solvers.structured.margins import SquaredLink

# Newton's method converges quadratically from above, so a last change this small, relatively, leaves only rounding.
_ROOT_TOLERANCE = 1e-9
_MOST_ROOT_STEPS = 40
# A far move that raises the size by less than this share is the same as staying.
_DISTINCT_ROOTS = 1e-4
# The equation's derivative vanishes where two roots merge. This floor bounds the curvature there.
_LEAST_DERIVATIVE = 1e-2
_MARGIN_AXIS = np.array([[1.0], [0.0], [0.0]])


@dataclass(eq=False)
class SquaredLevels(MarginLevels):
    """`signs` are the derivatives of the rounded `sizes` in m, and `size_slopes` those of the level in the size."""

    signs: Array
    sizes: Array
    size_slopes: Array


class SquaredLevelFunction(MarginLevelFunction[SquaredLevels]):
    """After the first step, the kink's curvature comes from running estimates of the signs."""

    estimated_signs: Array | None = None

    def levels(self, state: Array, mu: float) -> SquaredLevels:
        link = self.margins.link
        assert isinstance(link, SquaredLink)
        gain, price = state[-2:]
        return squared_levels(link, self.transport, state[:-2], gain, price, mu)

    def may_jump(self, levels: SquaredLevels) -> bool:
        return levels.second_moves is not None

    def _sign_derivatives(self, levels: SquaredLevels) -> Array:
        signs = levels.signs if self.estimated_signs is None else self.estimated_signs
        return (1 - signs * levels.signs) / levels.sizes

    def hessian_terms(self, levels: SquaredLevels) -> list[RankOneTerm]:
        kink = RankOneTerm(ALL_SAMPLES, levels.size_slopes * self._sign_derivatives(levels), _MARGIN_AXIS)
        return [*levels.terms, kink]

    def update_duals(self, levels: SquaredLevels, state_change: Array) -> None:
        if self.transport is None:
            return
        old = levels.signs if self.estimated_signs is None else self.estimated_signs
        new = levels.signs + self._sign_derivatives(levels) * state_change[:-2]
        self.estimated_signs = np.clip(new, LEAST_DUAL_SHARE * (1 + old) - 1, 1 - LEAST_DUAL_SHARE * (1 - old))


def squared_levels(
    link: SquaredLink, transport: Transport | None, margins: Array, gain: float, price: float, mu: float
) -> SquaredLevels:
    centred = margins + link.centre
    sizes = np.hypot(centred, mu)
    signs = centred / sizes
    # The level's two terms nearly cancel if h is large, so ρ − |h| is found without a subtraction.
    excesses = (margins * (centred + link.centre) + mu**2) / (sizes + abs(link.centre))
    levels = _LevelsOfSize(link, transport, sizes, excesses, gain, price).best(mu)

    size_slopes = levels.gradients[0].copy()
    levels.gradients[0] *= signs
    for rows, _, vectors in levels.terms:
        vectors[0] *= signs[rows]
    levels.shares = (1 + signs) / 2
    return SquaredLevels(**vars(levels), signs=signs, sizes=sizes, size_slopes=size_slopes)


@dataclass(frozen=True, eq=False)
class _LevelsOfSize:
    """The levels, with derivatives in (ρ, g, λ). `excesses` are ρ − |h|."""

    link: SquaredLink
    transport: Transport | None
    sizes: Array
    excesses: Array
    gain: float
    price: float

    def best(self, mu: float) -> MarginLevels:
        transport = self.transport
        staying = self.sizes + self.gain * (0.0 if transport is None else transport.delta)
        if transport is None or transport.is_hard:
            return self._at(staying, ALL_SAMPLES)
        quadratic = as_quadratic(transport)
        if quadratic is not None:
            return self._under_quadratic_cost(quadratic, staying, mu)
        highest = self._highest_roots(transport, staying)
        can_stay = transport.step(self._slopes(staying), self.price) == transport.delta
        levels = self._at(np.where(can_stay, staying, highest), ALL_SAMPLES)
        rows = np.flatnonzero(can_stay & (highest > staying * (1 + _DISTINCT_ROOTS)))
        if len(rows):
            take_rounded_maximum(levels, self._at(highest[rows], rows), rows, mu**KINK_WIDTH_EXPONENT)
        return levels

    def _slopes(self, moved: Array) -> Array:
        """The link's rise for each unit of distance, at these sizes."""
        return 2 * self.link.curvature * self.gain * moved

    def _at(self, moved: Array, rows: Array | slice, least_derivative: float = _LEAST_DERIVATIVE) -> MarginLevels:
        """The levels at these roots u. Their Hessians follow from the implicit function theorem."""
        curvature = self.link.curvature
        gain = self.gain
        moves = best_moves(self.transport, self._slopes(moved), self.price)
        link_slopes = 2 * curvature * moved
        step_response = link_slopes * gain * moves.step_derivatives
        partials = np.array([np.ones_like(moved), moves.steps + step_response, -step_response * gain / self.price])
        derivative = np.maximum(1 - 2 * curvature * gain**2 * moves.step_derivatives, least_derivative)
        excesses = self.excesses[rows] + gain * moves.steps
        values = curvature * excesses * (excesses + 2 * abs(self.link.centre)) - self.price * moves.costs
        return MarginLevels(
            values=np.where(np.isfinite(values), values, np.inf),
            gradients=np.array([link_slopes, link_slopes * moves.steps, -moves.costs]),
            terms=[RankOneTerm(ALL_SAMPLES, 2 * curvature / derivative, partials)],
            gain_curvatures=link_slopes**2 * moves.step_derivatives,
            shares=np.ones_like(moved),
            steps=moves.steps,
            second_moves=None,
        )

    def _under_quadratic_cost(self, quadratic: Quadratic, staying: Array, mu: float) -> MarginLevels:
        gain = self.gain
        price = self.price
        share = self.link.curvature * gain**2 / (price * quadratic.curvature)
        slack = 1 - share
        if not slack > 0:
            return self._at(np.full(len(staying), np.inf), ALL_SAMPLES)
        beyond = np.maximum(self._slopes(staying) - price * quadratic.slope, 0) / (
            2 * price * quadratic.curvature * slack
        )
        levels = self._at(staying + gain * beyond, ALL_SAMPLES, least_derivative=slack)

        # The barrier −μ log(slack). What it takes from the budget stands for a vanishing mass that goes far.
        share_gradient = share * np.array([[0.0], [2 / gain], [-1 / price]])
        levels.values -= mu * np.log(slack)
        levels.gradients += mu / slack * share_gradient
        levels.gain_curvatures += 2 * mu * share / (slack * gain**2)
        curvatures = np.full(len(staying), mu / slack**2)
        levels.terms.append(RankOneTerm(ALL_SAMPLES, curvatures, np.repeat(share_gradient, len(staying), axis=1)))
        levels.ray = mu * share / (slack * price * quadratic.curvature)
        return levels

    def _highest_roots(self, transport: Transport, staying: Array) -> Array:
        """By Newton's method from above. Where there is no far root, the iterates fall back to `staying`."""
        gain = self.gain
        steepest = float(self._slopes(self.sizes).max())
        moved = self.sizes + gain * longest_paying_move(transport, self.price, steepest, self.link.curvature * gain**2)
        for _ in range(_MOST_ROOT_STEPS):
            moves = best_moves(transport, self._slopes(moved), self.price)
            derivative = 1 - 2 * self.link.curvature * gain**2 * moves.step_derivatives
            following = moved - (moved - self.sizes - gain * moves.steps) / derivative
            following = np.where(derivative > 0, np.maximum(following, staying), staying)
            is_done = not (np.abs(following - moved) > _ROOT_TOLERANCE * moved).any()
            moved = following
            if is_done:
                break
        return moved
