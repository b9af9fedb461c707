"""The vocabulary in which a penalty or a divergence states its epigraph, without Pyomo."""

from typing import Protocol

from dromodels.inputs import Expr

SECOND_ORDER = "second_order"  # (t, u...): ‖u‖₂ ≤ t
POWER = "power"  # (x, y, z): z ≤ xᵃ y¹⁻ᵃ
EXPONENTIAL = "exponential"  # (x, y, z): y exp(x / y) ≤ z


class Cones(Protocol):
    """Adds variables and constraints to a model. Each `name` is used once in an epigraph.

    Arguments are affine. Those that a cone needs non-negative must be non-negative variables,
    positive multiples of them, or constants, so that nonlinear solvers stay in the domain.
    """

    def variable(self, name: str, *, signed: bool = False) -> Expr:
        """A new variable, non-negative unless `signed`."""

    def at_most(self, name: str, smaller: Expr, larger: Expr) -> None:
        """smaller ≤ larger."""

    def power(self, name: str, x: Expr, y: Expr, z: Expr, exponent: float) -> None:
        """z ≤ xᵃ y¹⁻ᵃ, with a = `exponent` in (0, 1) and x, y, z ≥ 0."""

    def exponential(self, name: str, x: Expr, y: Expr, z: Expr) -> None:
        """y exp(x / y) ≤ z, with y, z ≥ 0."""


def above(cones: Cones, name: str, *floors: Expr) -> Expr:
    """A new variable that is at least 0 and at least each of `floors`."""
    variable = cones.variable(name)
    for number, floor in enumerate(floors):
        cones.at_most(f"{name}_floor{number or ''}", floor, variable)
    return variable
