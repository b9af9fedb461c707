"""A c-transform above that of two-class logistic loss within any support Cz ≤ d.

The most that a move of length t can raise a sample's margin is a concave function of t. Any multipliers γ ≥ 0 of the
facets give a line above that function: γ·(d − Cz) + t ‖a − Cᵀγ‖_*. Here the least of some such lines stands for it.
"""

import math

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransformValue
from dromodels.losses.logistic_chords import MARGIN_SLOT
from dromodels.losses.logistic_shares import AlongShares, ValueWithShares
from dromodels.losses.piecewise import SampledPieces


class BelowLines(AlongShares):
    """`prices` holds γ by line, sample and facet. Its plans have the right distances, but ignore the support.

    No move is longer than `longest`, so it bounds the c-transform only if that is infinite.
    """

    def __init__(
        self, sampled_loss: SampledPieces, transport: Transport, prices: Array, longest: float = math.inf
    ) -> None:
        super().__init__(sampled_loss, transport)
        (term,) = self.terms
        self.normals, self.slacks, self.columns = self._facets_for(term)
        self.slopes = term.slopes_on(self.columns)[term.piece_in(self._margin_slots(), self.ambiguity_set.rows)]
        prices = np.maximum(prices, 0)
        self.heights = (prices * self.slacks).sum(axis=-1)
        self.rates = transport.norm.on(self.columns).dual(self.slopes - prices @ self.normals)
        self.ends = np.minimum(_ends(self.heights, self.rates), longest)
        self.lowest_price = transport.lowest_price(self.rates.min(axis=0).max()) if longest == math.inf else 0.0

    def _margin_slots(self) -> Array:
        return np.full(len(self.margins), MARGIN_SLOT)

    def _distances(self, samples: Array | slice, shares: Array, price: float) -> Array:
        """The best move goes along each line until that ends, or no longer pays."""
        steps = self.transport.step(self.rates[:, samples] * shares, price)
        return np.minimum(steps, self.ends[:, samples]).max(axis=0).clip(min=0)

    def _net_gains(self, samples: Array, shares: Array, price: float) -> tuple[Array, Array]:
        distances = self._distances(samples, shares, price)
        rises = (self.heights[:, samples] + self.rates[:, samples] * distances).min(axis=0)
        costs = self.transport.cost(distances)
        return shares * rises - price * costs, costs

    def steps(self, value: CTransformValue) -> Array:
        assert isinstance(value, ValueWithShares)
        return self._distances(slice(None), value.shares, value.price)[None, :]


def _ends(heights: Array, rates: Array) -> Array:
    """For each line, the distance at which a flatter one first lies below it."""
    ends = np.full(heights.shape, np.inf)
    for height, rate in zip(heights, rates, strict=True):
        crossings = np.divide(height - heights, rates - rate, out=np.full(ends.shape, np.inf), where=rate < rates)
        np.minimum(ends, crossings, out=ends)
    return ends
