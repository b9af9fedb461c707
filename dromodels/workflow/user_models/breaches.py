"""Finds what a model's values break, among the constraints that do not depend on a block."""

import math
from collections.abc import Iterator

import numpy as np

from dromodels.certificate.user_model.tolerances import Tolerances
from dromodels.models.compiling import bounds_of
from dromodels.models.expressions import nodes_of
from dromodels.results.solution import TOLERANCE
from dromodels.workflow.user_models.trial_point import Limit, TrialPoint

Breaches = Iterator[tuple[str, float]]


def breaches(point: TrialPoint) -> dict[str, float]:
    """By name, how far each is broken. One that holds a variable without a value is passed over."""
    return dict([*_of_constraints(point), *_of_variables(point), *_of_special_sets(point)])


def _of_constraints(point: TrialPoint) -> Breaches:
    excused = _excused(point)
    for constraint in point.plain_constraints:
        has_values = all(node.value is not None for node in nodes_of([constraint.body]) if node.is_variable_type())
        if has_values and id(constraint) not in excused:
            excess = Limit.of(constraint).excess()
            if not excess <= 0:
                yield constraint.name, math.inf if math.isnan(excess) else excess


def _excused(point: TrialPoint) -> set[int]:
    """The nonlinear constraints that a solve would accept. Their terms can be 0 where they bind, as in log(x) ≥ 0."""
    compiled = point.model.compiled
    if not compiled.nonlinear_constraints:
        return set()
    tolerances = Tolerances(point.model)
    x = compiled.values()
    broken = tolerances.broken_nonlinear_constraints(x, np.abs(x - tolerances.origin))
    return set(map(id, compiled.nonlinear_constraints)) - set(map(id, broken))


def _of_variables(point: TrialPoint) -> Breaches:
    for variable in point.decisions:
        value = variable.value
        if value is None:
            continue
        low, high = bounds_of(variable)
        excess = max(low - value, value - high)
        if excess > TOLERANCE * abs(value):
            yield f"the bounds of {variable.name}", excess
        fraction = abs(value - round(value))
        if variable.is_integer() and fraction > TOLERANCE:
            yield f"the integrality of {variable.name}", fraction


def _of_special_sets(point: TrialPoint) -> Breaches:
    """The excess is the total size of the members that would have to be 0."""
    model = point.model
    # A fixed member has an auxiliary column, whose bounds hold its value.
    x = np.where(model.is_auxiliary, model.program.lower, np.nan_to_num(model.compiled.values()))
    for special_set in model.compiled.special_sets:
        excess = np.abs(x[special_set.excess_columns(model.program, x)]).sum()
        if excess > 0:
            yield special_set.name, float(excess)
