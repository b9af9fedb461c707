"""Checks on what users pass in. Every refusal names the value, the cause and the remedy."""

import difflib
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# A number or a Pyomo expression. The layers below `models` only add and multiply these.
Expr = Any

# Squares and products of entries must stay finite.
LARGEST_ENTRY = 1e100
# Messages show whole numbers below this with all their digits, and larger ones with an exponent.
_LONGEST_INTEGER = 1e15

# A sparse matrix is made dense, and a solve then holds several copies of it and many vectors as long as its columns.
# These bound the peak that was measured over the ready problems and estimators.
_BYTES_A_CELL = 80
_BYTES_A_ROW = 800
# Of 8 GB, this leaves room for the square matrices of a model with the most coefficients that we take.
_MOST_BYTES = 5e9


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy."""


def store(instance: object, **fields: object) -> None:
    """Set checked fields of a frozen dataclass."""
    for name, value in fields.items():
        object.__setattr__(instance, name, value)


def is_symbolic(value: object) -> bool:
    """Whether `value` is a Pyomo variable, parameter or expression."""
    return hasattr(value, "is_potentially_variable")


def as_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    strict: bool = False,
    infinite: bool = False,
) -> float:
    """A float from `low` to `high`. `strict` excludes both ends; `infinite` admits infinity."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        inside = low < number < high if strict else low <= number <= high
        if inside and (infinite or math.isfinite(number)):
            return number
        value = int(number) if number.is_integer() and abs(number) < _LONGEST_INTEGER else number
    raise InputError(f"{name} must be a number {_range_in_words(low, high, strict, infinite)}, but it is {value!r}.")


def _range_in_words(low: float, high: float, strict: bool, infinite: bool) -> str:
    if math.isfinite(high):
        return f"strictly between {low:g} and {high:g}" if strict else f"from {low:g} to {high:g}"
    if infinite:
        return f"from {low:g} to infinity"
    if math.isfinite(low):
        return f"that is finite and {'above' if strict else 'at least'} {low:g}"
    return "that is finite"


def as_count(name: str, value: object, low: int = 1) -> int:
    """A whole number of at least `low`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if number.is_integer() and number >= low:
            return int(number)
    raise InputError(f"{name} must be a whole number of at least {low}, but it is {value!r}.")


def as_flag(name: str, value: object) -> bool:
    """True or False, which files write as 1 and 0."""
    if isinstance(value, numbers.Real | np.bool_) and value in (0, 1):
        return bool(value)
    raise InputError(f"{name} must be True or False (1 or 0 in a file), but it is {value!r}.")


def nearest(word: object, options: Iterable[str]) -> str:
    """A sentence that suggests the option closest to a misspelt `word`, or nothing."""
    by_case = {option.lower(): option for option in options}
    close = difflib.get_close_matches(str(word).lower(), by_case, n=1)
    return f" Did you mean {by_case[close[0]]!r}?" if close else ""


def as_choice(name: str, value: object, options: Iterable[str]) -> str:
    """One of `options`."""
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    listed = ", ".join(map(repr, options))
    raise InputError(f"{name} must be one of {listed}, but it is {value!r}.{nearest(value, options)}")


def require_type(name: str, value: object, kind: Any, example: str) -> None:
    """Refuse an object of the wrong class."""
    if not isinstance(value, kind):
        found = f"the class {value.__name__} itself" if isinstance(value, type) else f"{value!r:.60}"
        raise InputError(f"{name} must be an object such as {example}, but it is {found}.")


def place(position: Sequence[int], columns: Sequence[str] | None = None) -> str:
    """A cell of a vector or table, in words."""
    if len(position) == 0:
        return "its only entry"
    if len(position) == 1:
        return f"row {position[0]}"
    return f"row {position[0]}, column {repr(columns[position[1]]) if columns else position[1]}"


def require_dense_fits(name: str, shape: Sequence[int], bytes_a_cell: int = _BYTES_A_CELL) -> None:
    """Refuse a sparse matrix whose dense form could not be solved in 8 GB."""
    n_columns = math.prod(shape[1:])
    most_rows = int(_MOST_BYTES / (bytes_a_cell * n_columns + _BYTES_A_ROW))
    if shape[0] > most_rows:
        raise InputError(
            f"{name} is sparse, but is made dense. It has {shape[0]:,} rows, and with {n_columns:,} columns the limit "
            f"is {most_rows:,}. Use fewer rows or columns."
        )


def unmasked(array: Any) -> Array:
    """A plain array, with None in each masked cell."""
    if hasattr(array, "mask") and array.mask.any():
        return np.where(array.mask, np.array(None), np.asarray(array))
    return np.asarray(array)


def as_array(
    name: str, data: Any, *, columns: Sequence[str] | None = None, infinite: bool = False, copy: bool = True
) -> Array:
    """A float array with no missing entry. With `copy`, it is private and read-only.

    It ignores labels: `dromodels.labels` reads those. `columns` names the columns in messages.
    """
    if hasattr(data, "toarray"):
        require_dense_fits(name, data.shape)
        data = data.toarray()
    elif isinstance(data, np.ndarray):
        data = unmasked(data)
    try:
        array = np.asarray(data)
        if array.dtype.kind in "cmM":
            raise InputError(f"{name} holds {array.dtype} values. Convert them to real numbers.")
        array = np.array(array, dtype=float, order="C") if copy else np.asarray(array, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise InputError(_why_not_numbers(name, data, columns)) from None
    require_within_range(name, array, columns, infinite=infinite)
    if copy:
        array.flags.writeable = False
    return array


def require_within_range(
    name: str,
    array: Array,
    columns: Sequence[str] | None,
    *,
    infinite: bool = False,
    position_of: Callable[..., Sequence[Any]] = lambda *position: position,
) -> None:
    """Refuse the first entry that is NaN or too large. `position_of` gives the cell of a sparse entry."""
    # The usual case needs one pass, and no temporary as large as the array. A NaN fails these tests too.
    if array.flags.c_contiguous and np.vdot(array, array) <= LARGEST_ENTRY**2 / 2:
        return
    if not array.size or -LARGEST_ENTRY <= array.min() <= array.max() <= LARGEST_ENTRY:
        return
    is_allowed = np.abs(array) <= LARGEST_ENTRY
    if infinite:
        is_allowed |= np.isinf(array)
    if not is_allowed.all():
        position = tuple(np.argwhere(~is_allowed)[0])
        value = array[position]
        cause = "is missing (NaN)" if np.isnan(value) else f"is {value:g}, beyond ±{LARGEST_ENTRY:g}"
        raise InputError(f"{name} at {place(position_of(*position), columns)} {cause}. Correct it or drop the row.")


def _is_missing(cell: object) -> bool:
    """Whether the cell is None, NaN, or one of pandas' missing values."""
    return cell is None or str(cell) in ("nan", "<NA>", "NaT")


def _why_not_numbers(name: str, data: Any, columns: Sequence[str] | None) -> str:
    try:
        cells = np.array(data, dtype=object)
    except ValueError:
        cells = np.array([[]])
    for position, cell in np.ndenumerate(cells):
        if isinstance(cell, list | tuple | np.ndarray):
            break
        if _is_missing(cell):
            return f"{name} at {place(position, columns)} is missing. Correct it or drop the row."
        try:
            float(cell)
        except (TypeError, ValueError, OverflowError):
            return (
                f"{name} at {place(position, columns)} is {cell!r:.60}, not a number. "
                "Correct it, or drop the row or the column."
            )
    return f"{name} has rows of different lengths. Give every row the same number of entries."


def shaped_as_table(name: str, table: Array) -> Array:
    """One sample a row. A vector is one column."""
    if table.ndim not in (1, 2):
        raise InputError(f"{name} must be a table with one sample a row, but its shape is {table.shape}.")
    if len(table) == 0:
        raise InputError(f"{name} has no rows. Give at least one sample.")
    return table[:, None] if table.ndim == 1 else table


def as_vector(name: str, data: Any, size: int | None = None, each: str = "", **options: Any) -> Array:
    """A vector of `size` entries, one for `each` thing. A single column counts as a vector."""
    return shaped_as_vector(name, as_array(name, data, **options), size, each)


def shaped_as_vector(name: str, vector: Array, size: int | None = None, each: str = "") -> Array:
    if vector.ndim == 0 or (vector.ndim == 2 and vector.shape[1] == 1):
        vector = vector.reshape(-1)
    if vector.ndim != 1:
        raise InputError(f"{name} must be a list of numbers, but its shape is {vector.shape}.")
    if size is not None and len(vector) != size:
        raise InputError(f"{name} has {len(vector)} entries, but needs {size}: one for each {each}.")
    return vector


def require_every_label(y: Any) -> None:
    """Refuse the first missing entry of a y that need not hold numbers."""
    if isinstance(y, np.ndarray) and y.dtype.kind in "fO":
        for row, label in enumerate(y.ravel().tolist()):
            if _is_missing(label):
                raise InputError(f"y at row {row} is missing. Give the row a label or drop it.")


def require_non_negative(name: str, array: Array) -> None:
    """Refuse the first negative entry."""
    if array.size and array.min() < 0:
        position = tuple(np.argwhere(array < 0)[0])
        raise InputError(f"{name} at {place(position)} is {array[position]:g}, but must be 0 or more.")


def as_weights(weights: Any, size: int) -> Array:
    """Probabilities proportional to `weights`; equal ones by default."""
    if weights is None:
        return np.full(size, 1 / size)
    given = as_vector("weights", weights, size, "sample")
    require_non_negative("weights", given)
    if not given.any():
        raise InputError("The weights are all zero. Give at least one sample a positive weight.")
    return given / given.sum()
