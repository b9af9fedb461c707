"""The instance format as a Pyomo AbstractModel, for stock Pyomo's own reader."""

from collections.abc import Iterator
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
        if members is None:
            continue
        # A regression on no features is the one instance that needs an empty set.
        may_be_empty = name == "DIMS" and len(getattr(instance, "y", ())) > 0
        if len(members) or may_be_empty:
            statements.append(f"set {name} := {' '.join(token(str(member)) for member in members)};")
    for name in shapes():
        parameter = instance.component(name)
        if parameter is not None and len(parameter):
            statements.append(f"param {name} := {' '.join(_entries(parameter))};")
    return "\n".join(statements)


def _entries(parameter: Any) -> Iterator[str]:
    """The tokens of each entry: its labels, and then its value."""
    for index, value in parameter.extract_values().items():
        if index is not None:
            labels = index if isinstance(index, tuple) else (index,)
            yield from (token(str(label)) for label in labels)
        yield token(value)
