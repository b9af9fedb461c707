"""Declares indexed constraints in a way that lets a model be pickled."""

from collections.abc import Callable
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import Expr


def constraints(block: Any, *sets: Any) -> Callable[[Callable[..., Expr]], None]:
    """Like `@block.Constraint(*sets)`, for a rule that takes only the index and whose docstring is the `doc`.

    Pyomo would keep the rule, and a local function cannot be pickled.
    """

    def declare(rule: Callable[..., Expr]) -> None:
        component = pyo.Constraint(*sets, doc=rule.__doc__)
        block.add_component(rule.__name__, component)
        for index in component.index_set():
            component[index] = rule(*index) if isinstance(index, tuple) else rule(index)

    return declare
