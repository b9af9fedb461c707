"""The commands that take CSV tables: fit and predict."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
from dromodels.estimators.criteria import floor_of
from dromodels.estimators.fitting import Fit, Settings
from dromodels.estimators.forecast import as_quantiles, as_radii, curves_as_frame, fit_quantiles, forecasts
from dromodels.estimators.paths import theta_of
from dromodels.files import write_text
from dromodels.inputs import Array, InputError
from dromodels.io.design import Feature, choose_features, contrasts, dropped, is_base, matrix_of, read_columns
from dromodels.io.saved_fit import read_fit, write_fit
from dromodels.io.table_writing import csv_text
from dromodels.io.tables import Table
from dromodels.problems.base import Labels
from dromodels.problems.scales import standard_deviations
from dromodels.results.labelled import Labelled
from dromodels.results.printing import aligned
from dromodels.results.solution import Solution, Status

_MOST_NUMBERS = 5000
# It follows a radius that is in the automatic units.
_AUTOMATIC = "u"
_NON_NEGATIVE = {"auto": "auto", "yes": True, "no": False}
# A row lies on the fit if its residual is within the solver's error. That grows with the usual residual,
# with the spread of y, and through rounding with the size of y. These are the shares of each.
_SHARE_OF_RESIDUAL = 1e-7
_SHARE_OF_SPREAD = 1e-9
_SHARE_OF_SIZE = 1e-14


@dataclass(frozen=True, eq=False)
class _TrainingData:
    """The rows of a table that have every cell in use. `notes` say what was left out or looks wrong.

    `labels` name the columns of x. `contrasts` takes a fit to them, with its intercept last, to the fit that is shown.
    """

    target: str
    features: list[Feature]
    labels: list[str]
    contrasts: Array
    x: Array
    y: Array
    weights: Array | None
    n_dropped: int
    notes: list[str]


def add_commands(commands: Any) -> None:
    _add_fit(commands)
    _add_predict(commands)


def _add_fit(commands: Any) -> None:
    parser = commands.add_parser("fit", help="fit robust quantiles to a CSV table")
    parser.add_argument("table", metavar="TABLE.csv")
    parser.add_argument("--target", required=True, metavar="COLUMN")
    parser.add_argument("--features", metavar="A,B", help="by default all but dates and identifiers; '' for none")
    parser.add_argument("--quantile", type=numbers, default=[0.5], metavar="Q", help="one, or several as 0.1,0.5,0.9")
    parser.add_argument(
        "--radius",
        type=_radii,
        default="auto",
        metavar="R",
        help=f"auto; a number in the data's units; or as printed, such as 0.05{_AUTOMATIC}. One, or one a quantile",
    )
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
    parser.add_argument(
        "--non-negative",
        choices=_NON_NEGATIVE,
        default="auto",
        help="whether predictions stop at 0; auto means unless some target is negative",
    )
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


def _radii(text: str) -> tuple[list[float] | float | str, bool]:
    """The radii, and whether they are in the automatic units."""
    if text == "auto":
        return text, True
    parts = [part.strip() for part in text.split(",")]
    are_automatic = {part.endswith(_AUTOMATIC) for part in parts}
    if len(are_automatic) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} mixes units. Write {_AUTOMATIC} after every radius, or after none")
    try:
        radii = [float(part.removesuffix(_AUTOMATIC)) for part in parts]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor auto") from None
    return radii if len(radii) > 1 else radii[0], are_automatic.pop()


def _fit(options: argparse.Namespace) -> int:
    require_distinct([options.save, options.plot], [options.table])
    if options.plot:
        dm.plots.canvas.require_format(options.plot)
    table = Table(options.table, [options.target], table_options(options))
    quantiles = as_quantiles(options.quantile)
    given_radii, is_automatic = options.radius
    radii = as_radii(given_radii, len(quantiles))
    data = _training_data(table, options)
    if set(radii) == {0} and not options.no_intercept:
        data = _without_bases(data)
    problem = dm.QuantileRegression(
        data.x,
        data.y,
        quantile=quantiles[0],
        ambiguity=dm.WassersteinBall(0, options.order, options.norm),
        weights=data.weights,
        fit_intercept=not options.no_intercept,
        labels=Labels(data.labels),
    )
    floor = floor_of(problem, _NON_NEGATIVE[options.non_negative])
    fits = fit_quantiles(problem, quantiles, radii, Settings(is_automatic, options.cv, n_jobs=options.jobs), floor)
    records = [_record(options, fit, data, floor) for fit in fits]
    if options.json:
        print("\n".join(as_json({"instance": options.table, **record}) for record in records))
    else:
        print("\n\n".join(_text(_shown(fit, data), record) for fit, record in zip(fits, records, strict=True)))
    if not all(fit.solution.decision for fit in fits):
        return UNSOLVED
    if options.save:
        write_fit(options.save, data.target, data.features, plain(records), floor, options.missing, table.numeric)
    if options.plot:
        _plot(options.plot, fits, data, floor)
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
    labels = [label for feature in kept_features for label in feature.dummy_labels]
    n_dropped = len(is_whole) - len(y)
    return _TrainingData(taken[0], kept_features, labels, contrasts(kept_features), x, y, weights, n_dropped, notes)


def _without_bases(data: _TrainingData) -> _TrainingData:
    """Where no ball shrinks the coefficients, the base categories' dummies would only make them ambiguous."""
    labels = [label for feature in data.features for label in feature.labels]
    return replace(data, labels=labels, contrasts=np.eye(len(labels) + 1), x=data.x[:, ~is_base(data.features)])


def _shown(fit: Fit, data: _TrainingData) -> Solution:
    """The solution with each category's coefficient relative to its base, which the intercept takes up."""
    if not fit.solution.decision:
        return fit.solution
    theta = data.contrasts @ theta_of(fit.solution.decision)
    labels = [label for feature in data.features for label in feature.labels]
    return replace(fit.solution, decision={"coef": Labelled(theta[:-1], labels), "intercept": float(theta[-1])})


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


def _fitted(fits: list[Fit], x: Array, floor: float) -> Array:
    thetas = np.array([theta_of(fit.solution.decision) for fit in fits])
    return forecasts(x, thetas[:, :-1], thetas[:, -1], [fit.problem.quantile for fit in fits], floor)


def _shares(fit: Fit, data: _TrainingData, floor: float) -> dict[str, float]:
    """The shares of the rows below, on and above the fit. Without a fit, all are 0."""
    if not fit.solution.decision:
        return {"below": 0.0, "on": 0.0, "above": 0.0}
    residuals = data.y - _fitted([fit], data.x, floor)[:, 0]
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


def _record(options: argparse.Namespace, fit: Fit, data: _TrainingData, floor: float) -> dict[str, Any]:
    return record_of(_shown(fit, data)) | {
        "notes": [*data.notes, *fit.solution.notes],
        "quantile": fit.problem.quantile,
        "radius": fit.radius,
        "radius_chosen": options.radius[0] == "auto",
        "automatic_units": fit.settings.automatic_units,
        "non_negative": floor == 0,
        "order": options.order,
        "norm": options.norm,
        "units": dict(zip([*data.labels, data.target], fit.units.tolist(), strict=True)),
        "shares": _shares(fit, data, floor),
        "rows": len(data.y),
        "dropped_rows": data.n_dropped,
    }


def _text(solution: Solution, record: dict[str, Any]) -> str:
    radius = f"{record['radius']:.15g}"
    radius += f"{_AUTOMATIC} (in automatic units)" if record["automatic_units"] else " in the data's own units"
    if record["radius_chosen"]:
        radius += ", chosen by cross-validation"
    shares = ", ".join(f"{share:.1%} {side}" for side, share in record["shares"].items())
    summary = solution.summary(most=_MOST_NUMBERS)
    rows = [
        ("quantile", f"{record['quantile']:g}"),
        ("radius", radius),
        *((heading, text) for heading, text in summary if heading not in ("note", "worst case")),
        ("rows", f"{record['rows']}: {shares} the fit"),
        *([("predictions", "stop at 0")] if record["non_negative"] else []),
        *(("note", note) for note in record["notes"]),
    ]
    return printable(aligned(rows))


def _plot(path: str, fits: list[Fit], data: _TrainingData, floor: float) -> None:
    quantiles = np.array([fit.problem.quantile for fit in fits])
    predictions = _fitted(fits, data.x, floor)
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
    predictions = forecasts(x, fit.coef, fit.intercept, fit.quantiles, fit.floor)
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
