"""The names in an instance file, and the sets that index each parameter."""

from dataclasses import fields
from typing import Any

from dromodels.ambiguity.balls import DivergenceBall, RegularizedBall, TransportBall, WassersteinBall
from dromodels.convex.divergences import DIVERGENCES
from dromodels.convex.penalties import PENALTIES
from dromodels.io.formats import FORMATS

SETS = ("SAMPLES", "DIMS", "PIECES", "FACETS", "LIMITS")
BALLS = {
    "wasserstein": WassersteinBall,
    "transport": TransportBall,
    "divergence": DivergenceBall,
    "regularized": RegularizedBall,
}
# `param divergence := alpha` picks a class, whose field `order` is then `param divergence_order`.
FAMILIES: dict[str, dict[str, Any]] = {"divergence": DIVERGENCES, "penalty": PENALTIES}

# The parameters that all problems share: those of the ball, the weights and the support.
_SHARED_SCALARS = ("problem", "ambiguity", "radius", "order", "norm", "delta", "penalty", "divergence", "y_unit")
_SHARED_INDEXED = {
    "weight": ("SAMPLES",),
    "transport_cost": ("SAMPLES", "SAMPLES"),
    "units": ("DIMS",),
    "lower": ("DIMS",),
    "upper": ("DIMS",),
    "support_matrix": ("FACETS", "DIMS"),
    "support_bound": ("FACETS",),
}


def shapes() -> dict[str, tuple[str, ...]]:
    """Every parameter, including those of divergences and penalties that users have registered."""
    found: dict[str, tuple[str, ...]] = dict.fromkeys(_SHARED_SCALARS, ())
    for family, members in FAMILIES.items():
        found |= {f"{family}_{field.name}": () for member in members.values() for field in fields(member)}
    for form in FORMATS.values():
        found |= {field.name: field.sets for field in (*form.fields, *form.loss_fields)}
    return found | _SHARED_INDEXED
