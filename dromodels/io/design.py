"""From a table's columns to a matrix of features."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.inputs import Array, InputError, nearest
from dromodels.io import cells
from dromodels.io.cells import folded
from dromodels.io.tables import Table
from dromodels.io.values import Values, is_number

MOST_CATEGORIES = 500


@dataclass(frozen=True)
class Feature:
    """A column of numbers, or of `categories`. The first category is the base, and has no coefficient."""

    name: str
    categories: tuple[str, ...] | None = None

    @property
    def labels(self) -> list[str]:
        return [self.name] if self.categories is None else [f"{self.name}={each}" for each in self.categories[1:]]

    def read(self, table: Table) -> Array:
        """Numbers, or each row's place among the categories; NaN where a cell is empty."""
        if self.categories is None:
            return table.numbers(self.name)
        column, places = (
            table.text(self.name),
            {folded(each): float(place) for place, each in enumerate(self.categories)},
        )
        codes = {cell: places.get(folded(cell)) if cell else np.nan for cell in dict.fromkeys(column)}
        for cell in (cell for cell, code in codes.items() if code is None):
            hint = nearest(cell, self.categories) or f" It knows {list(self.categories)!s:.200}."
            raise InputError(f"{table.place(column.index(cell), self.name)}: the fit has not seen {cell!r:.40}.{hint}")
        return np.array([codes[cell] for cell in column])

    def on_rows(self, codes: Array) -> tuple["Feature", Array]:
        """The feature without the categories that these rows lack, and their codes for it."""
        if self.categories is None:
            return self, codes
        used, codes = np.unique(codes.astype(int), return_inverse=True)
        return Feature(self.name, tuple(self.categories[place] for place in used)), codes


def matrix_of(features: Sequence[Feature], columns: Sequence[Array], n_rows: int) -> Array:
    parts = [
        column[:, None] if feature.categories is None else column[:, None] == np.arange(1, len(feature.categories))
        for feature, column in zip(features, columns, strict=True)
    ]
    return np.hstack([np.zeros((n_rows, 0)), *parts])


def complete_rows(table: Table, names: Sequence[str], columns: Sequence[Array], drop: bool | None) -> Array:
    """Which rows have no empty cell. Unless they may be dropped, the first such cell is refused."""
    empty = np.isnan(np.reshape(columns, (len(columns), len(table)))).T
    if empty.any() and not drop:
        row, column = np.argwhere(empty)[0]
        remedy = "Fill it in" + (
            ", or remove the row." if drop is None else ", or pass --drop-missing to leave such rows out."
        )
        raise InputError(f"{table.place(row, names[column])}: the cell is empty. {remedy}")
    return ~empty.any(axis=1)


def _categories(table: Table, name: str, base: str | None) -> Feature:
    spellings = {folded(cell): cell for cell in sorted(set(table.text(name)) - {""}, reverse=True)}
    if len(spellings) > MOST_CATEGORIES:
        raise InputError(
            f"The column {name!r} has {len(spellings)} categories, and the limit is {MOST_CATEGORIES}. Leave it out."
        )
    if base is not None and folded(base) not in spellings:
        raise InputError(f"The column {name!r} has no category {base!r}.{nearest(base, spellings.values())}")
    order = sorted(spellings, key=lambda key: (key != folded(base or ""), key))
    return Feature(name, tuple(" ".join(spellings[key].split()) for key in order))


def _reason_to_skip(table: Table, name: str, is_alone: bool) -> str | None:
    sample, column = table.sample(name), table.text(name)
    if all(map(cells.is_missing, sample)) and all(map(cells.is_missing, column)):
        return "is empty"
    if cells.is_date(name, sample):
        return "holds dates"
    if cells.is_mostly_numbers(sample):
        counts = len(column) >= 10 and not is_alone and column[0] in ("0", "1")
        counts = counts and all(cell == str(number) for number, cell in enumerate(column, int(column[0])))
    else:
        counts = len(set(column)) > max(len(column) / 2, 12) or len(set(column)) == len(column) > 2
    return "holds identifiers" if counts or cells.has_identifier_name(name) else None


def choose_features(
    table: Table, taken: Sequence[str], names: Sequence[str] | None, bases: Mapping[str, str | None]
) -> tuple[list[Feature], list[str]]:
    """The named columns, or by default all but `taken`, dates and identifiers; and a note on each left out.

    `bases` lists columns that are categories whatever they hold, each with its base category or None.
    """
    bases, notes = {table.name(name): base for name, base in bases.items()}, []
    if names is None:
        others = [name for name in table.names if name not in taken]
        reasons = {name: None if name in bases else _reason_to_skip(table, name, len(others) == 1) for name in others}
        notes = [f"The column {name!r} {reason}, so it is not a feature." for name, reason in reasons.items() if reason]
        names = [name for name in others if not reasons[name]]
    features = []
    for name in dict.fromkeys(map(table.name, names)):
        is_numeric = cells.is_mostly_numbers(table.sample(name))
        if name in taken:
            raise InputError(f"The column {name!r} is the target or the weights, so it cannot be a feature too.")
        if name not in bases and cells.is_date("", table.sample(name)):
            raise InputError(
                f"The column {name!r} holds dates. Make a number or a category from them, such as the weekday."
            )
        features.append(
            Feature(name) if is_numeric and name not in bases else _categories(table, name, bases.get(name))
        )
    return features, notes


def supply_samples(values: Values, kind: str, path: str | os.PathLike[str], target: str | None) -> None:
    """Replace an instance's samples by a table's rows. Its DIMS, if it has them, name the columns."""
    response = {
        "finite_support": "loss",
        "quantile_regression": "y",
        "fixed_design": "y",
        "classification": "y",
    }.get(kind)
    if (target is None) != (response is None):
        raise InputError(
            f"A {kind} problem needs {'a' if response else 'no'} target column. {'Name' if response else 'Drop'} it."
        )
    dims = values.members("DIMS") if values.has("DIMS") else None
    table, supplied = Table(path, [*filter(None, [target]), *(dims or ())]), dict[str, Any]()
    if dims is None and response != "loss":
        dims = [name for name in table.names if target is None or name != table.name(target)]
        for name in dims:
            if reason := _reason_to_skip(table, name, len(dims) == 1):
                raise InputError(f"{path}: the column {name!r} {reason}. Name the columns to use in `set DIMS`.")
    names, columns = list(dims or ()), [table.numbers(name) for name in dims or ()]
    if dims is not None:
        supplied |= {"DIMS": dims, "x": np.reshape(columns, (len(dims), len(table))).T}
    if target is not None and response is not None:
        is_text = kind == "classification" and not all(is_number(cell) for cell in table.sample(target) if cell)
        feature = _categories(table, target, None) if is_text else Feature(target)
        names, columns = [*names, target], [*columns, feature.read(table)]
        codes = np.nan_to_num(columns[-1]).astype(int) if is_text else None
        supplied[response] = columns[-1] if codes is None else np.array(feature.categories)[codes]
    complete_rows(table, names, columns, None)
    if values.has("weight"):
        raise InputError(f"{values.where('weight')}: these weights belong to the file's own samples. Remove them.")
    values.supplied |= supplied | {"SAMPLES": [f"line {line}" for line in table.lines]}
