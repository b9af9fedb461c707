"""Finds our estimator within scikit-learn's wrappers, without importing them."""

from typing import Any


def innermost(estimator: Any) -> Any:
    """The last step of a `Pipeline`, the best estimator of a search, or a `TransformedTargetRegressor`'s own."""
    if hasattr(estimator, "named_steps"):
        return innermost(estimator[-1])
    for name in ("best_estimator_", "regressor_"):
        if hasattr(estimator, name):
            return innermost(getattr(estimator, name))
    return estimator
