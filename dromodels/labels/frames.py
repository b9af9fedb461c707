"""Data frames and series of any library, and NumPy's structured arrays, as labels and cells."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dromodels.inputs import Array, InputError, require_dense_fits, unmasked
from dromodels.labels.matching import Names
from dromodels.sparsity import Matrix

_NARWHALS_LIBRARIES = ("polars", "pyarrow", "narwhals", "modin", "cudf", "dask", "duckdb")


@dataclass(frozen=True)
class Frame:
    """`cells(positions)` converts only those columns, so that one of dates or text costs nothing if it is not used."""

    rows: Names | None
    columns: Names
    cells: Callable[[Sequence[int]], Array]
    # The same as a sparse array, or None if the frame does not hold them so.
    sparse_cells: Callable[[Sequence[int]], Matrix | None] = lambda _: None


def as_frame(name: str, data: Any) -> Frame | None:
    """The data as a frame, or None if it is something else."""
    if _is_pandas(data, "DataFrame"):
        return _pandas_frame(name, data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        fields = data.dtype.names
        return Frame(None, Names(fields), lambda positions: _side_by_side([data[fields[j]] for j in positions], data))
    frame = _through_narwhals(name, data)
    if frame is None or not hasattr(frame, "columns"):
        return None
    columns = tuple(frame.columns)
    return Frame(
        None, Names(columns), lambda positions: _side_by_side([_values(frame[columns[j]]) for j in positions], frame)
    )


def as_series(name: str, data: Any) -> tuple[Array, Names | None, Any] | None:
    """The cells, labels and name of a series, or None if the data is something else."""
    if _is_pandas(data, "Series"):
        return np.asarray(data), _names_of(data.index), data.name
    series = _through_narwhals(name, data)
    return None if series is None else (_values(series), None, series.name or None)


def _is_pandas(data: Any, kind: str) -> bool:
    # Nobody can hold a pandas object before pandas is imported, and importing it is slow.
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], kind))


def _names_of(index: Any) -> Names:
    is_count = _is_pandas(index, "RangeIndex") and index.start == 0 and index.step == 1
    return Names(index, is_default=is_count and index.name is None)


def _pandas_frame(name: str, frame: Any) -> Frame:
    """narwhals has no row labels, and refuses the repeated column names that pandas allows."""

    def cells(positions: Sequence[int]) -> Array:
        is_whole = np.array_equal(positions, range(frame.shape[1]))
        chosen = frame if is_whole else frame.iloc[:, positions]
        if any(_is_pandas(dtype, "SparseDtype") for dtype in set(chosen.dtypes)):
            require_dense_fits(name, chosen.shape)
        return np.asarray(chosen)

    return Frame(_names_of(frame.index), _names_of(frame.columns), cells, partial(_sparse_cells, frame))


def _sparse_cells(frame: Any, positions: Sequence[int]) -> Matrix | None:
    """These columns as a sparse array, if all hold numbers and some are sparse, as those of `get_dummies` can be."""
    dtypes = frame.dtypes.to_numpy()[positions]
    if not any(_is_pandas(each, "SparseDtype") for each in dtypes) or any(each.kind not in "biuf" for each in dtypes):
        return None
    from scipy import sparse

    rows, entries = zip(*(_entries(frame.iloc[:, position].array) for position in positions), strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(entries), np.concatenate(rows), starts), (len(frame), len(rows)))


def _entries(column: Any) -> tuple[Array, Array]:
    """The rows of a pandas array that may not be 0, and their values."""
    if getattr(column, "fill_value", None) == 0:
        return column.sp_index.to_int_index().indices, column.sp_values.astype(float)
    return np.arange(len(column)), column.to_numpy(float, na_value=np.nan)


def _through_narwhals(name: str, data: Any) -> Any:
    library = type(data).__module__.partition(".")[0]
    if library not in _NARWHALS_LIBRARIES:
        return None
    import narwhals.stable.v2 as nw

    if library == "pyarrow":
        data = _chunked(data)
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"{name} is a lazy frame, which holds no data yet. Collect it first.")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _chunked(data: Any) -> Any:
    """narwhals knows only pyarrow's chunked containers."""
    pyarrow = sys.modules["pyarrow"]
    if isinstance(data, pyarrow.RecordBatch):
        return pyarrow.Table.from_batches([data])
    return pyarrow.chunked_array([data]) if isinstance(data, pyarrow.Array) else data


def _values(series: Any) -> Array:
    # pyarrow's own conversion fills the nulls of a categorical column with a category.
    if series.dtype.is_temporal() or (series.null_count() and not series.dtype.is_numeric()):
        return np.fromiter(series.to_list(), object)
    return series.to_numpy()


def _side_by_side(columns: list[Array], frame: Any) -> Array:
    if not columns:
        return np.zeros((len(frame), 0))
    columns = [unmasked(column) for column in columns]
    if any(column.dtype.kind not in "biuf" for column in columns):
        columns = [_as_objects(column) for column in columns]
    return np.column_stack(columns)


def _as_objects(column: Array) -> Array:
    # Dates and durations would turn into whole numbers of nanoseconds.
    return (column.astype(str) if column.dtype.kind in "mM" else column).astype(object)
