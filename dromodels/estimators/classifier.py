"""Robust linear classification as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from dromodels.ambiguity.balls import Ball, WassersteinBall, require_ball
from dromodels.ambiguity.costs import SoftBallCost, as_norm, as_units
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.convex.norms import Norm
from dromodels.estimators.base import LinearEstimator
from dromodels.estimators.criteria import Misclassification
from dromodels.estimators.fitting import Fitter, as_radius, as_seconds, read_units
from dromodels.estimators.validation import new_data, scoring_data, training_data
from dromodels.inputs import Array, InputError, as_choice, as_number, as_vector, as_weights
from dromodels.labels import in_order
from dromodels.problems.classification import Classification, encoded
from dromodels.sparsity import row_keys, side_by_side


class RobustClassifier(ClassifierMixin, LinearEstimator):
    """A linear classifier that does best against a ball of distributions around the training data.

    Parameters
    ----------
    loss_function : "logistic" or "hinge"
    ambiguity : any ball, or None for a `WassersteinBall` of order 1 and norm 2
    radius : a float, "auto" or None
        A float replaces the ball's radius, and "auto" chooses it by cross-validation.
        None keeps the ball's own, and without a ball is "auto".
    units : "auto", None, or one length for each feature, in their order or by label
        "auto" is each feature's standard deviation. None keeps the ball's own; without a ball it is "auto" if the
        radius is chosen, and otherwise the data's own units.
    class_weight : "balanced", a dict from classes to weights, or None. It multiplies `sample_weight`.
    coef_bound : a bound on the 2-norm of the coefficients, or None
    fit_intercept : bool
    support : a `Box` or `Polyhedron` that the features may not leave in training, or None
    cv, time_limit, random_state, n_jobs : as for `RobustQuantileRegressor`. Shuffled folds are stratified.

    Attributes
    ----------
    classes_, coef_, intercept_ : shaped as in scikit-learn's linear classifiers
    solution_ : the certificate and the worst case
    radius_, units_ : passing them back reproduces the fit
    cv_results_ : a data frame of the cross-validation curve, or None.
    """

    def __init__(
        self,
        loss_function: str = "logistic",
        ambiguity: Ball | None = None,
        *,
        coef_bound: float | None = None,
        fit_intercept: bool = True,
        support: Any = None,
        radius: Any = None,
        units: Any = None,
        class_weight: Any = None,
        cv: Any = 5,
        time_limit: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss_function = loss_function
        self.ambiguity = ambiguity
        self.coef_bound = coef_bound
        self.fit_intercept = fit_intercept
        self.support = support
        self.radius = radius
        self.units = units
        self.class_weight = class_weight
        self.cv = cv
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows that share a label in `groups` stay together in the folds, and in the resamples of `summary`."""
        ball, radius, is_automatic = self._ball()
        data, labels = training_data(self, X, y, sample_weight)
        try:
            check_classification_targets(data.y)
        except ValueError as error:
            raise InputError(str(error)) from None
        options = {name: getattr(self, name) for name in ("loss_function", "coef_bound", "fit_intercept", "support")}
        problem = Classification(data.x, data.y, ambiguity=ball, weights=data.weights, labels=labels, **options)
        if self.class_weight is not None:
            problem = _with_class_weights(problem, self.class_weight)
        fitter = Fitter(problem, self._settings(data, groups, is_automatic))
        fit = fitter.fit(fitter.problem, radius, Misclassification(), as_seconds(self.time_limit), _with_repeats_merged)
        self._keep([fit])
        self.classes_ = problem.classes
        self.coef_ = np.array(fit.solution.decision["coef"], ndmin=2)
        self.intercept_ = np.array(fit.solution.decision["intercept"], ndmin=1)
        self.radius_ = fit.radius
        self.solution_ = fit.solution
        self.cv_results_ = None if fit.curve is None else pd.DataFrame(fit.curve)
        return self

    def _ball(self) -> tuple[Ball, float | None, bool]:
        """The ball; its radius, or None to choose it; and whether its units are the automatic ones."""
        if self.ambiguity is None:
            radius = None if self.radius is None else as_radius(self.radius)
            units, is_automatic = read_units(self.units, radius is None)
            return WassersteinBall(0, units=units), radius, is_automatic
        require_ball(self.ambiguity)
        ball = self.ambiguity.evaluated()
        radius = ball.radius if self.radius is None else as_radius(self.radius)
        if self.units is not None and not isinstance(ball.stages()[1], SoftBallCost):
            raise InputError(f"units measure moves by a norm, and this {type(ball).__name__} has none. Leave them out.")
        units, is_automatic = read_units(self.units, chooses_radius=False)
        return ball if units is None else ball.with_units(units), radius, is_automatic

    def _outer_index(self) -> pd.Index | None:
        return pd.Index(self.classes_, name="class") if len(self.coef_) > 1 else None

    def decision_function(self, X: Any) -> Array:
        """Each class's score; with two classes, the second's lead over the first."""
        scores = new_data(self, X).values @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def _scores(self, x: Any) -> Array:
        """A column for every class. With two classes, the first scores 0."""
        scores = self.decision_function(x)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> Array:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: self.loss_function == "logistic")
    def predict_proba(self, X: Any) -> Array:
        return softmax(self._scores(X), axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted correctly."""
        data = scoring_data(self, X, y, sample_weight)
        return float(super().score(data.x, data.y, data.weights))

    def attacked_accuracy(
        self,
        X: Any,
        y: Any,
        distance: float,
        norm: float | None = None,
        units: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """The exact share of rows that stay correct under every move of ‖Δ / units‖ ≤ distance.

        `norm` and `units` default to those of `ambiguity`, or else to the Euclidean norm in the data's own units.
        Pass `units_` to measure in the automatic ones. Moves ignore the support.
        """
        data = scoring_data(self, X, y, sample_weight)
        scores = self._scores(data.x)
        attack_norm = self._attack_norm(norm, units)
        _, codes = encoded(data.y, len(scores), self.classes_)
        coef = np.vstack([np.zeros_like(self.coef_), self.coef_]) if len(self.coef_) == 1 else self.coef_
        # Each rival class can gain on the true one by the distance times the dual norm of their difference.
        gains = as_number("distance", distance, 0) * attack_norm.dual(coef[:, None] - coef)
        stays_correct = (scores + gains[codes]).argmax(axis=1) == codes
        return float(as_weights(data.weights, len(codes)) @ stays_correct)

    def _attack_norm(self, order: float | None, units: Any) -> Norm:
        ball, _, _ = self._ball()
        _, cost = ball.stages()
        if order is None:
            order = getattr(cost, "norm", 2)
        if units is None:
            units = ball.given_units
        units = in_order("units", as_units(units) or np.ones(self.n_features_in_), self.feature_axis_)
        return Norm(as_norm(order), as_vector("units", units, self.n_features_in_, "feature"))


def _with_class_weights(problem: Classification, class_weight: Any) -> Classification:
    weights = np.ones(len(problem.codes)) if problem.weights is None else np.asarray(problem.weights, float)
    if isinstance(class_weight, Mapping):
        factors = _class_factors(class_weight, problem.classes.tolist())
    else:
        as_choice("class_weight, unless it is a dict,", class_weight, ["balanced"])
        totals = np.bincount(problem.codes, weights)
        factors = totals.mean() / np.where(totals > 0, totals, np.inf)
    return problem.changed(weights=weights * factors[problem.codes])


def _class_factors(class_weight: Mapping[Any, Any], classes: list[Any]) -> Array:
    """As in scikit-learn, a key that is no class is a slip only if some class has no key: a fold may lack a class."""
    unknown = [key for key in class_weight if key not in classes]
    if unknown and not all(each in class_weight for each in classes):
        raise InputError(f"class_weight has {unknown[0]!r}, which is not one of the classes {classes!s:.200}.")
    return np.array([as_number(f"class_weight[{each!r}]", class_weight.get(each, 1), 0) for each in classes])


def _with_repeats_merged(problem: Classification) -> Classification:
    """Give each repeated row's weight to its first copy, so that weights and repeats give one and the same fit."""
    if isinstance(problem.ambiguity_set.transport_stage, FiniteTransport):
        # Each row has costs of its own, so equal rows are not repeats.
        return problem
    keys = row_keys(side_by_side(problem.samples, problem.codes))
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    return problem.changed(weights=np.bincount(first[copies], problem.ambiguity_set.weights, len(keys)))
