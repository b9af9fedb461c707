"""The commands that take CSV tables: fit and predict."""

import argparse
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
from dromodels.estimators.forecast import QuantileFit, fit_quantiles, uncrossed
from dromodels.files import write_text
from dromodels.inputs import Array, InputError
from dromodels.io.design import Feature, choose_features, dropped, matrix_of, read_columns
from dromodels.io.exporting import csv_text
from dromodels.io.saved_fit import read_fit, write_fit
from dromodels.io.tables import Table
from dromodels.problems.base import Labels
from dromodels.results.solution import Status, aligned


def add_commands(commands: Any) -> None:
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
    taken = [table.name(name) for name in (options.target, options.weights) if name is not None]
    names = None if options.features is None else [name for name in options.features.split(",") if name.strip()]
    bases = {name: base for name, _, base in (each.partition("=") for each in options.category)}
    features, notes = choose_features(table, taken, names, bases)
    columns, rows = read_columns(table, [*map(Feature, taken), *features])
    if not rows.any():
        raise InputError(f"Every row of {options.table} has an empty cell. Name the columns to use with --features.")
    notes += dropped(rows)
    y, weights = columns[0][rows], columns[1][rows] if options.weights else None
    if weights is not None and weights.min() < 0:
        raise table.error(np.flatnonzero(rows)[weights.argmin()], taken[1], "a weight must be 0 or more.")
    pairs = [feature.on_rows(column[rows]) for feature, column in zip(features, columns[len(taken) :], strict=True)]
    features = [feature for feature, _ in pairs]
    x, labels = (
        matrix_of(features, [codes for _, codes in pairs], len(y)),
        [label for each in features for label in each.labels],
    )
    for feature, codes in pairs:
        if feature.categories:
            notes.append(f"The base category of {feature.name!r} is {feature.categories[0]!r}.")
            if once := [feature.categories[code] for code in np.flatnonzero(np.bincount(codes) == 1)]:
                notes.append(f"In {feature.name!r}, only one row has each of {once!s:.200}. Are these misspelt?")

    build = partial(
        dm.QuantileRegression,
        x,
        y,
        weights=weights,
        fit_intercept=not options.no_intercept,
        labels=Labels(labels),
    )
    ball = dm.WassersteinBall(0, options.order, options.norm)
    fits = fit_quantiles(build, options.quantile, options.radius, ball, options.cv, 0, options.jobs)
    counts = {"rows": len(y), "dropped_rows": len(rows) - len(y)}
    records = [_record(options, fit, x, y, [*labels, taken[0]], notes) | counts for fit in fits]
    shown = [
        as_json({"instance": options.table, **record}) if options.json else _text(fit, record)
        for fit, record in zip(fits, records, strict=True)
    ]
    print(("\n" if options.json else "\n\n").join(shown))
    if not all(fit.solution.decision for fit in fits):
        return UNSOLVED
    if options.save:
        write_fit(options.save, taken[0], features, plain(records), options.missing, table.numeric)
    if options.plot:
        _plot(options.plot, fits, x, y, [*labels, taken[0]])
    return SOLVED if all(fit.solution.status == Status.OPTIMAL for fit in fits) else UNSOLVED


def _fitted(fit: QuantileFit, x: Array) -> Array:
    return x @ np.asarray(fit.solution.decision["coef"]) + fit.solution.decision["intercept"]


def _record(
    options: argparse.Namespace, fit: QuantileFit, x: Array, y: Array, names: list[str], notes: list[str]
) -> dict[str, Any]:
    residuals = y - _fitted(fit, x) if fit.solution.decision else np.nan * y
    rounding = 1e-7 * np.median(np.abs(residuals)) + 1e-9 * np.std(y) + 1e-14 * np.abs(y).max()
    sides = {
        "below": residuals < -rounding,
        "on": np.abs(residuals) <= rounding,
        "above": residuals > rounding,
    }
    return record_of(fit.solution) | {
        "notes": [*notes, *fit.solution.notes],
        "quantile": fit.quantile,
        "radius": fit.radius,
        "radius_chosen": options.radius == "auto",
        "order": options.order,
        "norm": options.norm,
        "units": dict(zip(names, fit.units.tolist(), strict=True)),
        "shares": {side: float(rows.mean()) for side, rows in sides.items()},
    }


def _text(fit: QuantileFit, record: dict[str, Any]) -> str:
    measure = (
        "standard deviations of each column, chosen by cross-validation"
        if record["radius_chosen"]
        else "in the data's own units"
    )
    shares = ", ".join(f"{share:.1%} {side}" for side, share in record["shares"].items())
    rows = [("quantile", f"{fit.quantile:g}"), ("radius", f"{fit.radius:.6g} {measure}")]
    rows += [row for row in fit.solution.summary(most=5000) if row[0] not in ("note", "worst case")]
    rows += [("rows", f"{record['rows']}: {shares} the fit"), *(("note", note) for note in record["notes"])]
    return printable(aligned(rows))


def _plot(path: str, fits: list[QuantileFit], x: Array, y: Array, names: list[str]) -> None:
    import pandas as pd

    quantiles = np.array([fit.quantile for fit in fits])
    curves = [pd.DataFrame({"quantile": fit.quantile, **fit.curve}) for fit in fits if fit.curve]
    axes = np.ravel(dm.plots.blank(2 if curves else 1))
    predictions = uncrossed(np.transpose([_fitted(fit, x) for fit in fits]), quantiles)
    dm.plots.curves.draw_bands(x, y, predictions, quantiles, names, axes[0])
    if curves:
        dm.plots.validation_curve(pd.concat(curves), axes[1])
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
    columns, rows = read_columns(table, fit.features)
    predictions = uncrossed(matrix_of(fit.features, columns, len(rows)) @ fit.coef.T + fit.intercept, fit.quantiles)
    if not rows.all():
        complain(f"{np.count_nonzero(~rows)} of {len(rows)} rows have empty cells and get no prediction.")
    header = [f"{fit.target}_q{quantile:g}" for quantile in fit.quantiles]
    cells = [row if is_whole else [None] * len(row) for row, is_whole in zip(predictions.tolist(), rows, strict=True)]
    text = (
        "".join(as_json(dict(zip(header, row, strict=True))) + "\n" for row in cells)
        if options.json
        else csv_text([header, *cells])
    )
    if options.output:
        write_text(options.output, text)
    else:
        print(printable(text), end="")
    return SOLVED
