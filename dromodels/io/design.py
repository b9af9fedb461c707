"""From a table's columns to features and samples."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dromodels.inputs import LARGEST_ENTRY, Array, InputError, nearest
from dromodels.io import cells
from dromodels.io.cells import AMOUNT, NUMERAL, folded, matches, share
from dromodels.io.formats import Format
from dromodels.io.tables import SAMPLE, Table, TableOptions
from dromodels.io.values import Values

MOST_CATEGORIES = 500
# Fewer rows may be in order by chance.
_LONG_RUN = 5
# A column is of the kind that this share of its cells is, so that a few stray cells do not decide.
_MAJORITY = 0.5
# So few different words may be categories even if most of them occur once.
_FEW_CATEGORIES = 12
# Column names that suggest identifiers, dates, periods and codes. "to date" is an amount.
_ID_NAME = r"|unnamed.*|#|(?-i:[Nn][or]\.?|.*[a-z]I[dD])|index|obs|row(names)?|uuid|(.*[\W_])?id"
_DATE_NAME = r"(.*[\W_])?(?<!to.)(date(time)?|timestamp)"
_PERIOD_NAME = r"(year|quarter|month|week|day|time|period|scenario)s?"
_CODE_NAME = rf"{_PERIOD_NAME}|(.*[\W_])?(code|zip|sku|key|no|nr|number)"


class Feature(NamedTuple):
    """A column of numbers, or of `categories`. The first category is the base.

    A fit has a dummy for every category, since a ball would otherwise shrink the others towards the base, and the
    predictions would depend on its name. Results are then shown relative to the base.
    """

    name: str
    categories: tuple[str, ...] | None = None

    @property
    def dummy_labels(self) -> list[str]:
        """The names of its columns in the design matrix."""
        return [self.name] if self.categories is None else [f"{self.name}={each}" for each in self.categories]

    @property
    def labels(self) -> list[str]:
        """The names of its coefficients, once they are relative to the base."""
        return self.dummy_labels if self.categories is None else self.dummy_labels[1:]

    def read(self, table: Table) -> Array:
        """Numbers, or places among the categories; NaN for an empty cell."""
        if self.categories is None:
            return table.numbers(self.name)
        column = table.text(self.name)
        places = {folded(each): place for place, each in enumerate(self.categories)}
        codes = {cell: places.get(folded(cell)) for cell in dict.fromkeys(column)} | {"": np.nan}
        for cell, code in codes.items():
            if code is None:
                hint = nearest(cell, self.categories) or f" It knows {self.categories!s:.200}."
                raise table.error(column.index(cell), self.name, f"the fit has not seen {cell!r:.40}.{hint}")
        return np.array([codes[cell] for cell in column], float)

    def on_rows(self, codes: Array) -> tuple["Feature", Array]:
        """The feature without the categories that these rows lack, and its codes."""
        if self.categories is None:
            return self, codes
        used, codes = np.unique(codes.astype(int), return_inverse=True)
        return Feature(self.name, tuple(self.categories[place] for place in used)), codes


def matrix_of(features: Sequence[Feature], columns: Iterable[Array], n_rows: int) -> Array:
    """The design matrix, with a dummy for every category."""
    parts = [
        column[:, None] if feature.categories is None else column[:, None] == np.arange(len(feature.categories))
        for feature, column in zip(features, columns, strict=True)
    ]
    return np.hstack([np.zeros((n_rows, 0)), *parts])


def is_base(features: Sequence[Feature]) -> Array:
    """Which columns of the design matrix are the dummies of base categories."""
    flags = [
        feature.categories is not None and place == 0
        for feature in features
        for place in range(len(feature.dummy_labels))
    ]
    return np.array(flags, bool)


def contrasts(features: Sequence[Feature]) -> Array:
    """The matrix that takes a fit's coefficients and then its intercept to the same fit, relative to the bases."""
    bases = np.flatnonzero(is_base(features))
    counts = [len(feature.categories) for feature in features if feature.categories is not None]
    matrix = np.eye(sum(len(feature.dummy_labels) for feature in features) + 1)
    for base, count in zip(bases, counts, strict=True):
        matrix[base : base + count, base] -= 1
        matrix[-1, base] = 1
    return np.delete(matrix, bases, axis=0)


def read_columns(table: Table, features: Sequence[Feature]) -> tuple[Array, Array]:
    """Each feature's values, and which rows have them all."""
    columns = np.reshape([each.read(table) for each in features], (-1, len(table.lines)))
    empty = np.isnan(columns.T)
    if empty.any() and not table.options.drop_missing:
        row, column = np.argwhere(empty)[0]
        raise table.empty_cell(row, features[column].name, is_category=features[column].categories is not None)
    return columns, ~empty.any(axis=1)


def dropped(rows: Array) -> list[str]:
    """A note, unless every row is kept."""
    return [] if rows.all() else [f"{sum(~rows)} of {len(rows)} rows have empty cells and were dropped."]


def _categories(table: Table, name: str, base: str = "") -> Feature:
    spellings = {folded(cell): cell for cell in sorted(set(table.text(name)) - {""}, reverse=True)}
    if len(spellings) > MOST_CATEGORIES:
        raise InputError(f"The column {name!r} has over {MOST_CATEGORIES} categories. Pass --ignore {name!r}.")
    if base and folded(base) not in spellings:
        raise InputError(f"The column {name!r} has no category {base!r}.{nearest(base, spellings.values())}")
    order = sorted(spellings, key=lambda key: (key != folded(base), key))
    return Feature(name, tuple(" ".join(spellings[key].split()) for key in order))


def _rarely_repeats(column: Sequence[str]) -> bool:
    n_distinct = len(set(column))
    never_repeats = n_distinct == len(column) > 2
    return never_repeats or n_distinct > max(_MAJORITY * len(column), _FEW_CATEGORIES)


def _is_numeric(table: Table, name: str) -> bool:
    """Amounts such as 12kg count, lest they pass for identifiers."""
    sample = table.sample(name)
    if share(NUMERAL, sample) >= _MAJORITY:
        return True
    return share(AMOUNT, sample) >= _MAJORITY and _rarely_repeats(table.text(name))


def _reason_to_skip(table: Table, name: str) -> str | None:
    sample = table.sample(name)
    if not sample:
        return "is empty"
    if matches(_DATE_NAME, name) or share(cells.DATE, sample) > _MAJORITY or share(cells.PERIOD_CODE, sample) == 1:
        return "holds dates"
    is_named_id = matches(_ID_NAME, name) and not share(cells.FRACTION, sample)
    is_rare_text = not _is_numeric(table, name) and _rarely_repeats(table.text(name))
    return "holds identifiers" if is_named_id or is_rare_text else None


def _may_be_labels(table: Table, name: str, has_target: bool) -> bool:
    """Codes and counters; without a target, years and months too."""
    sample = table.sample(name)
    has_leading_zeros = share(r"0\d{3,}", sample) > 0
    is_long_code = matches(_CODE_NAME, name) and share(r"\d{5,}", sample) == 1
    if not name or has_leading_zeros or is_long_code:
        return True
    steps = np.diff(cells.as_numbers(table.text(name)[:SAMPLE], ".").clip(-LARGEST_ENTRY, LARGEST_ENTRY))
    are_years = share(r"(18|19|20)\d\d(\.\d+)?", sample) == 1
    if has_target:
        return len(sample) >= 2 * _LONG_RUN and all(steps == 1) and not are_years
    is_count = len(sample) >= _LONG_RUN and share(r"\d+", sample) == 1 and all(steps)
    is_sorted = all(steps >= 0) or all(steps <= 0)
    return matches(_PERIOD_NAME, name) or (is_sorted and (are_years or is_count))


def _default_columns(table: Table, taken: Sequence[str], settled: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns to use, and notes on the rest. `taken` have another use, and the user has vouched for `settled`."""
    ignored = [*taken, *map(table.name, table.options.ignore)]
    names = [name for name in table.columns if name not in ignored]
    reasons = {name: _reason_to_skip(table, name) for name in names if name not in settled}
    for name, reason in reasons.items():
        if not reason and len(names) > 1 and _is_numeric(table, name) and _may_be_labels(table, name, bool(taken)):
            remedy = f"Pass --ignore {name!r} if it does, or else --numeric {name!r}."
            raise InputError(f"{table.path}: the column {name!r} may hold periods or identifiers. {remedy}")
    notes = [f"The column {name!r} {reason}, so it is left out." for name, reason in reasons.items() if reason]
    return [name for name in names if not reasons.get(name)], notes


def row_labels(table: Table, taken: Sequence[str]) -> list[str]:
    """The columns other than `taken` that say which row is which: dates, identifiers, codes and other text."""
    others = [name for name in table.columns if name not in taken and table.sample(name)]
    return [
        name
        for name in others
        if _reason_to_skip(table, name) or not _is_numeric(table, name) or _may_be_labels(table, name, has_target=False)
    ]


def choose_features(
    table: Table, taken: Sequence[str], names: Sequence[str] | None, bases: Mapping[str, str]
) -> tuple[list[Feature], list[str]]:
    """The features and notes on the rest. `bases` has each category column's base."""
    bases = {table.name(name): base for name, base in bases.items()}
    notes: list[str] = []
    if names is None:
        names, notes = _default_columns(table, taken, [*bases, *table.numeric])
    features = []
    for name in dict.fromkeys(map(table.name, names)):
        if name in taken:
            raise InputError(f"The column {name!r} is the target or the weights, so it is no feature.")
        is_text = name not in table.numeric and not _is_numeric(table, name)
        if is_text and name not in bases and _reason_to_skip(table, name) == "holds dates":
            raise InputError(f"The column {name!r} holds dates. Turn them into numbers.")
        features.append(_categories(table, name, bases.get(name, "")) if is_text or name in bases else Feature(name))
    return features, notes


def supply_samples(values: Values, form: Format, path: str, target: str | None, options: TableOptions) -> list[str]:
    """Replace an instance's samples by a table's rows, and say what is left out."""
    targets = [] if target is None else [target]
    dims = values.members("DIMS") if values.has("DIMS") else []
    table = Table(path, targets + dims, options)
    notes: list[str] = []
    if not values.has("DIMS") and form.has_coordinates:
        dims, notes = _default_columns(table, list(map(table.name, targets)), table.numeric)
        if not targets and all(map(cells.marks_of, dims)) and dims != list(map(str, range(len(dims)))):
            raise InputError(f"{path} seems to have no header. Add one, or list its names in `set DIMS`.")
    features = list(map(Feature, dims + targets))
    if form.has_classes and not all(map(cells.marks_of, table.sample(targets[0]))):
        features[-1] = _categories(table, targets[0])
    columns, rows = read_columns(table, features)
    values.supplied |= {"DIMS": dims, "x": columns[: len(dims), rows].T}
    values.supplied["SAMPLES"] = [f"line {line}" for line in np.array(table.lines)[rows]]
    if form.target:
        y = columns[-1, rows]
        classes = features[-1].categories
        values.supplied[form.target.name] = np.take(classes, y.astype(int)) if classes else y
    return notes + dropped(rows)
