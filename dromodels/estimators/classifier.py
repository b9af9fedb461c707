"""Robust linear classification as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.costs import as_norm, as_units
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.convex.norms import Norm
from dromodels.estimators.validation import new_data, scoring_data, training_data, warn_unless_certified
from dromodels.inputs import Array, InputError, as_number, as_vector, as_weights
from dromodels.labels import in_order
from dromodels.problems.classification import Classification, encoded
from dromodels.workflow.solving import solve


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """A linear classifier that does best against a ball of distributions around the training data.

    Parameters
    ----------
    loss_function : "logistic" or "hinge"
    ambiguity : any ball. The default is `WassersteinBall(0.01)`, which suits standardised features.
    coef_bound : a bound on the 2-norm of the coefficients, or None
    fit_intercept : bool
    support : a `Box` or `Polyhedron` that the features may not leave in training, or None

    Attributes
    ----------
    classes_, coef_, intercept_ : shaped as in scikit-learn's linear classifiers
    solution_ : the certificate and the worst case
    """

    def __init__(
        self,
        loss_function: str = "logistic",
        ambiguity: Ball | None = None,
        *,
        coef_bound: float | None = None,
        fit_intercept: bool = True,
        support: Any = None,
    ) -> None:
        self.loss_function = loss_function
        self.ambiguity = ambiguity
        self.coef_bound = coef_bound
        self.fit_intercept = fit_intercept
        self.support = support

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _ball(self) -> Ball:
        return WassersteinBall(0.01) if self.ambiguity is None else self.ambiguity

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data, labels = training_data(self, X, y, sample_weight)
        try:
            check_classification_targets(data.y)
        except ValueError as error:
            raise InputError(str(error)) from None
        options = self.get_params() | {"ambiguity": self._ball()}
        problem = Classification(data.x, data.y, weights=data.weights, labels=labels, **options)
        self.solution_ = solve(_with_repeats_merged(problem))
        warn_unless_certified(self.solution_)
        self.classes_ = problem.classes
        self.coef_ = np.array(self.solution_.decision["coef"], ndmin=2)
        self.intercept_ = np.array(self.solution_.decision["intercept"], ndmin=1)
        return self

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

        `norm` and `units` default to the ball's, or else to the Euclidean norm. Moves ignore the support.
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
        _, cost = self._ball().stages()
        if order is None:
            order = getattr(cost, "norm", 2)
        if units is None:
            units = self._ball().given_units
        units = in_order("units", as_units(units) or np.ones(self.n_features_in_), self.feature_axis_)
        return Norm(as_norm(order), as_vector("units", units, self.n_features_in_, "feature"))


def _with_repeats_merged(problem: Classification) -> Classification:
    """Give each repeated row's weight to its first copy, so that weights and repeats give one and the same fit."""
    if isinstance(problem.ambiguity_set.transport_stage, FiniteTransport):
        # Each row has costs of its own, so equal rows are not repeats.
        return problem
    # Rows sort much faster as strings of bytes. Adding 0 turns −0 into 0, whose bytes differ.
    rows = np.c_[problem.samples, problem.codes] + 0.0
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    return problem.changed(weights=np.bincount(first[copies], problem.ambiguity_set.weights, len(rows)))
