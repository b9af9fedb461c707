"""The instance format as a Pyomo AbstractModel, for stock Pyomo's own reader."""

from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import InputError
from dromodels.io.saving import token
from dromodels.io.schema import SETS, shapes


def data_model() -> Any:
    """An AbstractModel with every set and parameter of an instance. Pass its instances to `dm.load`.

    Pyomo reads `Infinity` as text, so the parameters take any value, and `load` checks them.
    """
    model = pyo.AbstractModel("dromodels")
    for name in SETS:
        model.add_component(name, pyo.Set(dimen=1))
    for name, sets in shapes().items():
        model.add_component(name, pyo.Param(*map(model.component, sets), within=pyo.Any))
    return model


def as_text(instance: Any) -> str:
    """The data of an instance as statements, so that it passes the same checks as a file."""
    if not instance.is_constructed():
        raise InputError("This model has no data yet. Call create_instance(path) on it first.")
    statements = []
    for name in SETS:
        members = instance.component(name)
        # A regression on no features is the one instance that needs an empty set.
        if members is not None and (len(members) or (name == "DIMS" and len(getattr(instance, "y", ())))):
            statements.append(f"set {name} := {' '.join(token(str(member)) for member in members)};")
    for name in shapes():
        parameter = instance.component(name)
        if parameter is None or not len(parameter):
            continue
        entries = []
        for index, value in parameter.extract_values().items():
            key = () if index is None else index if isinstance(index, tuple) else (index,)
            entries += [*(token(str(label)) for label in key), token(value)]
        statements.append(f"param {name} := {' '.join(entries)};")
    return "\n".join(statements)
