"""scikit-learn's checks on an estimator's input, with our errors and warnings."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from dromodels.certify.solution import Solution, Status
from dromodels.inputs import Array, InputError, as_array, as_table
from dromodels.problems.base import Labels

MOST_DENSE_CELLS = 200_000_000


def _validated(estimator: Any, *data: Any, **options: Any) -> Any:
    if hasattr(data[0], "toarray") and data[0].shape[0] * data[0].shape[-1] > MOST_DENSE_CELLS:
        raise InputError(
            f"X is sparse, but is made dense, and the limit is {MOST_DENSE_CELLS:,} cells. Use fewer columns."
        )
    if hasattr(data[0], "columns"):
        as_array("X", data[0], copy=False)
    try:
        return validate_data(estimator, *data, accept_sparse=True, ensure_all_finite=False, **options)
    except ValueError as error:
        raise InputError(str(error)) from None


def training_data(estimator: Any, x: Any, y: Any, **options: Any) -> tuple[Array, Array, Labels]:
    if options.get("y_numeric") and getattr(getattr(y, "dtype", None), "kind", "") == "f":
        as_array("y", y, copy=False)
    x, y = _validated(estimator, x, y, **options)
    names = getattr(estimator, "feature_names_in_", None)
    return as_table("X", x, copy=False), y, Labels(None if names is None else list(names))


def new_data(estimator: Any, x: Any) -> Array:
    check_is_fitted(estimator)
    return as_table("X", _validated(estimator, x, reset=False), copy=False)


def warn_unless_certified(solution: Solution) -> None:
    if not solution.decision:
        raise InputError(f"No solver found a fit. Rescale the data. {' '.join(solution.notes)}")
    if solution.status != Status.OPTIMAL:
        message = f"The fit is not certified: its gap is {solution.gap:.1e}. {' '.join(solution.notes)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
