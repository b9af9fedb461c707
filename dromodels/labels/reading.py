"""Splits whatever users pass into its cells and the labels along each axis."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dromodels.inputs import Array, InputError, as_array, is_symbolic, shaped_as_vector, unmasked
from dromodels.labels.frames import as_frame, as_series
from dromodels.labels.matching import Axis, Names

_UNLABELLED = (list, tuple, str, numbers.Number, type(None))


@dataclass(frozen=True, eq=False)
class Tagged:
    """Cells with their labels. Data without labels stays in `cells` as it was given."""

    cells: Any
    # One entry an axis, or none if there are no labels at all.
    axes: tuple[Names | None, ...] = ()
    # The name of a series.
    title: Any = None
    # A dict of lists or of dicts does not say whether its keys are rows or columns. Here they are the rows.
    is_nested_dict: bool = False
    # Each mutable Param that the cells were copied from, with the value that it had.
    copied: tuple[tuple[Any, float], ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tagged) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(self._contents())

    def _contents(self) -> tuple[Any, ...]:
        return tuple(np.ravel(self.cells)), *(names and tuple(names.labels) for names in self.axes)

    def __repr__(self) -> str:
        return f"<{self.cells!r} labelled {' by '.join(str(names) for names in self.axes if names)}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def rows(self) -> Names | None:
        return self.axes[0] if self.axes else None

    @property
    def columns(self) -> Names | None:
        return self.axes[1] if len(self.axes) > 1 else None

    @property
    def column_text(self) -> tuple[str, ...] | None:
        return None if self.columns is None else self.columns.text

    @property
    def is_labelled(self) -> bool:
        return any(names is not None for names in self.axes)

    def simplest(self) -> Any:
        """The bare cells, unless there are labels to keep."""
        return self if self.is_labelled or self.copied else self.cells

    def transposed(self) -> Self:
        return replace(self, cells=self.cells.T, axes=self.axes[::-1])

    def take(self, positions: Array | None, axis: int = 0) -> Self:
        """The entries at these positions along an axis. None keeps all."""
        if positions is None:
            return self
        axes = tuple(names and names.take(positions) if at == axis else names for at, names in enumerate(self.axes))
        return replace(self, cells=self.cells.take(positions, axis), axes=axes)

    def along(self, name: str, wanted: Axis, axis: int = 0, *, extra: bool | Sequence[Any] = False) -> Self:
        """The data with one axis in the wanted order."""
        given = self.axes[axis] if axis < len(self.axes) else None
        return self.take(wanted.order(name, given, extra=extra), axis)

    def checked(self, name: str, *, infinite: bool = False, copy: bool = True) -> Self:
        """The data with floats for cells, none of them missing."""
        cells = self.cells
        copied = self.copied
        if self.axes and cells.dtype == object:
            cells, copied = _with_values_of_params(cells)
        cells = as_array(name, cells, columns=self.column_text, infinite=infinite, copy=copy)
        return replace(self, cells=cells, copied=copied)


def _with_values_of_params(cells: Array) -> tuple[Array, tuple[tuple[Any, float], ...]]:
    params = [at for at, cell in enumerate(cells.flat) if is_symbolic(cell) and cell.is_parameter_type()]
    copied = tuple((cells.flat[at], cells.flat[at](exception=False)) for at in params)
    if params:
        cells = cells.copy()
        cells.flat[params] = [value for _, value in copied]
    return cells, copied


def is_indexed_component(data: Any) -> bool:
    """Whether this is an indexed Pyomo Param, Var or Expression."""
    return hasattr(type(data), "is_indexed") and data.is_indexed()


def read(name: str, data: Any) -> Tagged:
    """The cells and labels of a frame, a series, a dict, an indexed component, or a list of such rows."""
    if isinstance(data, Tagged):
        return data
    if isinstance(data, list | tuple):
        return _stacked(name, data) if _has_labelled_rows(data) else Tagged(data)
    # One of SciPy's sparse formats is a dict.
    if isinstance(data, _UNLABELLED) or hasattr(data, "toarray"):
        return Tagged(data)
    if is_indexed_component(data):
        return _component(name, data)
    if isinstance(data, Mapping):
        return _mapping(name, data)
    frame = as_frame(name, data)
    if frame is not None:
        return Tagged(frame.cells(range(len(frame.columns))), (frame.rows, frame.columns))
    if isinstance(data, np.ndarray):
        # A solution's arrays carry their labels.
        return Tagged(unmasked(data), tuple(map(Names, getattr(data, "labels", ()))))
    series = as_series(name, data)
    if series is None:
        return Tagged(data)
    cells, labels, title = series
    return Tagged(cells, (labels,) + (None,) * (cells.ndim - 1), title)


def _has_labelled_rows(rows: Sequence[Any]) -> bool:
    """Whether any row may have labels or a mask."""
    kinds = set(map(type, rows))
    return any(hasattr(kind, trait) for kind in kinds for trait in ("items", "mask"))


def _component(name: str, component: Any) -> Tagged:
    if not component.is_constructed():
        raise InputError(f"{name} is {component.name}, which has no entries yet. In an AbstractModel, pass a rule.")
    entries = dict(component.items())
    return Tagged(_cells(entries.values()), (Names(tuple(entries)),))


def _mapping(name: str, data: Mapping[Any, Any]) -> Tagged:
    keys = tuple(data)
    if not any(map(is_row, data.values())):
        return Tagged(_cells(data.values()), (Names(keys, are_keys=True),))
    table = _stacked(name, list(data.values()))
    return replace(table, axes=(Names(keys), table.columns), is_nested_dict=True)


def is_row(item: Any) -> bool:
    """Whether this holds cells, and is not one."""
    return not isinstance(item, str) and not is_symbolic(item) and np.iterable(item)


def _cells(values: Iterable[Any]) -> Array:
    """A vector of numbers or of text if all the values are, and otherwise of objects."""
    values = list(values)
    kinds = set(map(type, values))
    for family in (numbers.Real, str):
        if all(issubclass(kind, family) for kind in kinds):
            return np.array(values)
    return np.fromiter((None if value is np.ma.masked else value for value in values), object, len(values))


def _stacked(name: str, items: Sequence[Any]) -> Tagged:
    """Rows as one table, each in the order of the first row that has labels."""
    if not any(map(is_row, items)):
        return Tagged(items)
    ragged = InputError(f"{name} has rows of different lengths. Give every row the same number of entries.")
    if not all(map(is_row, items)):
        raise ragged
    rows = [read(name, item) for item in items]
    names = next((row.rows for row in rows if row.rows is not None), None)
    if names is not None:
        first = Axis("its other entries", len(names), (names,))
        rows = [row.along(f"entry {number} of {name}", first) for number, row in enumerate(rows)]
    cells = [row.cells if isinstance(row.cells, np.ndarray) else _cells(row.cells) for row in rows]
    if any(each.shape != (len(cells[0]),) for each in cells):
        raise ragged
    if any(each.dtype.kind not in "biuf" for each in cells):
        cells = [np.fromiter(each, object) for each in cells]
    if names is not None:
        # A row without these labels is in an order that we cannot know, unless its entries are all alike.
        is_pinned = any(not first.matches(row.rows) and _varies(each) for row, each in zip(rows, cells, strict=True))
        names = replace(names, are_keys=False, is_pinned=is_pinned)
    return Tagged(np.stack(cells), (None, names))


def _varies(cells: Array) -> bool:
    return len({id(cell) if is_symbolic(cell) else cell for cell in cells.tolist()}) > 1


def read_vector(name: str, data: Any) -> Tagged:
    """As `read`, but a frame of one column counts as a vector, and so does one of one row, as polars' `std()` gives."""
    vector = read(name, data)
    if len(vector.axes) != 2:
        return vector
    n_rows, n_columns = vector.shape
    has_named_rows = vector.rows is not None and not vector.rows.is_default
    if n_columns == 1 and (n_rows > 1 or has_named_rows):
        title = vector.columns and vector.columns.labels[0]
        return Tagged(vector.cells[:, 0], (vector.rows,), title)
    return Tagged(vector.cells[0], (vector.columns,)) if n_rows == 1 else vector


def checked_vector(name: str, data: Any, *, infinite: bool = False, copy: bool = True) -> Tagged:
    """A vector of floats with its labels."""
    vector = read_vector(name, data).checked(name, infinite=infinite, copy=copy)
    return replace(vector, cells=shaped_as_vector(name, vector.cells))


def in_order(name: str, data: Any, axis: Axis) -> Any:
    """A vector's cells in the order of `axis`. Data without labels comes back as it is."""
    vector = read_vector(name, data)
    if not vector.is_labelled:
        return vector.cells
    return checked_vector(name, vector).along(name, axis).cells
