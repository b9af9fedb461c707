"""The commands that take CSV tables: fit and predict."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import dromodels as dm
from dromodels.cli.output import (
    SOLVED,
    UNSOLVED,
    add_common,
    as_json,
    complain,
    numbers,
    plain,
    printable,
    record_of,
    require_distinct,
)
from dromodels.cli.table_options import add_table_options, table_options
from dromodels.estimators.forecast import QuantileFit, curves_as_frame, fit_quantiles, uncrossed
from dromodels.files import write_text
from dromodels.inputs import Array, InputError
from dromodels.io.design import Feature, choose_features, dropped, matrix_of, read_columns
from dromodels.io.saved_fit import read_fit, write_fit
from dromodels.io.table_writing import csv_text
from dromodels.io.tables import Table
from dromodels.problems.base import Labels
from dromodels.problems.scales import standard_deviations
from dromodels.results.printing import aligned
from dromodels.results.solution import Status

_MOST_NUMBERS = 5000
# A row lies on the fit if its residual is within the solver's error. That grows with the usual residual,
# with the spread of y, and through rounding with the size of y. These are the shares of each.
_SHARE_OF_RESIDUAL = 1e-7
_SHARE_OF_SPREAD = 1e-9
_SHARE_OF_SIZE = 1e-14


@dataclass(frozen=True, eq=False)
class _TrainingData:
    """The rows of a table that have every cell in use. `notes` say what was left out or looks wrong."""

    target: str
    features: list[Feature]
    x: Array
    y: Array
    weights: Array | None
    n_dropped: int
    notes: list[str]

    @property
    def labels(self) -> list[str]:
        """The names of the columns of x."""
        return [label for feature in self.features for label in feature.labels]


def add_commands(commands: Any) -> None:
    _add_fit(commands)
    _add_predict(commands)


def _add_fit(commands: Any) -> None:
    parser = commands.add_parser("fit", help="fit robust quantiles to a CSV table")
    parser.add_argument("table", metavar="TABLE.csv")
    parser.add_argument("--target", required=True, metavar="COLUMN")
    parser.add_argument("--features", metavar="A,B", help="by default all but dates and identifiers; '' for none")
    parser.add_argument("--quantile", type=numbers, default=[0.5], metavar="Q", help="one, or several as 0.1,0.5,0.9")
    parser.add_argument("--radius", type=_radius, default="auto", metavar="R", help="in the data's units, or auto")
    parser.add_argument("--order", type=float, default=2)
    parser.add_argument("--norm", type=float, default=2)
    parser.add_argument("--cv", type=int, default=5, metavar="FOLDS")
    parser.add_argument("--weights", metavar="COLUMN")
    parser.add_argument(
        "--category",
        action="append",
        default=[],
        metavar="COLUMN[=BASE]",
        help="read a column as categories, with this base",
    )
    parser.add_argument("--no-intercept", action="store_true")
    parser.add_argument("--save", metavar="FILE", help="write the fit as JSON, for predict")
    parser.add_argument("--plot", metavar="FILE", help="draw the fit and its cross-validation curve")
    add_table_options(parser, chooses_columns=True)
    add_common(parser, "folds")
    parser.set_defaults(run=_fit)


def _add_predict(commands: Any) -> None:
    parser = commands.add_parser("predict", help="apply a saved fit to a CSV table")
    parser.add_argument("fit", metavar="FILE")
    parser.add_argument("table", metavar="TABLE.csv")
    parser.add_argument("--output", metavar="FILE", help="write here, not to standard output")
    parser.add_argument("--json", action="store_true", help="print one JSON object a row, not CSV")
    add_table_options(parser, chooses_columns=False)
    parser.set_defaults(run=_predict)


def _radius(text: str) -> str | float:
    try:
        return "auto" if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor auto") from None


def _fit(options: argparse.Namespace) -> int:
    require_distinct([options.save, options.plot], [options.table])
    if options.plot:
        dm.plots.canvas.require_format(options.plot)
    table = Table(options.table, [options.target], table_options(options))
    data = _training_data(table, options)
    build = partial(
        dm.QuantileRegression,
        data.x,
        data.y,
        weights=data.weights,
        fit_intercept=not options.no_intercept,
        labels=Labels(data.labels),
    )
    ball = dm.WassersteinBall(0, options.order, options.norm)
    fits = fit_quantiles(build, options.quantile, options.radius, ball, options.cv, seed=0, n_jobs=options.jobs)
    records = [_record(options, fit, data) for fit in fits]
    if options.json:
        print("\n".join(as_json({"instance": options.table, **record}) for record in records))
    else:
        print("\n\n".join(map(_text, fits, records)))
    if not all(fit.solution.decision for fit in fits):
        return UNSOLVED
    if options.save:
        write_fit(options.save, data.target, data.features, plain(records), options.missing, table.numeric)
    if options.plot:
        _plot(options.plot, fits, data)
    return SOLVED if all(fit.solution.status == Status.OPTIMAL for fit in fits) else UNSOLVED


def _training_data(table: Table, options: argparse.Namespace) -> _TrainingData:
    # The target, and then the weights if there are any.
    taken = [table.name(name) for name in (options.target, options.weights) if name is not None]
    features, notes = _chosen_features(table, taken, options)
    columns, is_whole = read_columns(table, [*map(Feature, taken), *features])
    if not is_whole.any():
        raise InputError(f"Every row of {options.table} has an empty cell. Name the columns to use with --features.")
    notes += dropped(is_whole)
    y = columns[0][is_whole]
    weights = columns[1][is_whole] if options.weights else None
    if weights is not None and weights.min() < 0:
        raise table.error(np.flatnonzero(is_whole)[weights.argmin()], taken[1], "a weight must be 0 or more.")
    kept_features = []
    kept_columns = []
    for feature, column in zip(features, columns[len(taken) :], strict=True):
        kept_feature, kept_column = feature.on_rows(column[is_whole])
        kept_features.append(kept_feature)
        kept_columns.append(kept_column)
        notes += _notes_on_categories(kept_feature, kept_column)
    x = matrix_of(kept_features, kept_columns, len(y))
    return _TrainingData(taken[0], kept_features, x, y, weights, len(is_whole) - len(y), notes)


def _chosen_features(table: Table, taken: list[str], options: argparse.Namespace) -> tuple[list[Feature], list[str]]:
    names = None if options.features is None else [name for name in options.features.split(",") if name.strip()]
    bases = {name: base for name, _, base in (each.partition("=") for each in options.category)}
    return choose_features(table, taken, names, bases)


def _notes_on_categories(feature: Feature, codes: Array) -> Iterator[str]:
    if not feature.categories:
        return
    yield f"The base category of {feature.name!r} is {feature.categories[0]!r}."
    once = [feature.categories[code] for code in np.flatnonzero(np.bincount(codes) == 1)]
    if once:
        yield f"In {feature.name!r}, only one row has each of {once!s:.200}. Are these misspelt?"


def _fitted(fit: QuantileFit, x: Array) -> Array:
    return x @ np.asarray(fit.solution.decision["coef"]) + fit.solution.decision["intercept"]


def _shares(fit: QuantileFit, data: _TrainingData) -> dict[str, float]:
    """The shares of the rows below, on and above the fit. Without a fit, all are 0."""
    if not fit.solution.decision:
        return {"below": 0.0, "on": 0.0, "above": 0.0}
    residuals = data.y - _fitted(fit, data.x)
    # A wild y must not widen the tolerance of the other rows.
    spread = standard_deviations(data.y[:, None], np.full(len(data.y), 1 / len(data.y)))[0]
    tolerance = (
        _SHARE_OF_RESIDUAL * np.median(np.abs(residuals)) + _SHARE_OF_SPREAD * spread + _SHARE_OF_SIZE * np.abs(data.y)
    )
    return {
        "below": float(np.mean(residuals < -tolerance)),
        "on": float(np.mean(np.abs(residuals) <= tolerance)),
        "above": float(np.mean(residuals > tolerance)),
    }


def _record(options: argparse.Namespace, fit: QuantileFit, data: _TrainingData) -> dict[str, Any]:
    return record_of(fit.solution) | {
        "notes": [*data.notes, *fit.solution.notes],
        "quantile": fit.quantile,
        "radius": fit.radius,
        "radius_chosen": options.radius == "auto",
        "order": options.order,
        "norm": options.norm,
        "units": dict(zip([*data.labels, data.target], fit.units.tolist(), strict=True)),
        "shares": _shares(fit, data),
        "rows": len(data.y),
        "dropped_rows": data.n_dropped,
    }


def _text(fit: QuantileFit, record: dict[str, Any]) -> str:
    if record["radius_chosen"]:
        measure = "standard deviations of each column, chosen by cross-validation"
    else:
        measure = "in the data's own units"
    shares = ", ".join(f"{share:.1%} {side}" for side, share in record["shares"].items())
    summary = fit.solution.summary(most=_MOST_NUMBERS)
    rows = [
        ("quantile", f"{fit.quantile:g}"),
        ("radius", f"{fit.radius:.6g} {measure}"),
        *((heading, text) for heading, text in summary if heading not in ("note", "worst case")),
        ("rows", f"{record['rows']}: {shares} the fit"),
        *(("note", note) for note in record["notes"]),
    ]
    return printable(aligned(rows))


def _plot(path: str, fits: list[QuantileFit], data: _TrainingData) -> None:
    quantiles = np.array([fit.quantile for fit in fits])
    predictions = uncrossed(np.transpose([_fitted(fit, data.x) for fit in fits]), quantiles)
    curves = curves_as_frame(fits)
    axes = np.ravel(dm.plots.blank(1 if curves is None else 2))
    feature = data.x[:, 0] if data.x.shape[1] == 1 else None
    dm.plots.bands.draw_bands(feature, data.y, predictions, quantiles, ("".join(data.labels), data.target), axes[0])
    if curves is not None:
        dm.plots.validation_curve(curves, axes[1])
    dm.plots.save(axes, path)


def _predict(options: argparse.Namespace) -> int:
    require_distinct([options.output], [options.fit, options.table])
    fit = read_fit(options.fit)
    names = [feature.name for feature in fit.features]
    reading = table_options(options)._replace(
        missing=[*fit.missing, *options.missing],
        numeric=[*fit.numeric, *options.numeric],
    )
    table = Table(options.table, names or [fit.target], reading)
    columns, is_whole = read_columns(table, fit.features)
    x = matrix_of(fit.features, columns, len(is_whole))
    predictions = uncrossed(x @ fit.coef.T + fit.intercept, fit.quantiles)
    if not is_whole.all():
        complain(f"{np.count_nonzero(~is_whole)} of {len(is_whole)} rows have empty cells and get no prediction.")
    header = [f"{fit.target}_q{quantile:g}" for quantile in fit.quantiles]
    rows = np.where(is_whole[:, None], predictions, np.array(None)).tolist()
    if options.json:
        text = "".join(as_json(dict(zip(header, row, strict=True))) + "\n" for row in rows)
    else:
        text = csv_text([header, *rows])
    if options.output:
        write_text(options.output, text)
    else:
        print(printable(text), end="")
    return SOLVED
