"""Cuts of two-class logistic loss in a support that only a solver can heed, such as a polyhedron."""

import math
from dataclasses import replace

from dromodels.certificate.bounds import closed_gap
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision
from dromodels.losses.logistic_loss import SampledLogistic
from dromodels.losses.loss import SupportPrices
from dromodels.routes.dual_cuts import SMALL_LOSS, HasPredictions, Response, WorstCaseCuts
from dromodels.solvers.facet_search import FacetBounds, FacetSearch
from dromodels.solvers.structured.quasi_newton import Mixture

# A point that is worse than the best needs its value only to this share of the difference.
_ROUGH_SHARE = 0.3
# Any other needs it to this share of the gap that is to be closed.
_FINE_SHARE = 0.1
# It usually takes one to three.
_MOST_ROUNDS = 15


class FacetCuts(WorstCaseCuts):
    """Each search starts from the best point's plan, and so cannot be repeated. Its result is kept instead."""

    def __init__(self, problem: HasPredictions, near: Decision) -> None:
        super().__init__(problem, near)
        self.found: dict[bytes, FacetBounds] = {}
        self.best: FacetBounds | None = None
        self.best_value = math.inf
        self.support_prices: SupportPrices = ()

    def _response(self, point: Array) -> Response:
        decision = self._decision_at(point)
        sampled_loss = self._sampled(decision)
        assert isinstance(sampled_loss, SampledLogistic)
        key = point.tobytes()
        if key not in self.found:
            self.found[key] = self._bounds(FacetSearch(sampled_loss), self._penalty_of(decision))
        return Response(sampled_loss, sampled_loss.with_tangent_cuts(self.found[key].plan), self.found[key].price)

    def _bounds(self, search: FacetSearch, penalty: float) -> FacetBounds:
        bounds = search.bounds(self.best)
        for _ in range(_MOST_ROUNDS):
            rough = _ROUGH_SHARE * (bounds.lower + penalty - self.best_value)
            fine = _FINE_SHARE * closed_gap() * max(bounds.upper, SMALL_LOSS)
            if not bounds.upper - bounds.lower > max(rough, fine):
                break
            bounds = search.bounds(bounds)
        if bounds.lower + penalty < self.best_value:
            self.best = bounds
            self.best_value = bounds.lower + penalty
            self.support_prices = (search.prices,)
        return bounds

    def candidate(self, point: Array, found: Mixture) -> Candidate:
        return replace(super().candidate(point, found), support_prices=self.support_prices)
