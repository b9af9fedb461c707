"""The options that say what a file's problem is, and how to solve it."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import dromodels as dm
from dromodels.cli.output import add_common, output_to_stderr
from dromodels.cli.table_options import add_table_options, given_options, table_options
from dromodels.controls import DEFAULT_GAP
from dromodels.inputs import InputError


def add_instance_options(parser: argparse.ArgumentParser, solvers: str, each: str) -> None:
    parser.add_argument("--solver", default="auto", help=solvers)
    _add_pairs(parser, "--set", "replace a scalar parameter")
    parser.add_argument(
        "--data", action="append", default=[], metavar="FILE.dat", help="the data of an AbstractModel; repeatable"
    )
    parser.add_argument("--samples", metavar="TABLE", help="take the samples from this table")
    parser.add_argument("--target", metavar="COLUMN", help="the table's column for y, or for the losses")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each solve")
    parser.add_argument("--gap", type=float, default=DEFAULT_GAP, help="the relative gap that counts as optimal")
    add_common(parser, each)
    add_table_options(parser, chooses_columns=True)


def add_controls(parser: argparse.ArgumentParser) -> None:
    _add_pairs(parser, "--option", "an option for the solver that --solver names")
    parser.add_argument("--tee", action="store_true", help="show the routes, the bounds and the solver's log")


def _add_pairs(parser: argparse.ArgumentParser, option: str, summary: str) -> None:
    summary = f"{summary}; repeatable"
    parser.add_argument(option, type=_pair, action="append", default=[], metavar="NAME=VALUE", help=summary)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE, as in radius=0.1")
    return name.strip(), value.strip()


def controls(options: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `dm.solve`."""
    solver_options = {name: _option_value(text) for name, text in options.option}
    return {"gap": options.gap, "solver_options": solver_options, "tee": options.tee}


def _option_value(text: str) -> Any:
    """A whole number, a real number, a truth value, or else the text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def is_python(path: str) -> bool:
    return Path(path).suffix.lower() == ".py"


@contextmanager
def opened(options: argparse.Namespace, path: str) -> Iterator[Any]:
    """The file's problem or model. What is printed while it is open does not mix with the results."""
    settings = dict(options.set)
    if is_python(path):
        from dromodels.io.model_files.opening import Inputs, opened_python_file

        inputs = Inputs(options.data, settings, options.samples, options.target, table_options(options))
        with output_to_stderr(), opened_python_file(path, inputs) as item:
            yield item
        return
    if options.data:
        raise InputError("An instance holds its own data. --data is for a .py file with an AbstractModel.")
    with output_to_stderr() if options.tee else nullcontext():
        yield dm.load(path, settings=settings, samples=options.samples, target=options.target, **given_options(options))
