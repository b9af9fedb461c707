"""From the table and the options of `fit` to the rows that it fits."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dromodels.cli.table_options import table_options
from dromodels.inputs import Array, InputError
from dromodels.io.design import Feature, choose_features, contrasts, dropped, is_base, matrix_of, read_columns
from dromodels.io.tables import BLANK, Table


@dataclass(frozen=True, eq=False)
class Rows:
    """Those of a table that have every cell in use. x has a dummy for every category."""

    x: Array
    y: Array
    weights: Array | None
    n_dropped: int


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`notes` say what was left out or looks wrong. `numeric` are the columns that the user vouched for.

    The base categories have dummies only if it `fits_bases`. A fit is always shown relative to them.
    """

    target: str
    features: list[Feature]
    rows: Rows
    numeric: list[str]
    notes: list[str]
    fits_bases: bool = True

    @property
    def shown_labels(self) -> list[str]:
        return [label for feature in self.features for label in feature.labels]

    @property
    def fitted_labels(self) -> list[str]:
        if not self.fits_bases:
            return self.shown_labels
        return [label for feature in self.features for label in feature.dummy_labels]

    @property
    def contrasts(self) -> Array:
        """The matrix that takes a fit, with its intercept last, to the fit that is shown."""
        return contrasts(self.features) if self.fits_bases else np.eye(len(self.shown_labels) + 1)

    def fitted_columns(self, rows: Rows) -> Array:
        return rows.x if self.fits_bases else rows.x[:, ~is_base(self.features)]

    def without_bases(self) -> "TrainingData":
        """Where no ball shrinks the coefficients, the base categories' dummies would only make them ambiguous."""
        return replace(self, fits_bases=False)


def training_data(options: argparse.Namespace) -> TrainingData:
    table = Table(options.table, _target_and_weights(options), table_options(options))
    taken = _taken(table, options)
    features, notes = _chosen_features(table, taken, options)
    y, weights, columns, is_whole = _whole_rows(table, taken, features)
    notes += dropped(is_whole)
    kept = [feature.on_rows(column) for feature, column in zip(features, columns, strict=True)]
    notes += [note for feature, column in kept for note in _notes_on_categories(feature, column)]
    features = [feature for feature, _ in kept]
    x = matrix_of(features, [column for _, column in kept], len(y))
    return TrainingData(taken[0], features, Rows(x, y, weights, len(is_whole) - len(y)), table.numeric, notes)


def held_out_rows(options: argparse.Namespace, data: TrainingData) -> tuple[Rows, list[str]]:
    """The table of `--held-out`, read as the first one was; and notes on it."""
    used = [feature.name for feature in data.features]
    reading = table_options(options)._replace(
        numeric=[name for name in data.numeric if name in (*used, data.target)],
        blank_category=blank_categories(data.features),
        sheet=options.held_out_sheet,
    )
    table = Table(options.held_out, [*_target_and_weights(options), *used], reading)
    y, weights, columns, is_whole = _whole_rows(table, _taken(table, options), data.features)
    rows = Rows(matrix_of(data.features, columns, len(y)), y, weights, len(is_whole) - len(y))
    return rows, [f"In {table.path}, {note}" for note in dropped(is_whole)]


def blank_categories(features: Sequence[Feature]) -> list[str]:
    return [feature.name for feature in features if BLANK in (feature.categories or ())]


def _target_and_weights(options: argparse.Namespace) -> list[str]:
    return [name for name in (options.target, options.weights) if name is not None]


def _taken(table: Table, options: argparse.Namespace) -> list[str]:
    """The target, and then the weights if there are any, as the table spells them."""
    return list(map(table.name, _target_and_weights(options)))


def _chosen_features(table: Table, taken: list[str], options: argparse.Namespace) -> tuple[list[Feature], list[str]]:
    names = None if options.features is None else [name for name in options.features.split(",") if name.strip()]
    # A blank is the natural base: it usually means that nothing applies.
    bases = {table.name(name): BLANK if BLANK in table.text(name) else "" for name in options.blank_category}
    for name, _, base in (each.partition("=") for each in options.category):
        bases[table.name(name)] = base or bases.get(table.name(name), "")
    return choose_features(table, taken, names, bases)


def _whole_rows(table: Table, taken: list[str], features: list[Feature]) -> tuple[Array, Array | None, Array, Array]:
    """The target, the weights and each feature's values on the rows that have them all; and which rows those are."""
    columns, is_whole = read_columns(table, [*map(Feature, taken), *features])
    if not is_whole.any():
        raise InputError(f"Every row of {table.path} has an empty cell. Name the columns to use with --features.")
    columns = columns[:, is_whole]
    weights = columns[1] if len(taken) > 1 else None
    if weights is not None and weights.min() < 0:
        raise table.error(np.flatnonzero(is_whole)[weights.argmin()], taken[1], "a weight must be 0 or more.")
    return columns[0], weights, columns[len(taken) :], is_whole


def _notes_on_categories(feature: Feature, codes: Array) -> Iterator[str]:
    if not feature.categories:
        return
    yield f"The base category of {feature.name!r} is {feature.categories[0]!r}."
    once = [feature.categories[code] for code in np.flatnonzero(np.bincount(codes) == 1)]
    if once:
        yield f"In {feature.name!r}, only one row has each of {once!s:.200}. Are these misspelt?"
