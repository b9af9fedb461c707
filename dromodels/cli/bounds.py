"""The `bound` command: the statistical guarantees as calculators."""

import argparse
from dataclasses import MISSING, fields
from typing import Any

import dromodels as dm
from dromodels.cli.output import SOLVED, as_json, complain, numbers, printable
from dromodels.cli.table_options import add_table_options, table_options
from dromodels.convex.penalties import PENALTIES, Penalty
from dromodels.inputs import InputError
from dromodels.io.design import Feature, dropped, read_columns
from dromodels.io.tables import Table

_MOMENTS = ["quantile", "moment_bound", "moment_order"]
_LOSSES = ["max_cost", "loss_bound", "lipschitz_x", "lipschitz_theta", "n_parameters"]
_PENALTY_FIELDS = ("scale", "power", "slope", "rate")
_FACTS = ("claim", "n_samples", "confidence", "deviation", "is_vacuous", "constants", "assumptions")


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("bound", help="how far a result can be trusted")
    kinds = parser.add_subparsers(required=True, metavar="KIND")
    _add_calculator(
        kinds, "quantile", "the radius for quantile regression (Zhang et al., Theorem 3)", ["n_features", *_MOMENTS]
    )
    _add_calculator(
        kinds,
        "regularized-quantile",
        "the slack of a regularized fit (Zhang et al., Proposition 4)",
        ["n_features", *_MOMENTS, "coef_norm", "order"],
    )
    _add_calculator(
        kinds,
        "fixed-design",
        "the radius for a fixed design (Zhang et al., Theorem 4)",
        ["rank", *_MOMENTS, "leverage"],
    )
    _add_concentration(kinds, "transport", "Theorems 3.8 and 3.10, for transport balls")

    parser = _add_concentration(kinds, "regularized", "Theorems 4.3 and 4.9, for OT-regularized balls")
    parser.add_argument("--class-probabilities", type=numbers, required=True, metavar="P,Q")
    parser.add_argument("--min-probability", type=float, metavar="P0")
    parser.add_argument("--divergence-order", type=float, metavar="A", help="an α-divergence, and not KL")

    summary = "the same theorems, with the constants taken from an instance"
    parser = _parser(kinds, "classification", summary, _from_instance)
    parser.add_argument("file", metavar="FILE.dat")
    _add_deviation(parser)
    _add_statement(parser)

    parser = _parser(kinds, "held-out", "a bound on one decision's risk, from its held-out losses", _held_out)
    parser.add_argument("table", metavar="TABLE")
    parser.add_argument("--column", required=True, help="the column of losses")
    parser.add_argument(
        "--loss-bound", type=float, metavar="X", help="the largest possible loss; makes the bound exact"
    )
    add_table_options(parser, chooses_columns=False)


def _add_calculator(kinds: Any, kind: str, summary: str, constants: list[str]) -> argparse.ArgumentParser:
    """A command whose options are the numbers that the guarantee of the same name takes."""
    parser = _parser(kinds, kind, summary, _calculated)
    for name in ["n_samples", *constants]:
        parser.add_argument(f"--{name.replace('_', '-')}", type=float, required=True, metavar="X")
    _add_deviation(parser)
    parser.set_defaults(constants=constants)
    return parser


def _add_concentration(kinds: Any, kind: str, summary: str) -> argparse.ArgumentParser:
    parser = _add_calculator(kinds, kind, summary, _LOSSES)
    _add_statement(parser)
    parser.add_argument("--penalty", choices=list(PENALTIES), required=True)
    for name in _PENALTY_FIELDS:
        parser.add_argument(f"--penalty-{name}", type=float, metavar="X")
    return parser


def _parser(kinds: Any, kind: str, summary: str, run: Any) -> argparse.ArgumentParser:
    parser = kinds.add_parser(kind, help=summary, description=summary)
    parser.add_argument("--confidence", type=float, default=0.95)
    parser.add_argument("--json", action="store_true", help="print strict JSON")
    parser.set_defaults(run=run, kind=kind)
    return parser


def _add_deviation(parser: argparse.ArgumentParser) -> None:
    summary = "also give this deviation's probability, and the samples that it needs"
    parser.add_argument("--deviation", type=float, metavar="X", help=summary)


def _add_statement(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--statement", choices=["two_sided", "one_sided", "excess_risk"], default="two_sided")


def _penalty(options: argparse.Namespace) -> Penalty:
    kind: Any = PENALTIES[options.penalty]
    defaults = {field.name: field.default for field in fields(kind)}
    given = {}
    for name in _PENALTY_FIELDS:
        value = getattr(options, f"penalty_{name}")
        if value is not None:
            if name not in defaults:
                raise InputError(f"The {options.penalty} penalty takes no --penalty-{name}.")
            given[name] = value
        elif defaults.get(name) is MISSING:
            raise InputError(f"The {options.penalty} penalty needs --penalty-{name}.")
    return kind(**given)


def _calculated(options: argparse.Namespace) -> int:
    arguments = {name: getattr(options, name) for name in ["n_samples", "confidence", *options.constants]}
    if "penalty" in options:
        arguments["penalty"] = _penalty(options)
        arguments["statement"] = options.statement
    if options.kind == "regularized":
        order = options.divergence_order
        arguments["divergence"] = dm.KL() if order is None else dm.AlphaDivergence(order)
        arguments["class_probabilities"] = options.class_probabilities
        arguments["min_probability"] = options.min_probability
    guarantee = getattr(dm.guarantees, f"{options.kind.replace('-', '_')}_bound")
    return _answer(options, guarantee(**arguments))


def _from_instance(options: argparse.Namespace) -> int:
    problem = dm.load(options.file)
    bound = dm.guarantees.classification_bound(problem, options.confidence, statement=options.statement)
    return _answer(options, bound)


def _answer(options: argparse.Namespace, bound: Any) -> int:
    record = {name: getattr(bound, name) for name in _FACTS}
    if options.deviation is not None:
        record["probability"] = bound.probability(options.deviation)
        record["samples_needed"] = bound.samples_needed(options.deviation)
    if options.json:
        print(as_json(record))
        return SOLVED
    print(printable(bound))
    if options.deviation is not None:
        print(
            f"A deviation above {options.deviation:g} has probability at most {record['probability']:.3g}. "
            f"At the confidence above it needs {record['samples_needed']:,.0f} samples."
        )
    return SOLVED


def _held_out(options: argparse.Namespace) -> int:
    table = Table(options.table, [options.column], table_options(options))
    columns, rows = read_columns(table, [Feature(options.column)])
    for note in dropped(rows):
        complain(note)
    bound = dm.guarantees.held_out_bound(columns[0, rows], options.confidence, options.loss_bound)
    print(as_json(vars(bound)) if options.json else bound)
    return SOLVED
