"""The `predict` command."""

import argparse
import sys
from typing import Any

import numpy as np

from dromodels.cli.fitting.training_data import blank_categories
from dromodels.cli.output import SOLVED, as_json, complain, printable, require_distinct
from dromodels.cli.table_options import add_repeatable, add_table_options, table_options
from dromodels.estimators.forecast import forecasts
from dromodels.files import write_text
from dromodels.inputs import InputError
from dromodels.io.cells import folded
from dromodels.io.design import matrix_of, read_columns, row_labels
from dromodels.io.saved_fit import SavedFit, read_fit
from dromodels.io.table_writing import csv_text, require_table_format, write_table
from dromodels.io.tables import Table


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("predict", help="apply a saved fit to a table")
    parser.add_argument("fit", metavar="FILE")
    parser.add_argument("table", metavar="TABLE")
    add_repeatable(parser, "--keep", "COLUMN", str, "copy this column too, as identifiers and dates are")
    parser.add_argument("--only-predictions", action="store_true", help="copy no columns but those of --keep")
    parser.add_argument("--output", metavar="FILE", help="write CSV, .xlsx or .parquet here, not to standard output")
    parser.add_argument("--json", action="store_true", help="print one JSON object a row, not CSV")
    add_table_options(parser, chooses_columns=False)
    parser.set_defaults(run=_predict)


def _predict(options: argparse.Namespace) -> int:
    require_distinct([options.output], [options.fit, options.table])
    if options.output:
        require_table_format(options.output)
    fit = read_fit(options.fit)
    table = _table_for(fit, options)
    names = [f"{fit.target}_q{quantile:g}" for quantile in fit.quantiles]
    kept = _kept_columns(table, fit, names, options)
    columns = [*(table.as_written(name) for name in kept), *_predictions(fit, table)]
    _write([*kept, *names], list(zip(*columns, strict=True)), options)
    return SOLVED


def _table_for(fit: SavedFit, options: argparse.Namespace) -> Table:
    reading = table_options(options)._replace(
        missing=[*fit.missing, *options.missing],
        numeric=[*fit.numeric, *options.numeric],
        blank_category=blank_categories(fit.features),
    )
    return Table(options.table, [feature.name for feature in fit.features] or [fit.target], reading)


def _predictions(fit: SavedFit, table: Table) -> list[list[float | None]]:
    """A column for each quantile."""
    columns, is_whole = read_columns(table, fit.features)
    x = matrix_of(fit.features, columns, len(is_whole))
    predictions = forecasts(x, fit.coef, fit.intercept, fit.quantiles, fit.floor)
    if not is_whole.all():
        complain(f"{np.count_nonzero(~is_whole)} of {len(is_whole)} rows have empty cells and get no prediction.")
    return np.where(is_whole, predictions.T, np.array(None)).tolist()


def _kept_columns(table: Table, fit: SavedFit, names: list[str], options: argparse.Namespace) -> list[str]:
    """In the table's order. `names` are those of the predictions."""
    kept = set(map(table.name, options.keep))
    for name in kept.intersection(names):
        raise InputError(f"The column {name!r} cannot be kept, since a prediction has that name. Rename it.")
    if not options.only_predictions:
        used = set(map(folded, [fit.target, *names, *(feature.name for feature in fit.features)]))
        kept.update(row_labels(table, [name for name in table.columns if folded(name) in used]))
    return [name for name in table.columns if name in kept]


def _write(header: list[str], rows: list[tuple[Any, ...]], options: argparse.Namespace) -> None:
    if options.json:
        text = "".join(as_json(dict(zip(header, row, strict=True))) + "\n" for row in rows)
        if options.output:
            write_text(options.output, text)
        else:
            print(text, end="")
    elif options.output:
        write_table(options.output, header, rows)
    else:
        text = csv_text([header, *rows])
        # Another program must get the identifiers as they are, with any unusual spaces.
        print(printable(text) if sys.stdout.isatty() else text, end="")
