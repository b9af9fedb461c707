"""Cones as ordinary smooth Pyomo constraints that remember which cone they are."""

import math
from collections.abc import Iterable
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.constraint import IndexedConstraint

from dromodels.convex.cones import EXPONENTIAL, POWER, SECOND_ORDER, above
from dromodels.inputs import Expr, is_symbolic

# A power cone of this exponent is the rotated second-order cone z² ≤ xy.
ROTATED_EXPONENT = 0.5
# At the apex, a solver that lets a square exceed its limit by 1e-8 lets the root exceed it by 1e-4. This factor on both
# sides leaves Ipopt errors of 1e-6. At 1e6, Gurobi's branch and bound begins to lose optima.
_SQUARES_FACTOR = 1e4


class ConeConstraint(IndexedConstraint):
    """Any nonlinear solver can take the constraints. A conic solver reads `arguments` instead.

    second_order (t, u...): ‖u‖₂ ≤ t.  power (x, y, z): z ≤ xᵃ y¹⁻ᵃ.  exponential (x, y, z): y eˣᐟʸ ≤ z.
    Pyomo holds the last as x ≤ y log(z / y), which needs y, z > 0. Conic solvers get its closure.
    It holds second-order cones, rotated ones too, as quadratic constraints, which LP and MPS files can state.
    Its arguments have the same unit, unless it `mixes_units`.
    """

    def __init__(
        self, *sets: Any, kind: str, exponent: float = 0.0, mixes_units: bool = False, doc: str | None = None
    ) -> None:
        super().__init__(*sets, doc=doc)
        self.kind = kind
        self.exponent = exponent
        self.mixes_units = mixes_units
        self.arguments: dict[Any, tuple[Expr, ...]] = {}

    def state(self, index: Any, *arguments: Expr) -> None:
        if self.kind == SECOND_ORDER:
            self[index] = _squares_at_most(arguments[1:], arguments[0] ** 2)
        elif self.kind == POWER and self.exponent == ROTATED_EXPONENT:
            x, y, z = arguments
            self[index] = _squares_at_most([z], x * y)
        elif self.kind == POWER:
            x, y, z = arguments
            self[index] = z <= x**self.exponent * y ** (1 - self.exponent)
        else:
            x, y, z = arguments
            self[index] = x <= y * pyo.log(z / y)
        self.arguments[self[index].index()] = arguments


def _squares_at_most(entries: Iterable[Expr], product: Expr) -> Expr:
    return _SQUARES_FACTOR * (sum(entry**2 for entry in entries) - product) <= 0


class ConeWriter:
    """Writes an epigraph for each index of a set, into components named `<prefix>_<name>`."""

    def __init__(self, block: Any, prefix: str, *sets: Any, doc: str = "", mixes_units: bool = False) -> None:
        """`doc` is the formula that the epigraph stands for."""
        self.block = block
        self.prefix = prefix
        self.sets = sets
        self.doc = doc or prefix
        self.mixes_units = mixes_units
        self.components: dict[str, Any] = {}
        self.index: Any = None

    def at(self, *index: Any) -> "ConeWriter":
        self.index = index if index[1:] else index[0]
        return self

    def _component(self, name: str, kind: Any, /, **options: Any) -> Any:
        if name not in self.components:
            role = "a variable" if kind is pyo.Var else "a constraint"
            self.components[name] = kind(*self.sets, doc=f"{role} in the epigraph of {self.doc}", **options)
            self.block.add_component(f"{self.prefix}_{name}", self.components[name])
        return self.components[name]

    def variable(self, name: str, *, signed: bool = False) -> Expr:
        domain = pyo.Reals if signed else pyo.NonNegativeReals
        # Starting at 1 keeps nonlinear solvers inside the domains of the cones.
        return self._component(name, pyo.Var, domain=domain, initialize=0 if signed else 1)[self.index]

    def at_most(self, name: str, smaller: Expr, larger: Expr) -> None:
        self._component(name, pyo.Constraint)[self.index] = smaller <= larger

    def second_order(self, name: str, bound: Expr, *entries: Expr) -> None:
        self._component(name, ConeConstraint, kind=SECOND_ORDER).state(self.index, bound, *entries)

    def power(self, name: str, x: Expr, y: Expr, z: Expr, exponent: float) -> None:
        if exponent == ROTATED_EXPONENT:
            x = self._factor(f"{name}_x", x)
            y = self._factor(f"{name}_y", y)
            z = z if _is_plainly_nonnegative(z) else above(self, f"{name}_z", z)
        cones = self._component(name, ConeConstraint, kind=POWER, exponent=exponent, mixes_units=self.mixes_units)
        cones.state(self.index, x, y, z)

    def exponential(self, name: str, x: Expr, y: Expr, z: Expr) -> None:
        self._component(name, ConeConstraint, kind=EXPONENTIAL).state(self.index, x, y, z)

    def _factor(self, name: str, argument: Expr) -> Expr:
        """z² ≤ xy is a cone only where x and y cannot be negative, and solvers read that from the bounds alone."""
        if _is_plainly_nonnegative(argument):
            return argument
        factor = self.variable(name)
        self.at_most(f"{name}_ceiling", factor, argument)
        return factor


def _is_plainly_nonnegative(argument: Expr) -> bool:
    """Whether it is a number or a variable, and not below 0.

    A multiple of a variable would do for solvers. But it may stand in no linear row, and MPS files then omit it.
    """
    if not is_symbolic(argument):
        return argument >= 0
    return argument.is_variable_type() and argument.domain is pyo.NonNegativeReals


def bound_norm(block: Any, name: str, keys: Any, dims: Any, vector: Any, bound: Any, order: float) -> None:
    """‖vector[key, ·]‖ ≤ bound[key] for each key. Linear for orders 1 and ∞, and in one dimension."""
    formula = f"the {order:g}-norm"
    whole = ConeWriter(block, name, keys, doc=formula)
    each = ConeWriter(block, name, keys, dims, doc=formula)
    coordinates = list(dims)
    for key in keys:
        index = key if isinstance(key, tuple) else (key,)
        if order == 2 and len(coordinates) > 1:
            whole.at(key).second_order("cone", bound[key], *(vector[*index, j] for j in coordinates))
            continue
        parts = []
        for j in coordinates:
            each.at(*index, j)
            size = bound[key] if order == math.inf or len(coordinates) == 1 else each.variable("size")
            each.at_most("above", vector[*index, j], size)
            each.at_most("below", -vector[*index, j], size)
            if size is not bound[key]:
                parts.append(size if order == 1 else each.variable("part"))
                if order != 1:
                    each.power("cone", parts[-1], bound[key], size, 1 / order)
        if parts:
            whole.at(key).at_most("sum", sum(parts), bound[key])
