"""The levels of the link max(low · m, high · m).

Each piece takes its own best move, after which the level is the larger of two functions ℓ₀ and ℓ₁ of (m, g, λ).
A logarithmic barrier on that maximum's epigraph rounds the kink:

    s = ℓ₀ + min {a − μ log(ab / μ²) : a − b = ℓ₁ − ℓ₀}

Here a and b are the slacks "above" and "below" of `mehrotra.hinges`, and the share on the high piece is π = μ / b.
"""

from dataclasses import dataclass

import numpy as np

from dromodels.ambiguity.ambiguity_set import Transport
from dromodels.inputs import Array
from dromodels.solvers.structured.barrier import LEAST_DUAL_SHARE
from dromodels.solvers.structured.margin_levels import (
    ALL_SAMPLES,
    MarginLevelFunction,
    MarginLevels,
    RankOneTerm,
    best_moves,
)
from dromodels.solvers.structured.mehrotra.hinges import central_split

# An estimated share π keeps this far from 0 and 1, so that 1 − π does not round to 0.
_SHARE_CLEARANCE = 1e-15


@dataclass(eq=False)
class TwoPieceLevels(MarginLevels):
    """The one term is the kink's. Its vector is ∇(ℓ₁ − ℓ₀), which all samples share."""

    above: Array
    below: Array


def two_piece_levels(
    slopes: tuple[float, float], transport: Transport | None, margins: Array, gain: float, price: float, mu: float
) -> TwoPieceLevels:
    low, high = slopes
    sizes = np.abs(slopes)
    moves = best_moves(transport, sizes * gain, price)
    above, below = central_split((high - low) * margins + (moves.conjugates[1] - moves.conjugates[0]), mu)
    shares = mu / below

    piece_gradients = np.array([slopes, sizes * moves.steps, -moves.costs])
    low_gradient = piece_gradients[:, :1]
    gradient_jump = piece_gradients[:, 1:] - low_gradient
    low_curvature, high_curvature = sizes**2 * moves.step_derivatives
    return TwoPieceLevels(
        values=low * margins + moves.conjugates[0] + above - mu * np.log(above * below / mu**2),
        gradients=low_gradient + gradient_jump * shares,
        terms=[RankOneTerm(ALL_SAMPLES, mu / (above**2 + below**2), gradient_jump)],
        gain_curvatures=low_curvature + (high_curvature - low_curvature) * shares,
        shares=shares,
        steps=moves.steps,
        second_moves=None,
        above=above,
        below=below,
    )


class TwoPieceLevelFunction(MarginLevelFunction[TwoPieceLevels]):
    """After the first step, the kink's curvature comes from running estimates of the duals π."""

    estimated_shares: Array | None = None

    def levels(self, state: Array, mu: float) -> TwoPieceLevels:
        gain, price = state[-2:]
        return two_piece_levels(self.margins.slopes, self.transport, state[:-2], gain, price, mu)

    def hessian_terms(self, levels: TwoPieceLevels) -> list[RankOneTerm]:
        shares = self.estimated_shares
        if shares is None:
            return levels.terms
        # This is the scaling D of a primal-dual method. On the central path it equals the barrier's curvature.
        scaling = 1 / (levels.above / (1 - shares) + levels.below / shares)
        return [RankOneTerm(ALL_SAMPLES, scaling, levels.terms[0].vectors)]

    def update_duals(self, levels: TwoPieceLevels, state_change: Array) -> None:
        """π becomes μ / b + D Δ(ℓ₁ − ℓ₀), but stays inside (0, 1)."""
        (kink,) = self.hessian_terms(levels)
        gradient_jump = kink.vectors[:, 0]
        change = gradient_jump[0] * state_change[:-2] + gradient_jump[1:] @ state_change[-2:]
        old = levels.shares if self.estimated_shares is None else self.estimated_shares
        lowest = LEAST_DUAL_SHARE * old + _SHARE_CLEARANCE
        highest = 1 - LEAST_DUAL_SHARE * (1 - old) - _SHARE_CLEARANCE
        self.estimated_shares = np.clip(levels.shares + kink.curvatures * change, lowest, highest)
