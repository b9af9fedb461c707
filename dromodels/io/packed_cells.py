"""A column of text that stays packed in Arrow's memory. A cell becomes a Python string only if someone reads it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from dromodels.inputs import Array
from dromodels.io import cells

# Most loops over a column stop early.
_CELLS_AT_ONCE = 2048


class PackedCells(Sequence[str]):
    def __init__(self, packed: Any) -> None:
        self.packed = packed

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice) and rows.step is None:
            return self.packed[rows].to_pylist()
        if isinstance(rows, slice):
            return [self[row] for row in range(len(self))[rows]]
        return self.packed[int(rows)].as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _CELLS_AT_ONCE):
            yield from self[start : start + _CELLS_AT_ONCE]


@cells.with_marks.register
def _with_marks(column: PackedCells) -> Iterator[str]:
    for start in range(0, len(column), _CELLS_AT_ONCE):
        part = column.packed[start : start + _CELLS_AT_ONCE]
        yield from part.filter(compute.match_substring_regex(part, "[.,]")).to_pylist()


@cells.as_numbers.register
def _as_numbers(column: PackedCells, mark: str) -> Array:
    """Arrow converts the plain numbers. The other cells are read as in any table."""
    packed = column.packed
    if mark == ".":
        with suppress(pyarrow.ArrowInvalid):
            numbers = _as_floats(packed)
            # Arrow takes more spellings of NaN than we do.
            if np.isfinite(numbers).all():
                return numbers
    is_plain = compute.match_substring_regex(packed, rf"^-?[0-9]+([{mark}][0-9]+)?([eE][-+]?[0-9]+)?$")
    plain_rows = _as_floats(is_plain) > 0
    numbers = np.empty(len(column))
    numbers[plain_rows] = _as_floats(compute.replace_substring(packed.filter(is_plain), mark, "."))
    numbers[~plain_rows] = cells.as_numbers(packed.filter(compute.invert(is_plain)).to_pylist(), mark)
    return numbers


def _as_floats(packed: Any) -> Array:
    # Arrow's own `to_numpy` would import pandas.
    return np.from_dlpack(packed.cast(pyarrow.float64())).copy()
