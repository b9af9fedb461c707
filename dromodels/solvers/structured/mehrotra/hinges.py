"""A weighted sum of hinges, Σᵢ wᵢ max(low · mᵢ, (low + 1) · mᵢ).

The slacks a and b lie "above" and "below" the kink, with a − b = m. Their duals are 1 − π and π, where π is the share
of a row on the rising side. Eliminating them from Newton's equations leaves

    Δπ = (R_b − R_a + Δm) / (a / (1 − π) + b / π).
"""

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic
from dromodels.solvers.structured.mehrotra.terms import Aim, Change, Linearisation, PerProgram, Residuals, Term, both


def central_split(margins: Array, mu: PerProgram) -> tuple[Array, Array]:
    """The a and b on the central path: a − b = m and μ/a + μ/b = 1."""
    sizes = np.abs(margins)
    smaller = mu + 2 * mu**2 / (np.hypot(sizes, 2 * mu) + sizes)
    return smaller + np.maximum(margins, 0), smaller - np.minimum(margins, 0)


class Hinges(Term):
    """It starts on the central path. A row of weight 0 stays as it is, so that it cuts no step short."""

    def __init__(self, values: Array, weights: Array, low: float, mu: PerProgram, centrality: PerProgram = 1.0) -> None:
        slacks = np.concatenate(central_split(values, mu * centrality))
        super().__init__(slacks, mu * centrality / slacks, both(weights), centrality)
        self.n_rows = len(values)
        self.low = low
        self._above = slice(self.n_rows)
        self._below = slice(self.n_rows, None)
        self._takes_part = None if weights.all() else np.sign(self.weights)

    @property
    def shares(self) -> Array:
        return self.duals[self._below]

    @property
    def subgradient(self) -> Array:
        return self.shares + self.low

    def median_size(self) -> PerProgram:
        """That of the values m."""
        return order_statistic(self.slacks[self._above] + self.slacks[self._below], 0.5)

    def linearise(self) -> Linearisation:
        self._slack_over_dual = self.slacks / self.duals
        self._scaling = 1 / (self._slack_over_dual[self._above] + self._slack_over_dual[self._below])
        if self._takes_part is not None:
            self._scaling *= self._takes_part[self._above]
        weights = self.weights[self._above]
        return Linearisation(weights * (self.shares + self.low), weights * self._scaling)

    def residuals(self, aim: Aim | None) -> Residuals:
        pairs = self.pair_residuals(aim)
        if self._takes_part is not None:
            pairs *= self._takes_part
        return Residuals(pairs, pairs[self._below] - pairs[self._above])

    def change(self, residuals: Residuals, excess: Array, bound_change: PerProgram) -> Change:
        share_changes = self._scaling * excess
        dual_changes = np.concatenate([-share_changes, share_changes])
        return Change(residuals.pairs - self._slack_over_dual * dual_changes, dual_changes)
