"""The Wasserstein worst case of max(low · m, high · m), when m has a free intercept.

This is Theorem 1 of Zhang, Mao and Wang, for any two slopes. The check loss has slopes α − 1 and
α, and the optimal intercept leaves the share 1 − α of the mass on the high piece.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dromodels.convex.norms import conjugate_exponent
from dromodels.inputs import Array

# The moment underflows to 0 if the steeper piece holds no mass and the order is near 1.
_LEAST_MOMENT = 1e-300


@dataclass(frozen=True)
class TwoPiece:
    """Slopes low < high, with `share` of the mass on the high piece, in a ball of this order.

    Results are per unit of radius on the scale of m. Only ratios of at most 1 are raised to the
    power q, since the paper's αᵠ underflows at orders near 1.
    """

    low: float
    high: float
    share: float
    order: float

    @cached_property
    def _q(self) -> float:
        return conjugate_exponent(self.order)

    @cached_property
    def steepest(self) -> float:
        return max(abs(self.low), abs(self.high))

    @cached_property
    def _ratios(self) -> Array:
        return np.abs([self.low, self.high]) / self.steepest

    @cached_property
    def _moment(self) -> float:
        """E |slope / steepest|ᵠ."""
        return float(np.array([1 - self.share, self.share]) @ self._ratios**self._q)

    @cached_property
    def constant(self) -> float:
        """c = (E |slope|ᵠ)^(1/q), which the worst case adds to the loss."""
        return self.steepest * self._moment ** (1 / self._q)

    @cached_property
    def shift(self) -> float:
        """κ, by which the robust intercept exceeds the regularized one."""
        if self.order == 1:
            return 0.0
        flatter = self._ratios.min()
        # 1 − flatterᵠ, without cancellation.
        spread = -math.expm1(self._q * math.log(flatter)) if flatter else 1.0
        side = 1 if abs(self.high) >= abs(self.low) else -1
        return side * self.constant * spread / (self._q * self._moment * (self.high - self.low))

    @cached_property
    def steps(self) -> Array:
        """How far the mass on each piece moves: (|slope| / c)ᵠ⁻¹ (Propositions 1 to 3)."""
        return self._ratios ** (self._q - 1) / max(self._moment, _LEAST_MOMENT) ** (1 / self.order)

    @cached_property
    def price(self) -> float:
        """The budget's multiplier per unit of ‖slope of m‖_*, for the cost ε (t / ε)ᵖ."""
        return self.constant / self.order
