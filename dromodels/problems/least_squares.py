"""Distributionally robust least squares. At order 2 it is the square-root lasso or ridge."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.bounds import closed_gap
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, LossSizes
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.square import Square, require_finite
from dromodels.losses.squared import SquaredLoss
from dromodels.problems.base import Labels
from dromodels.problems.coefficient_bounds import CoefficientBound, regression_bound
from dromodels.problems.presolved import SMALL_SHARE
from dromodels.problems.regression import PerturbedRegression
from dromodels.solvers.structured.margins import Margins, SquaredLink
from dromodels.solvers.structured.second_moments import least_squares
from dromodels.sparsity import is_sparse, last_column

# A fit is exact if it leaves this share of the variance of y: residuals in the eighth digit.
_EXACT_FIT = 1e-16


@dataclass(frozen=True, eq=False, repr=False)
class LeastSquares(PerturbedRegression):
    """min over coef and intercept of the worst-case mean of (y − x @ coef − intercept)².

    With `perturb="features"` only x moves. The support covers x; `units` has d + 1 entries, y last.
    """

    x: Any
    y: Any
    _: KW_ONLY
    ambiguity: Ball
    perturb: str = "all"
    fit_intercept: bool = True
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)

    def __post_init__(self) -> None:
        self._read()

    def _ambiguity_set(self) -> AmbiguitySet:
        ambiguity_set = super()._ambiguity_set()
        remedy = ". A support covers only x, so it needs perturb='features'"
        require_finite(ambiguity_set, np.arange(len(self.columns)), remedy if self.perturb == "all" else "")
        return ambiguity_set

    @property
    def goal(self) -> str:
        return f"Fit the mean of {self.response} with the least worst-case mean squared error."

    def loss_of(self, decision: Decision) -> Loss:
        residual = Square.of(np.append(-decision["coef"], 1.0), -decision["intercept"])
        return SquaredLoss((residual.named("residual"),))

    def margins(self) -> Margins:
        return self._margins(SquaredLink())

    @property
    def has_one_margin(self) -> bool:
        return self._keeps_squares_finite()

    def _score_derivatives(self) -> Array:
        """The scores are the residual, and an affine part of 0."""
        return np.array([[-1.0], [0.0]])

    def _coefficient_bound(self, coef: Array, upper: float) -> CoefficientBound | None:
        # Moving all mass by ℓ away from the fit gives a loss of at least (ℓ ‖β‖_*)².
        return regression_bound(self, coef, np.sqrt(max(upper, 0.0)))

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        """The plan's own cuts; or else those at its least-squares fit, which are the best that its points give."""
        if is_sparse(self.samples):
            # The moved points would be dense.
            yield from super().lower_bounds(sampled_loss, plan, decision, upper, deadline)
            return
        bound = self._bound(self.minorant(sampled_loss, plan, decision), decision, upper, carefully=False)
        if bound >= upper * (1 - closed_gap()):
            yield bound
        fit = self._fit_to(plan)
        refitted = self.loss_of(fit).on(self.ambiguity_set)
        for other in super().lower_bounds(refitted, refitted.with_tangent_cuts(plan), fit, upper, deadline):
            yield max(bound, other)

    def _fit_to(self, plan: TransportPlan) -> Decision:
        points = plan.points(self.ambiguity_set.samples)
        intercept_column = np.ones(len(points)) if self.fit_intercept else None
        theta = least_squares(Margins(points[:, :-1], points[:, -1], intercept_column, plan.mass, SquaredLink()))
        return {"coef": theta[: len(self.dims)], "intercept": theta[-1] if self.fit_intercept else 0.0}

    def gap_size(self, sizes: LossSizes) -> float:
        """An exact fit has no loss, so it is judged against the variation of y."""
        weights = self.ambiguity_set.point_weights
        y = last_column(self.ambiguity_set.samples)
        variance = float(weights @ (y - weights @ y) ** 2)
        is_exact = sizes.sampled_loss.mean_size <= _EXACT_FIT * variance and not self.ambiguity_set.units.any()
        return max(sizes.size, SMALL_SHARE * variance if is_exact else sizes.sampled_loss.size)

    def _is_penalised(self, ball: WassersteinBall) -> bool:
        return ball.order == 2 or ball.radius == 0

    def _merges_rows(self) -> bool:
        return super()._merges_rows() and self.ambiguity_set.wasserstein_order in (None, 2)

    def _rows_on_kink(self, candidate: Candidate) -> None:
        """A square has no kink."""
