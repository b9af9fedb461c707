"""The names in an instance file, and the sets that index each parameter."""

from dataclasses import fields
from typing import Any

from dromodels.ambiguity.balls import DivergenceBall, RegularizedBall, TransportBall, WassersteinBall
from dromodels.convex.divergences import DIVERGENCES
from dromodels.convex.penalties import PENALTIES

SETS = ("SAMPLES", "DIMS", "PIECES", "FACETS")
PROBLEMS = (
    "worst_case",
    "finite_support",
    "quantile_regression",
    "fixed_design",
    "classification",
    "portfolio",
    "newsvendor",
)
# The parameter that a table's target column fills.
TARGETS = {"finite_support": "loss", "quantile_regression": "y", "fixed_design": "y", "classification": "y"}
BALLS = {
    "wasserstein": WassersteinBall,
    "transport": TransportBall,
    "divergence": DivergenceBall,
    "regularized": RegularizedBall,
}
# `param divergence := alpha` picks a class, whose field `order` is then `param divergence_order`.
FAMILIES: dict[str, dict[str, Any]] = {"divergence": DIVERGENCES, "penalty": PENALTIES}

_SCALARS = (
    "problem ambiguity radius order norm delta penalty divergence quantile perturb fit_intercept y_unit "
    "loss_function coef_bound risk_aversion cvar_level capacity"
)
_INDEXED = {
    "x": ("SAMPLES", "DIMS"),
    "y": ("SAMPLES",),
    "weight": ("SAMPLES",),
    "loss": ("SAMPLES",),
    "transport_cost": ("SAMPLES", "SAMPLES"),
    "slope": ("PIECES", "DIMS"),
    "intercept": ("PIECES",),
    "support_matrix": ("FACETS", "DIMS"),
    "support_bound": ("FACETS",),
    **dict.fromkeys(["lower", "upper", "units", "holding", "shortage"], ("DIMS",)),
}


def shapes() -> dict[str, tuple[str, ...]]:
    """Every parameter, including those of divergences and penalties that users have registered."""
    own = [
        f"{family}_{each.name}"
        for family, kinds in FAMILIES.items()
        for kind in kinds.values()
        for each in fields(kind)
    ]
    return {**dict.fromkeys([*_SCALARS.split(), *own], ()), **_INDEXED}
