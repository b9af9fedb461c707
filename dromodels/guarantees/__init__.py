"""How far an in-sample worst case can be trusted: both papers' theorems, and a held-out bound."""

from dromodels.guarantees.bound import Bound
from dromodels.guarantees.classification import classification_bound
from dromodels.guarantees.covering import covering_bound, lambda_star
from dromodels.guarantees.held_out import held_out_bound
from dromodels.guarantees.quantile import (
    fixed_design_bound,
    fixed_design_radius,
    quantile_bound,
    quantile_radius,
    regularized_quantile_bound,
    robust_advantage,
)
from dromodels.guarantees.regularized import regularized_bound
from dromodels.guarantees.transport import transport_bound

__all__ = [
    "Bound",
    "classification_bound",
    "covering_bound",
    "fixed_design_bound",
    "fixed_design_radius",
    "held_out_bound",
    "lambda_star",
    "quantile_bound",
    "quantile_radius",
    "regularized_bound",
    "regularized_quantile_bound",
    "robust_advantage",
    "transport_bound",
]
