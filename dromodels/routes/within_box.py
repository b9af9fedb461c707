"""Two-class logistic loss in a box that binds.

The dual is minimised as a function of the coefficients and the price alone. Each evaluation is one exact c-transform,
whose moves give a cut. A mixture of the last cuts is the saddle point's plan.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan, mixture
from dromodels.certificate.bounds import closed_gap
from dromodels.certificate.minorant import LinearMinorant
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, Problem, Request, Route
from dromodels.losses.c_transform import Atoms, CTransform
from dromodels.losses.logistic_box import has_box_transform
from dromodels.losses.logistic_loss import SampledLogistic
from dromodels.losses.loss import SampledLoss
from dromodels.routes.margins import HasMargins
from dromodels.routes.structured import STRUCTURED
from dromodels.solvers.structured.linear_algebra import whitening
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from dromodels.solvers.structured.quasi_newton import Cut, Mixture, QuasiNewton

# The start is moved by about this much, since the fit without the box may lie on a kink.
_JITTER = 1e-2
# The price's unit assumes that moves add at least this share to the loss.
_LEAST_PREMIUM = 1e-6
# In that unit. At the price 0, a divergence has no best reweighting.
_LEAST_PRICE = 1e-9
# The loss's typical second derivative.
_CURVATURE = 0.2
# By Slater's bound, the multiplier of `coef_bound` is at most the loss without any fit, divided by that bound.
_LOSS_WITHOUT_FIT = math.log(2)
# The loss has no units, and is about 1 without any fit.
_LEAST_SIZE = 1e-4


class HasPredictions(HasMargins):
    """The decision is `coef` and `intercept`."""

    fit_intercept: bool

    @abstractmethod
    def minorant(self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision) -> LinearMinorant:
        """The mean of the plan's cuts, as a function of the decision."""


class WithinBoxRoute(Route):
    """Other losses gain nothing: a hinge takes thousands of steps, and a square's c-transform is slow."""

    def takes(self, problem: Problem, request: Request) -> bool:
        if not (isinstance(problem, HasPredictions) and request.solver in ("auto", STRUCTURED)):
            return False
        if not (problem.has_one_margin and has_box_transform(problem.ambiguity_set)):
            return False
        sampled_loss = problem.loss_of(problem.zero_decision()).on(problem.ambiguity_set)
        return isinstance(sampled_loss, SampledLogistic) and sampled_loss.c_transform_within_support() is not None

    def candidates(self, problem: HasPredictions, request: Request) -> Iterator[Candidate]:
        start = problem.zero_decision() if request.earlier is None else problem.feasible(request.earlier.decision)
        dual = _Dual(problem, start)
        descent = QuasiNewton(dual.cut_at, dual.start)
        for found in descent.mixtures(closed_gap(), request.deadline):
            yield dual.candidate(descent.best.point, found)


class _Response(NamedTuple):
    """What the ball does best against a decision at a price."""

    sampled_loss: SampledLoss
    plan: TransportPlan
    spent: float


class _Dual:
    """A point has a change of the coefficients, and then any price. In its units all curvatures are about 1."""

    def __init__(self, problem: HasPredictions, near: Decision) -> None:
        self.problem = problem
        self.ambiguity_set = ambiguity_set = problem.ambiguity_set
        self.n_features = len(near["coef"])
        self.origin = np.append(near["coef"], near["intercept"])[: self.n_features + problem.fit_intercept]
        self.size = max(problem.loss_of(near).on(ambiguity_set).size, _LEAST_SIZE)
        self.basis = math.sqrt(self.size / _CURVATURE) * whitening(self._moved_design())
        self.coef_bound = problem.margins().coef_bound or math.inf
        self.start = _JITTER * np.cos(np.arange(self.basis.shape[1]))
        self.price_unit = 0.0
        if ambiguity_set.is_priced:
            price = MultiplierSearch(*self._loss_at(self.start)).prices.of_budget
            premium = max(price * ambiguity_set.budget, _LEAST_PREMIUM * self.size)
            self.price_unit = math.sqrt(premium * self.size) / ambiguity_set.budget
            self.start = np.append(self.start, price / self.price_unit + _JITTER)

    def _moved_design(self) -> Array:
        """A row for each coefficient, whose products are about the second moments of the moved samples."""
        ambiguity_set = self.ambiguity_set
        design = np.ones((len(self.origin), len(ambiguity_set.samples)))
        design[: self.n_features] = ambiguity_set.samples[:, : self.n_features].T
        moves = ambiguity_set.common_distance * ambiguity_set.units[: self.n_features] / math.sqrt(self.n_features)
        return np.hstack([design * np.sqrt(ambiguity_set.weights), np.eye(len(design), self.n_features) * moves])

    def _decision_at(self, point: Array) -> Decision:
        theta = self.origin + self.basis @ point[: self.basis.shape[1]]
        return {"coef": theta[: self.n_features], "intercept": theta[self.n_features :].sum()}

    def _price_at(self, point: Array) -> float:
        return max(point[-1], _LEAST_PRICE) * self.price_unit

    def _loss_at(self, point: Array) -> tuple[SampledLoss, CTransform]:
        sampled_loss = self.problem.loss_of(self._decision_at(point)).on(self.ambiguity_set)
        transform = sampled_loss.c_transform_within_support()
        assert transform is not None
        return sampled_loss, transform

    def _response(self, point: Array) -> _Response:
        sampled_loss, transform = self._loss_at(point)
        price = self._price_at(point)
        moved = transform.at(price)
        reweighting = self.ambiguity_set.reweighting_stage.best(moved.values, price)
        plan = transform.plan(Atoms.one_each(reweighting.mass, moved, transform))
        spent = reweighting.cost + reweighting.mass @ moved.costs
        return _Response(sampled_loss, sampled_loss.with_tangent_cuts(plan), spent)

    def cut_at(self, point: Array) -> Cut:
        sampled_loss, plan, spent = self._response(point)
        decision = self._decision_at(point)
        minorant = self.problem.minorant(sampled_loss, plan, decision)
        unspent = self.ambiguity_set.budget - spent
        value = plan.mass @ minorant.values + self._price_at(point) * unspent
        (slopes,) = minorant.gradient(plan.mass)
        if (length := np.linalg.norm(decision["coef"])) > self.coef_bound:
            penalty = _LOSS_WITHOUT_FIT / self.coef_bound
            value += penalty * (length - self.coef_bound)
            slopes[: self.n_features] += penalty * decision["coef"] / length
        gradient = slopes @ self.basis
        if self.ambiguity_set.is_priced:
            # Below the least price the function is continued by a line that leads back.
            below = min(point[-1] - _LEAST_PRICE, 0) * self.price_unit
            slope = min(unspent, 0) - self.ambiguity_set.budget if below else unspent
            value += slope * below
            gradient = np.append(gradient, slope * self.price_unit)
        return Cut(point, value / self.size, gradient / self.size)

    def candidate(self, point: Array, found: Mixture) -> Candidate:
        """The plans are found again, since keeping one for each cut would take too much memory."""
        plan = mixture([self._response(cut.point).plan for cut in found.cuts], found.shares)
        return Candidate(self._decision_at(point), STRUCTURED, plan, self._price_at(point), heeds_support=True)
