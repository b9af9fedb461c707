"""Linear predictions where Newton's method does not serve: in a box that binds, or under an unusual norm.

The dual is minimised as a function of the coefficients and the price alone. Each evaluation is one exact c-transform,
whose moves give a cut. A mixture of the last cuts is the saddle point's plan.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import TransportPlan, mixture
from dromodels.certificate.bounds import closed_gap
from dromodels.certificate.minorant import LinearMinorant
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, Problem, Request, Route
from dromodels.losses.box_transform import stops_linear_moves
from dromodels.losses.c_transform import Atoms, CTransform
from dromodels.losses.logistic_loss import SampledLogistic
from dromodels.losses.loss import SampledLoss
from dromodels.losses.max_affine import SampledMaxAffine
from dromodels.routes.margins import HasMargins
from dromodels.routes.structured import STRUCTURED
from dromodels.solvers.structured.linear_algebra import whitening
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from dromodels.solvers.structured.quasi_newton import Cut, Mixture, QuasiNewton

# Below this many numbers in the samples, a loss with kinks is solved sooner by its explicit dual.
_FEWEST_CELLS = 10_000
# The final plan has up to one copy of the samples for each coefficient. This many numbers take 400 MB.
_MOST_CELLS_IN_PLAN = 50_000_000
# A loss bends over a change in the predictions of about this many times its mean.
_BEND_WIDTH = 3.0
# A classifier's loss has no units. Without any fit it is at most 1, and below this its gap is judged absolutely.
_SMALL_LOSS = 1e-4
# The start is moved by about this much, since the fit without the box may lie on a kink.
_JITTER = 1e-2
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


class DualDescentRoute(Route):
    def takes(self, problem: Problem, request: Request) -> bool:
        if not (isinstance(problem, HasPredictions) and request.solver in ("auto", STRUCTURED)):
            return False
        ambiguity_set = problem.ambiguity_set
        n_rows, n_columns = ambiguity_set.samples.shape
        if ambiguity_set.transport is None or n_rows * n_columns**2 > _MOST_CELLS_IN_PLAN:
            return False
        if not problem.has_one_margin or problem.fixed_vector is not None:
            return False
        sampled_loss = problem.loss_of(problem.zero_decision()).on(ambiguity_set)
        is_smooth = isinstance(sampled_loss, SampledLogistic)
        if ambiguity_set.support is None:
            return is_smooth
        if not (is_smooth or (isinstance(sampled_loss, SampledMaxAffine) and _has_large_dual(ambiguity_set))):
            return False
        return stops_linear_moves(ambiguity_set) and sampled_loss.c_transform_within_support() is not None

    def candidates(self, problem: HasPredictions, request: Request) -> Iterator[Candidate]:
        start = problem.zero_decision() if request.earlier is None else problem.feasible(request.earlier.decision)
        dual = _Dual(problem, start)
        descent = QuasiNewton(dual.cut_at, dual.start)
        for found in descent.mixtures(closed_gap(), request.deadline):
            yield dual.candidate(descent.best.point, found)


def _has_large_dual(ambiguity_set: AmbiguitySet) -> bool:
    """It has a multiplier for each number in the samples, unless the cost is linear in the 1-norm."""
    transport = ambiguity_set.transport
    assert transport is not None
    return ambiguity_set.samples.size >= _FEWEST_CELLS and not (transport.is_linear and transport.splits_by_coordinate)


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
        transport = ambiguity_set.transport
        assert transport is not None
        self.n_features = len(near["coef"])
        self.origin = np.append(near["coef"], near["intercept"])[: self.n_features + problem.fit_intercept]
        self.coef_bound = problem.margins().coef_bound or math.inf
        # Where moves can be endless, the dual is infinite below some price. So each evaluation finds its own.
        self.finds_prices = ambiguity_set.support is None and transport.is_linear

        worst_case = MultiplierSearch(*self._loss_of(near)).found.upper
        is_regression = ambiguity_set.n_responses > 0
        self.size = max(worst_case, TINY if is_regression else _SMALL_LOSS)
        self.basis = _BEND_WIDTH * (self.size if is_regression else 0.5) * whitening(self._moved_design())
        self.start = _JITTER * np.cos(np.arange(self.basis.shape[1]))
        self.price_unit = 0.0
        if ambiguity_set.is_priced and not self.finds_prices:
            price = MultiplierSearch(*self._loss_of(self._decision_at(self.start))).prices.of_budget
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

    def _loss_of(self, decision: Decision) -> tuple[SampledLoss, CTransform]:
        sampled_loss = self.problem.loss_of(decision).on(self.ambiguity_set)
        return sampled_loss, sampled_loss.c_transform_within_support() or sampled_loss.c_transform()

    def _response(self, point: Array) -> _Response:
        sampled_loss, transform = self._loss_of(self._decision_at(point))
        if self.finds_prices:
            plan = MultiplierSearch(sampled_loss, transform).plan()
            return _Response(sampled_loss, sampled_loss.with_tangent_cuts(plan), self.ambiguity_set.budget)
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
            # This penalty is exact: by Slater's bound, the multiplier is at most the loss without a fit over the bound.
            value += length / self.coef_bound - 1
            slopes[: self.n_features] += decision["coef"] / (length * self.coef_bound)
        gradient = slopes @ self.basis
        if self.price_unit:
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
