"""Finds the subject of the workflow in what a user passed."""

from typing import Any

from dromodels.inputs import InputError
from dromodels.workflow.composite import Composite
from dromodels.workflow.ready_subject import ReadySubject
from dromodels.workflow.solving import is_pyomo_model, require_problem
from dromodels.workflow.subject import Subject


def subject_of(item: Any, blocks: Any = None) -> Subject:
    """`blocks` are those of a Pyomo model whose radius is to change."""
    if is_pyomo_model(item):
        from dromodels.workflow.user_models.subject import ModelSubject

        return ModelSubject.of(item, blocks)
    if blocks is not None:
        raise InputError("blocks= chooses among the blocks of a Pyomo model, and this is none. Leave it out.")
    if isinstance(item, Subject):
        return item
    if isinstance(item, Composite):
        return item._subject()
    require_problem(item)
    return ReadySubject(item)
