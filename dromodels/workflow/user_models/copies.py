"""Copies a user's model, so that it can be changed and solved unseen."""

from dataclasses import fields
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


def in_one_piece(subject: Any) -> tuple[Any, ...]:
    """How to pickle a dataclass that holds a model: in one piece, lambdas included.

    joblib pickles each NumPy array on its own, which would give a loss's slopes the variables of another model.
    """
    from joblib import wrap_non_picklable_objects

    values = [getattr(subject, field.name) for field in fields(subject)]
    return _unpickled, (type(subject), wrap_non_picklable_objects(values, keep_wrapper=False))


def _unpickled(kind: type, values: list[Any]) -> Any:
    return kind(*values)
