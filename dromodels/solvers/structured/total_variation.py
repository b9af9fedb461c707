"""The barrier function under total variation, whose conjugate has a kink and a bounded domain.

The worst case takes the mass of the levels below a floor, and gives it to those at the top, which is floor + λ:

    min over the floor of  floor + Σᵢ wᵢ (sᵢ − floor)₊   s.t.  sᵢ ≤ top.

Both get logarithmic barriers. Each sample then keeps a share of its weight as in `mehrotra.hinges`, and receives
μ / (top − sᵢ) times that weight.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.barrier_function import BarrierFunction, Point
from dromodels.solvers.structured.linear_algebra import Cholesky
from dromodels.solvers.structured.margin_levels import MarginLevels
from dromodels.solvers.structured.mehrotra.hinges import central_split
from dromodels.solvers.structured.predicting import PredictingMethod

# The logarithm of the highest level's distance from the top is found to this.
_ROOT_TOLERANCE = 1e-13


class _Shares(NamedTuple):
    """`above` and `below` are the slacks at the floor, and `headroom` is that at the top."""

    above: Array
    below: Array
    headroom: Array
    mu: float

    @classmethod
    def of(cls, headroom: Array, price: float, mu: float) -> "_Shares":
        return cls(*central_split(price - headroom, mu), headroom, mu)

    @property
    def kept(self) -> Array:
        return self.mu / self.below

    @property
    def received(self) -> Array:
        return self.mu / self.headroom


class VariationFunction(BarrierFunction[MarginLevels]):
    """A point's `scores` are the levels' headroom."""

    def _reweighted(self, levels: Array, price: float, mu: float) -> tuple[Array, Array, float]:
        highest = float(levels.max())
        if not highest < math.inf:
            return self.weights, levels, math.inf
        depths = highest - levels
        least_headroom = self._least_headroom(depths, price, mu)
        shares = _Shares.of(depths + least_headroom, price, mu)
        barriers = mu * np.log(shares.above * shares.below * shares.headroom / mu**3)
        value = highest + least_headroom - price + self.weights @ (shares.above - barriers)
        return self.weights * (shares.kept + shares.received), shares.headroom, value

    def _least_headroom(self, depths: Array, price: float, mu: float) -> float:
        """That at which the masses sum to 1."""
        # SciPy's optimizers take longer to import than most fits take to run.
        from scipy.optimize import brentq

        def surplus(log_headroom: float) -> float:
            shares = _Shares.of(depths + math.exp(log_headroom), price, mu)
            return float(self.weights @ (shares.kept + shares.received)) - 1

        # At the first, the highest level alone receives too much. At the second, every sample has too little.
        bracket = math.log(mu * self.weights[depths.argmin()] / 2), math.log(2 * price + 3 * mu)
        return math.exp(brentq(surplus, *bracket, xtol=_ROOT_TOLERANCE, disp=False))

    def _spent_on_reweighting(self, point: Point[MarginLevels], mu: float) -> float:
        return float(self.weights @ (mu / point.scores))

    def _mass_derivatives(self, point: Point[MarginLevels], mu: float) -> tuple[Array, Array]:
        """How fast what each sample keeps, and what it receives, rise with its level."""
        shares = _Shares.of(point.scores, point.price, mu)
        return self.weights * mu / (shares.above**2 + shares.below**2), self.weights * mu / shares.headroom**2

    def _reweighted_hessian(self, point: Point[MarginLevels], mu: float) -> Array:
        at_floor, at_top = self._mass_derivatives(point, mu)
        top_shares = at_top / (at_floor + at_top)
        hessian = self._hessian_of_means(point, at_floor + at_top, top_shares)
        hessian[-1, -1] += at_floor @ top_shares
        return hessian

    def mass_changes(self, point: Point[MarginLevels], mu: float, state_change: Array) -> Array:
        """To first order. The floor moves so that they sum to 0."""
        gradients = point.levels.gradients
        level_changes = gradients[0] * state_change[:-2] + state_change[-2:] @ gradients[1:]
        at_floor, at_top = self._mass_derivatives(point, mu)
        mass_derivatives = at_floor + at_top
        changes = mass_derivatives * level_changes - at_top * state_change[-1]
        return changes - mass_derivatives * changes.sum() / mass_derivatives.sum()


class VariationMethod(PredictingMethod[MarginLevels]):
    function: VariationFunction

    def result(self) -> Point[MarginLevels]:
        """The headroom ends so small that rounding blurs the masses. They take one more Newton step by themselves."""
        point = self.point
        factor = Cholesky(self.function.hessian(point, self.mu, self.complementarity))
        step = factor.solve(-self.function.gradient(point, self.mu))
        state_change = self.function.level_function.state_change(step)
        mass = point.mass + self.function.mass_changes(point, self.mu, state_change)
        return replace(point, mass=mass) if mass.min() >= 0 else point
