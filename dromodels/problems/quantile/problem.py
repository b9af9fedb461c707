"""Distributionally robust quantile regression (Zhang, Mao and Wang)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.supports import Support
from dromodels.convex.two_piece import TwoPiece
from dromodels.inputs import Array, InputError, as_number, store
from dromodels.interfaces import Candidate, Decision, Request
from dromodels.labels import by_label
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.problems.base import Labels
from dromodels.problems.coefficient_bounds import CoefficientBound, regression_bound
from dromodels.problems.quantile.targets import Responses
from dromodels.problems.regression import PerturbedRegression, Regression
from dromodels.problems.regression_units import with_regression_units
from dromodels.problems.uniqueness import COLLINEAR, not_unique
from dromodels.results.solution import Solution
from dromodels.routes.driver import solve_problem
from dromodels.solvers.structured.linear_algebra import whitening
from dromodels.solvers.structured.margins import Margins, TwoPieceLink


class _Regression(Regression):
    """The check loss of the residual."""

    quantile: float

    def _read(self) -> None:
        store(self, quantile=as_number("quantile", self.quantile, 0, 1, strict=True))
        super()._read()

    def _check_changes(self, fields: Mapping[str, Any]) -> None:
        if "quantile" in fields:
            store(self, quantile=as_number("quantile", self.quantile, 0, 1, strict=True))

    @property
    def goal(self) -> str:
        return f"Fit the {self.quantile:g}-quantile of {self.response} with the least worst-case check loss" + (
            "." if self.fixed_vector is None else ", keeping the coefficients of least squares."
        )

    def loss_of(self, decision: Decision) -> Loss:
        slopes = self.quantile - 1, self.quantile
        check_loss = Pieces.of_score(np.append(-decision["coef"], 1.0), -decision["intercept"], slopes, (0.0, 0.0))
        return MaxAffineLoss((check_loss.named("residual", "below", "above"),))

    def _coefficient_bound(self, coef: Array, upper: float) -> CoefficientBound | None:
        # Moving all mass by ℓ, up or down, gives a loss of at least min(α, 1 − α) ℓ ‖β‖_*.
        return regression_bound(self, coef, upper / min(self.quantile, 1 - self.quantile))

    def targets(self) -> Responses:
        return Responses(self)

    def margins(self) -> Margins:
        return self._margins(TwoPieceLink(self.quantile - 1, self.quantile))

    def _score_derivatives(self) -> Array:
        """The score is the residual."""
        return np.array([[-1.0]])

    def _theorem(self) -> TwoPiece:
        if not self._has_closed_forms():
            raise InputError("The closed forms hold for a WassersteinBall without a support. Use dm.solve instead.")
        assert isinstance(self.ambiguity, WassersteinBall)
        return TwoPiece(self.quantile - 1, self.quantile, 1 - self.quantile, self.ambiguity.order)

    def residual_radius(self, coef: Any) -> float:
        """radius · ‖(coef, −1)‖_*: the radius of the ball that the residuals see."""
        norm = self._norm()
        coef = by_label("coef", coef, self.column_axis)
        return 0.0 if norm is None else self.ambiguity.radius * float(norm.dual(np.append(coef, 1.0)))

    @property
    def penalty_constant(self) -> float:
        """c of Theorem 1: with an intercept, the optimum is the least check loss + c · residual_radius."""
        return self._theorem().constant

    def intercept_shift(self, coef: Any) -> float:
        """The robust intercept less the regularized one (Theorem 1)."""
        return self._theorem().shift * self.residual_radius(coef)

    def regularized_fit(self, solution: Solution | None = None) -> dict[str, Any]:
        """The minimiser of check loss + c · residual_radius. It has the robust fit's coefficients."""
        theorem = self._theorem()
        if not self.fit_intercept:
            # Order 1 penalises by max(α, 1 − α), so a smaller radius gives the penalty c.
            radius = self.ambiguity.radius * theorem.constant / theorem.steepest
            penalised = self.changed(ambiguity=replace(self.ambiguity, radius=radius, order=1))  # type: ignore[call-arg]
            return dict(solve_problem(penalised, Request()).decision)
        decision = (solution or solve_problem(self, Request())).decision
        return {**decision, "intercept": decision["intercept"] - self.intercept_shift(decision["coef"])}

    def _has_closed_forms(self) -> bool:
        return isinstance(self.ambiguity, WassersteinBall) and self.ambiguity_set.support is None

    def details(self, solution: Solution) -> list[tuple[str, str]]:
        if not (self._has_closed_forms() and self.fit_intercept and self.intercept_shift(solution.decision["coef"])):
            return []
        intercept = self.regularized_fit(solution)["intercept"]
        return [("regularized fit", f"the same coef, intercept {intercept:.10g}")]


@dataclass(frozen=True, eq=False, repr=False)
class QuantileRegression(_Regression, PerturbedRegression):
    """min over coef and intercept of the worst-case check loss of y − x @ coef − intercept.

    With `perturb="features"` only x moves. The support covers x; `units` has d + 1 entries, y last.
    """

    x: Any
    y: Any
    _: KW_ONLY
    quantile: float
    ambiguity: Ball
    perturb: str = "all"
    fit_intercept: bool = True
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)

    _changeable = (*Regression._changeable, "quantile")

    def __post_init__(self) -> None:
        self._read()

    def _is_penalised(self, ball: WassersteinBall) -> bool:
        return self.fit_intercept or ball.order == 1 or ball.radius == 0


@dataclass(frozen=True, eq=False, repr=False)
class FixedDesign(_Regression):
    """Least squares with a column of ones, then the robust quantile of its residuals (section 4).

    Only y moves, so `units` may be one number.
    """

    x: Any
    y: Any
    _: KW_ONLY
    quantile: float
    ambiguity: Ball
    weights: Any = None
    labels: Labels = field(default_factory=Labels)

    support = None
    _changeable = ("ambiguity", "weights", "quantile")

    def __post_init__(self) -> None:
        self._read()

    def _ball(self) -> Ball:
        ball = with_regression_units(self.ambiguity, self.column_axis, self.y_name, perturb="response")
        units = ball.given_units or ()
        return ball.with_units((1.0,) * len(self.dims) + units) if len(units) == 1 else ball

    def _ambiguity_set(self) -> AmbiguitySet:
        ambiguity_set = AmbiguitySet.around(self.samples, self.ambiguity, self.weights, n_responses=1, frozen=slice(-1))
        store(self, fixed_vector=_least_squares(self.samples, ambiguity_set.point_weights))
        return ambiguity_set

    def caveats(self, sampled_loss: SampledLoss, candidate: Candidate) -> list[str]:
        names = self._tied_columns(self.ambiguity_set.observed_rows, np.ones(len(self.dims), bool))
        if names:
            return [not_unique(names, COLLINEAR)]
        return super().caveats(sampled_loss, candidate)


def _least_squares(samples: Array, weights: Array) -> Array:
    """The coefficients of the last column on the others and an intercept. That of a constant column is 0."""
    centred = (samples - weights @ samples) * np.sqrt(weights)[:, None]
    varies = np.ptp(samples[weights > 0, :-1], axis=0) > 0
    design = np.where(varies[:, None], centred[:, :-1].T, 0.0)
    basis = whitening(design)
    coef = np.zeros(len(design))
    # The second pass removes the error of the normal equations.
    for _ in range(2):
        residuals = centred[:, -1] - coef @ design
        coef = coef + basis @ (basis.T @ (design @ residuals))
    return coef
