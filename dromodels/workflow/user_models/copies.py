"""Copies a user's model, so that it can be changed and solved unseen."""

from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.PyomoModel import ModelSolutions

from dromodels.models.suffixes import dual_suffixes


def cloned(model: Any) -> tuple[Any, Any]:
    """A copy of the whole that `model` belongs to, and `model` within that."""
    root = model.model()
    # Other solvers' results can name components that have since been deleted, which cannot be copied or pickled.
    copy = root.clone({id(getattr(root, "solutions", None)): None})
    copy.solutions = ModelSolutions(copy)
    # Nobody sees a copy's shadow prices.
    for suffix in dual_suffixes(copy):
        suffix.deactivate()
    return copy, copy if model is root else pyo.ComponentUID(model).find_component_on(copy)
