"""The dual of a linear model as a function of its coefficients, known by its cuts.

Each evaluation rests on exact c-transforms. Their moves are a plan, and the plan's minorant is the cut.
"""

import math
from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import TransportPlan, mixture
from dromodels.certificate.bounds import WorstCaseBounds
from dromodels.certificate.minorant import LinearMinorant
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision
from dromodels.losses.c_transform import Atoms, CTransform
from dromodels.losses.loss import SampledLoss
from dromodels.losses.squared import SampledSquared
from dromodels.routes.margins import HasMargins
from dromodels.routes.structured import STRUCTURED
from dromodels.solvers.structured.linear_algebra import whitening
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from dromodels.solvers.structured.quasi_newton import JITTER, Cut, Mixture, jittered_start

# A loss bends over a change in the predictions of about this many typical errors.
_BEND_WIDTH = 3.0
# A classifier's loss has no units. Without any fit it is about 1, and below this its gap is judged absolutely.
SMALL_LOSS = 1e-4
# The price's unit assumes that moves add at least this share to the loss.
_LEAST_PREMIUM = 1e-6
# In that unit. At the price 0, a divergence has no best reweighting.
_LEAST_PRICE = 1e-9


class HasPredictions(HasMargins):
    """The decision is `coef` and `intercept`."""

    fit_intercept: bool

    @abstractmethod
    def minorant(self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision) -> LinearMinorant:
        """The mean of the plan's cuts, as a function of the decision."""


class Response(NamedTuple):
    """What the ball does best against a decision, at a price of the budget."""

    sampled_loss: SampledLoss
    plan: TransportPlan
    price: float
    unspent: float = 0.0


class WorstCaseCuts:
    """A point is a change of the coefficients from `near`. Values are in units of `size`; curvatures are about 1."""

    def __init__(self, problem: HasPredictions, near: Decision) -> None:
        self.problem = problem
        self.ambiguity_set = problem.ambiguity_set
        self.shape = np.shape(near["coef"])
        self.n_features = self.shape[-1]
        coef = near["coef"] if problem.fixed_vector is None else problem.fixed_vector
        self.origin = np.column_stack([np.atleast_2d(coef), near["intercept"]])
        self.origin = self.origin[:, : self.n_features + problem.fit_intercept]
        margins = problem.margins()
        self.coef_bound = margins.coef_bound or math.inf

        sampled_loss, transform = self._loss_of(self._decision_of(self.origin))
        search = MultiplierSearch(sampled_loss, transform)
        self.first_price = search.prices.of_budget if self.origin[:, : self.n_features].any() else None
        is_regression = self.ambiguity_set.n_responses > 0
        self.size = max(search.found.upper, TINY if is_regression else SMALL_LOSS)
        typical_error = math.sqrt(self.size) if isinstance(sampled_loss, SampledSquared) else self.size
        unit = _BEND_WIDTH * (typical_error if is_regression else 0.5)

        design = self._moved_design()
        self.basis = unit * whitening(design)
        self.contrasts = _contrasts(len(self.origin))
        self.start = jittered_start(self.contrasts.shape[1] * self.basis.shape[1])
        # A change this long is as large as the predictions or their targets.
        self.reach = 1 + float(np.linalg.norm(self.origin @ design) + np.abs(margins.targets).mean()) / unit

    def _moved_design(self) -> Array:
        """A row for each coefficient, whose products are about the second moments of the moved samples."""
        ambiguity_set = self.ambiguity_set
        points = ambiguity_set.destinations
        design = np.ones((self.origin.shape[1], len(points)))
        design[: self.n_features] = ambiguity_set.samples[points, : self.n_features].T
        # The worst case can give a light point far more than its weight.
        design *= np.sqrt((ambiguity_set.point_weights[points] + 1 / len(points)) / 2)
        moves = ambiguity_set.common_distance * ambiguity_set.units[: self.n_features] / math.sqrt(self.n_features or 1)
        design = np.hstack([design, np.eye(len(design), self.n_features) * moves])
        if self.problem.fixed_vector is not None:
            design[: self.n_features] = 0.0
        return design

    def _decision_of(self, theta: Array) -> Decision:
        coef, intercept = np.hsplit(theta, [self.n_features])
        return {"coef": coef.reshape(self.shape), "intercept": intercept.sum(axis=1).reshape(self.shape[:-1])[()]}

    def _decision_at(self, point: Array) -> Decision:
        shape = self.contrasts.shape[1], self.basis.shape[1]
        change = point[: math.prod(shape)].reshape(shape)
        return self._decision_of(self.origin + self.contrasts @ change @ self.basis.T)

    def _sampled(self, decision: Decision) -> SampledLoss:
        return self.problem.loss_of(decision).on(self.ambiguity_set)

    def _loss_of(self, decision: Decision) -> tuple[SampledLoss, CTransform]:
        sampled_loss = self._sampled(decision)
        return sampled_loss, sampled_loss.c_transform_within_support() or sampled_loss.c_transform()

    def _response(self, point: Array) -> Response:
        sampled_loss, transform = self._loss_of(self._decision_at(point))
        search = MultiplierSearch(sampled_loss, transform, self.first_price)
        plan = sampled_loss.with_tangent_cuts(self.ambiguity_set.repaired(search.plan()))
        return Response(sampled_loss, plan, search.prices.of_budget)

    def cut_at(self, point: Array) -> Cut:
        return self._cut_of(point, self._response(point))

    def _cut_of(self, point: Array, response: Response) -> Cut:
        """Its gradient is that in the coefficients."""
        decision = self._decision_at(point)
        minorant = self.problem.minorant(response.sampled_loss, response.plan, decision)
        value = response.plan.mass @ minorant.values + response.price * response.unspent
        slopes = minorant.gradient(response.plan.mass)
        if penalty := self._penalty_of(decision):
            value += penalty
            slopes[:, : self.n_features] += self._penalty_rate * decision["coef"] / np.linalg.norm(decision["coef"])
        return Cut(point, value / self.size, (self.contrasts.T @ slopes @ self.basis).ravel() / self.size)

    def _penalty_of(self, decision: Decision) -> float:
        excess = float(np.linalg.norm(decision["coef"])) - self.coef_bound
        return self._penalty_rate * excess if excess > 0 else 0.0

    @cached_property
    def _penalty_rate(self) -> float:
        """It is exact: by Slater's bound, the multiplier of `coef_bound` is at most the loss without a fit over it."""
        return self._sampled(self.problem.zero_decision()).size / self.coef_bound

    def least_size_at(self, point: Array) -> float:
        """What the certificate would judge a gap against there, if the worst case is smaller."""
        sampled_loss = self._sampled(self._decision_at(point))
        return self.problem.gap_size(WorstCaseBounds(sampled_loss)) / self.size

    def candidate(self, point: Array, found: Mixture) -> Candidate:
        """The plans are found again, since keeping one for each cut would take too much memory."""
        plan = mixture([self._response(cut.point).plan for cut in found.cuts], found.shares)
        return Candidate(self._decision_at(point), STRUCTURED, plan, self._response(point).price, heeds_support=True)


class PricedCuts(WorstCaseCuts):
    """A point ends in the price, so that a cut takes one c-transform in place of a search."""

    def __init__(self, problem: HasPredictions, near: Decision) -> None:
        super().__init__(problem, near)
        budget = self.ambiguity_set.budget
        price = MultiplierSearch(*self._loss_of(self._decision_at(self.start))).prices.of_budget
        premium = max(price * budget, _LEAST_PREMIUM * self.size)
        self.price_unit = math.sqrt(premium * self.size) / budget
        self.start = np.append(self.start, price / self.price_unit + JITTER)

    def _response(self, point: Array) -> Response:
        sampled_loss, transform = self._loss_of(self._decision_at(point))
        price = max(point[-1], _LEAST_PRICE) * self.price_unit
        moved = transform.at(price)
        reweighting = self.ambiguity_set.reweighting_stage.best(moved.values, price)
        plan = transform.plan(Atoms.one_each(reweighting.mass, moved, transform))
        unspent = self.ambiguity_set.budget - reweighting.cost - reweighting.mass @ moved.costs
        return Response(sampled_loss, sampled_loss.with_tangent_cuts(plan), price, unspent)

    def cut_at(self, point: Array) -> Cut:
        response = self._response(point)
        cut = self._cut_of(point, response)
        # Below the least price the function is continued by a line that leads back.
        below = min(point[-1] - _LEAST_PRICE, 0)
        slope = min(response.unspent, 0) - self.ambiguity_set.budget if below else response.unspent
        slope *= self.price_unit / self.size
        return Cut(point, cut.value + slope * below, np.append(cut.gradient, slope))


def _contrasts(n_rows: int) -> Array:
    """An orthonormal basis for changes of the rows of coefficients. Those of several classes keep their sum."""
    if n_rows == 1:
        return np.ones((1, 1))
    return np.linalg.qr(np.eye(n_rows, n_rows - 1) - 1 / n_rows)[0]
