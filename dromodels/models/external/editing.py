"""Changes to a model that last for one run of a solver."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyomo.environ as pyo
from pyomo.common.modeling import unique_component_name

from dromodels.inputs import Expr


def objective_of(model: Any) -> Any:
    return next(model.component_data_objects(pyo.Objective, active=True))


@contextmanager
def deactivated(components: list[Any]) -> Iterator[None]:
    for component in components:
        component.deactivate()
    try:
        yield
    finally:
        for component in components:
            component.activate()


@contextmanager
def added(model: Any, component: Any) -> Iterator[None]:
    model.add_component(unique_component_name(model, "for_solver"), component)
    try:
        yield
    finally:
        model.del_component(component)


@contextmanager
def minimising(model: Any, expression: Expr) -> Iterator[None]:
    with deactivated([objective_of(model)]), added(model, pyo.Objective(expr=expression)):
        yield
