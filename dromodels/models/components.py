"""The kinds of Pyomo component that a model may hold. Any other could state a condition that we would not see."""

from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from dromodels.inputs import InputError

_ACCEPTED = {
    pyo.Block,
    pyo.Constraint,
    pyo.Objective,
    pyo.SOSConstraint,
    pyo.Var,
    # These impose nothing by themselves.
    pyo.BooleanVar,
    pyo.BuildAction,
    pyo.BuildCheck,
    pyo.Expression,
    pyo.ExternalFunction,
    pyo.Param,
    pyo.RangeSet,
    pyo.Set,
    pyo.SetOf,
    pyo.Suffix,
}
_TRANSFORMATIONS = {
    "Arc": "network.expand_arcs",
    "Complementarity": "mpec.simple_disjunction",
    "ContinuousSet": "dae.finite_difference",
    "DerivativeVar": "dae.finite_difference",
    "Disjunct": "gdp.bigm",
    "Disjunction": "gdp.bigm",
    "Integral": "dae.finite_difference",
    "LogicalConstraint": "core.logical_to_linear",
}


def require_supported(model: Any) -> None:
    """Refuse a model that is abstract, or has an active component of a kind that we do not read."""
    if not isinstance(model, BlockData):
        raise InputError("This is a pyomo.kernel model. Build it with pyomo.environ's ConcreteModel instead.")
    if not model.parent_component().is_constructed():
        raise InputError("This model is abstract. Call create_instance on it, and solve the instance.")
    for kind in model.collect_ctypes(active=True) - _ACCEPTED:
        for component in model.component_objects(kind, active=True):
            if _imposes_something(component):
                raise InputError(f"{component.name} is {_described(kind.__name__)}")


def _imposes_something(component: Any) -> bool:
    kind = component.ctype.__name__
    if kind == "ContinuousSet":
        return not component.get_discretization_info()
    if kind == "Port":
        return False
    members = component.values() if hasattr(component, "values") else [component]
    return any(getattr(member, "active", True) for member in members)


def _described(kind: str) -> str:
    remedy = "State it with ordinary constraints"
    if kind in _TRANSFORMATIONS:
        remedy = f"Apply a transformation first, such as pyo.TransformationFactory({_TRANSFORMATIONS[kind]!r})"
    return f"a component of the kind {kind}, which dm.solve cannot take. {remedy}, or deactivate it."
