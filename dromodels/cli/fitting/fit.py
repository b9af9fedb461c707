"""The `fit` command."""

import argparse
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dromodels as dm
from dromodels.cli.fitting.fitted import AUTOMATIC, Fitted
from dromodels.cli.fitting.printing import as_text
from dromodels.cli.fitting.training_data import Rows, TrainingData, held_out_rows, training_data
from dromodels.cli.output import (
    SOLVED,
    UNSOLVED,
    add_common,
    as_json,
    numbers,
    plain,
    printable,
    require_distinct,
    show,
)
from dromodels.cli.table_options import add_repeatable, add_table_options
from dromodels.estimators.bootstrap import DEFAULT_RESAMPLES, summarise
from dromodels.estimators.criteria import floor_of
from dromodels.estimators.fitting import DEFAULT_FOLDS, Settings
from dromodels.estimators.forecast import as_quantiles, as_radii, fit_quantiles
from dromodels.estimators.held_out import cross_validated
from dromodels.inputs import InputError, as_count, as_number
from dromodels.io.saved_fit import write_fit
from dromodels.io.table_files import STANDARD_INPUT, source_name
from dromodels.problems.base import Labels
from dromodels.results.solution import Status

_NON_NEGATIVE = {"auto": "auto", "yes": True, "no": False}


class _Radii(NamedTuple):
    """`given` is "auto", one radius, or one for each quantile."""

    given: list[float] | float | str
    in_automatic_units: bool


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("fit", help="fit robust quantiles to a table")
    parser.add_argument("table", metavar="TABLE")
    parser.add_argument("--target", required=True, metavar="COLUMN")
    _add_model_options(parser.add_argument_group("what to fit"))
    _add_result_options(parser.add_argument_group("what to show and write"))
    add_table_options(parser, chooses_columns=True)
    add_common(parser, "folds or resamples")
    parser.set_defaults(run=_fit)


def _add_model_options(group: Any) -> None:
    group.add_argument("--features", metavar="A,B", help="by default all but dates and identifiers; '' for none")
    group.add_argument("--quantile", type=numbers, default=[0.5], metavar="Q", help="one, or several as 0.1,0.5,0.9")
    radius = f"auto; a number in the data's units; or as printed, such as 0.05{AUTOMATIC}. One, or one a quantile"
    group.add_argument("--radius", type=_radii, default="auto", metavar="R", help=radius)
    group.add_argument("--order", type=float, default=2)
    group.add_argument("--norm", type=float, default=2)
    folds = "for the radius and the held-out scores; with a given radius, 0 skips those"
    group.add_argument("--cv", type=int, default=DEFAULT_FOLDS, metavar="FOLDS", help=folds)
    group.add_argument("--weights", metavar="COLUMN")
    add_repeatable(group, "--category", "COLUMN[=BASE]", str, "read a column as categories, with this base")
    add_repeatable(group, "--blank-category", "COLUMN", str, "read a column as categories, of which a blank is one")
    group.add_argument("--no-intercept", action="store_true")
    floor = "whether predictions stop at 0; auto means unless some target is negative"
    group.add_argument("--non-negative", choices=_NON_NEGATIVE, default="auto", help=floor)
    limit = "for the choice of the radii and the fits together, and again for the scores on folds"
    group.add_argument("--time-limit", type=float, default=math.inf, metavar="SECONDS", help=limit)


def _add_result_options(group: Any) -> None:
    group.add_argument("--held-out", metavar="TABLE", help="score the fit on this table, and not on folds")
    group.add_argument("--held-out-sheet", metavar="NAME", help="its sheet, if it is an Excel file that has several")
    group.add_argument("--summary", action="store_true", help="add bootstrap standard errors and intervals")
    group.add_argument("--confidence", type=float, default=0.95, metavar="LEVEL", help="of those intervals")
    group.add_argument("--resamples", type=int, default=DEFAULT_RESAMPLES, metavar="N", help="of that bootstrap")
    group.add_argument("--save", metavar="FILE", help="write the fit as JSON, for predict")
    group.add_argument("--plot", metavar="FILE", help="draw the fit, its effects and the choice of its radius")
    group.add_argument("--report", metavar="FILE", help="write one self-contained HTML page")


def _radii(text: str) -> _Radii:
    if text == "auto":
        return _Radii(text, in_automatic_units=True)
    parts = [part.strip() for part in text.split(",")]
    are_automatic = {part.endswith(AUTOMATIC) for part in parts}
    if len(are_automatic) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} mixes units. Write {AUTOMATIC} after every radius, or after none")
    try:
        radii = [float(part.removesuffix(AUTOMATIC)) for part in parts]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor auto") from None
    return _Radii(radii if len(radii) > 1 else radii[0], are_automatic.pop())


def _fit(options: argparse.Namespace) -> int:
    _require_sound(options)
    data = training_data(options)
    other_rows = None
    if options.held_out:
        other_rows, notes = held_out_rows(options, data)
        data = replace(data, notes=[*data.notes, *notes])
    fitted = _fitted(data, options)
    if fitted.is_decided:
        fitted = _with_summaries(_with_held_out_scores(fitted, other_rows, options), options)
    if options.json:
        show("\n".join(as_json({"instance": options.table, **record}) for record in fitted.records()))
    else:
        show(printable(as_text(fitted)))
    if not fitted.is_decided:
        return UNSOLVED
    _write_outputs(fitted, options)
    return SOLVED if all(fit.solution.status == Status.OPTIMAL for fit in fitted.fits) else UNSOLVED


def _require_sound(options: argparse.Namespace) -> None:
    """What can be refused before any work."""
    require_distinct([options.save, options.plot, options.report], [options.table, options.held_out])
    if options.plot:
        dm.plots.canvas.require_format(options.plot)
    as_number("--confidence", options.confidence, 0, 1, strict=True)
    as_count("--resamples", options.resamples, 2)
    as_number("--time-limit", options.time_limit, 0, infinite=True)
    if options.cv < 2 and (options.cv or options.radius.given == "auto"):
        raise InputError(f"--cv is {options.cv}, but must be 2 or more. With a given --radius, it may also be 0.")
    if options.table == options.held_out == STANDARD_INPUT:
        raise InputError("Standard input can be read once. Save one of the two tables first.")


def _fitted(data: TrainingData, options: argparse.Namespace) -> Fitted:
    quantiles = as_quantiles(options.quantile)
    radii = as_radii(options.radius.given, len(quantiles))
    if set(radii) == {0} and not options.no_intercept:
        data = data.without_bases()
    problem = dm.QuantileRegression(
        data.fitted_columns(data.rows),
        data.rows.y,
        quantile=quantiles[0],
        ambiguity=dm.WassersteinBall(0, options.order, options.norm),
        weights=data.rows.weights,
        fit_intercept=not options.no_intercept,
        labels=Labels(data.fitted_labels),
    )
    floor = floor_of(problem, _NON_NEGATIVE[options.non_negative])
    settings = Settings(options.radius.in_automatic_units, options.cv, n_jobs=options.jobs)
    fits = fit_quantiles(problem, quantiles, radii, settings, floor, options.time_limit)
    return Fitted(data, fits, floor, None in radii)


def _with_held_out_scores(fitted: Fitted, other_rows: Rows | None, options: argparse.Namespace) -> Fitted:
    if other_rows is not None:
        words = f"the {len(other_rows.y):,} rows of {source_name(options.held_out)}"
        return replace(fitted, held_out=fitted.scored_on(other_rows), tested_on=words)
    n_folds = min(options.cv, len(fitted.fits[0].problem.ambiguity_set.rows))
    if n_folds < 2:
        return fitted
    words = f"each of {n_folds} shuffled folds, forecast from the others"
    if fitted.chose_radii:
        words += ", at the radius that all rows chose"
    held_out = cross_validated(fitted.fits, fitted.floor, n_folds, options.time_limit)
    if held_out is None:
        note = "The time limit ended the fits to the folds, so there are no held-out scores."
        return replace(fitted, data=replace(fitted.data, notes=[*fitted.data.notes, note]))
    return replace(fitted, held_out=held_out, tested_on=words)


def _with_summaries(fitted: Fitted, options: argparse.Namespace) -> Fitted:
    if not options.summary:
        return fitted
    summaries = [summarise(fit, options.confidence, options.resamples, fitted.data.contrasts) for fit in fitted.fits]
    return replace(fitted, summaries=summaries, confidence=options.confidence)


def _write_outputs(fitted: Fitted, options: argparse.Namespace) -> None:
    data = fitted.data
    if options.save:
        records = plain(fitted.records())
        write_fit(options.save, data.target, data.features, records, fitted.floor, options.missing, data.numeric)
    if options.plot or options.report:
        from dromodels.cli.fitting.showing import overview, write_report

        if options.plot:
            dm.plots.save(overview(fitted), options.plot)
        if options.report:
            write_report(options.report, Path(source_name(options.table)).name, fitted)
