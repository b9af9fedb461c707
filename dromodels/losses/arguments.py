"""Reads and checks what users pass to the losses of `public`."""

from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.inputs import InputError, as_array, is_symbolic
from dromodels.labels import Tagged, is_row, read_vector
from dromodels.losses.pieces import entries

NO_FUNCTION_OF_A_LOSS = (
    "A dm.Squared or dm.Maximum cannot stand in a power or a function such as sqrt. For a root mean square or a "
    "standard deviation, minimise the mean square and take the root of the result, or limit it by the limit's square. "
    "For any other function, give each sample's loss in a dm.ScenarioLoss."
)


def _is_numbers(data: Any) -> bool:
    return isinstance(data, list | tuple) and set(map(type, data)) <= {int, float}


def listed(data: Any) -> Any:
    """The data with its generators and views, such as `m.x.values()`, as lists, and lists of numbers as arrays."""
    if _is_numbers(data):
        return np.array(data)
    if not is_row(data) or any(hasattr(data, trait) for trait in ("items", "shape", "__array__")):
        return data
    return [listed(item) for item in data]


def as_entries(name: str, given: Tagged) -> Tagged:
    """Checked numbers, with any Pyomo expressions left as they are."""
    cells: list[Any] = []

    def numbers_only(item: Any) -> Any:
        if is_row(item):
            return [numbers_only(inner) for inner in item]
        cells.append(item)
        return 0.0 if is_symbolic(item) else item

    # A loss's keys are often only a convenience, so they may be unlike the labels that they meet.
    given = replace(given, axes=tuple(names and replace(names, are_keys=False) for names in given.axes))
    if hasattr(given.cells, "shape") and getattr(given.cells, "dtype", None) != np.dtype(object):
        return given.checked(name)
    shape = as_array(name, numbers_only(given.cells), columns=given.column_text).shape
    return replace(given, cells=entries(cells).reshape(shape))


def as_vector_of_entries(name: str, data: Any) -> Tagged:
    return as_entries(name, read_vector(name, listed(data)))


def require_one_expression(name: str, given: Any) -> None:
    """Several expressions could mean their sum, their maximum or one for each scenario."""
    require_no_block(given)
    _require_no_function_of_a_loss(given)
    if _is_several(given):
        what = f"the indexed {given.name}" if hasattr(given, "index_set") else f"a {type(given).__name__}"
        raise InputError(
            f"{name} must be one expression, but it is {what}. Write sum(...) of the entries for their total, "
            "dm.Maximum(...) for the largest, or dm.ScenarioLoss(...) if each is a scenario's loss. For a worst case "
            "of each entry, use an indexed block with a rule, such as loss=lambda m, i: m.cost[i]."
        )


def _is_several(given: Any) -> bool:
    return not (is_symbolic(given) or isinstance(given, str)) and np.iterable(given)


def _require_no_function_of_a_loss(given: Any) -> None:
    """Pyomo's functions, such as `sqrt`, return NotImplemented for an argument that is not theirs."""
    if given is NotImplemented:
        raise InputError(NO_FUNCTION_OF_A_LOSS)


def require_no_block(given: Any) -> None:
    if hasattr(given, "refuse_as_number"):
        given.refuse_as_number()


def require_one_to_square(given: Any) -> None:
    require_no_block(given)
    _require_no_function_of_a_loss(given)
    if _is_several(given):
        raise InputError(
            "The argument of Squared must be one expression, but it has several entries. For their sum of squares, "
            "write sum(dm.Squared(entry) for entry in ...), and for the square of their total, dm.Squared(sum(...))."
        )
