"""The `bound` command: the statistical guarantees as calculators."""

import argparse
from dataclasses import MISSING, fields
from typing import Any

import dromodels as dm
from dromodels.cli.output import SOLVED, as_json, complain, numbers, printable
from dromodels.cli.table_options import add_table_options, table_options
from dromodels.convex.penalties import PENALTIES
from dromodels.inputs import InputError
from dromodels.io.design import Feature, dropped, read_columns
from dromodels.io.tables import Table

_MOMENTS = ["quantile", "moment_bound", "moment_order"]
_LOSSES = ["max_cost", "loss_bound", "lipschitz_x", "lipschitz_theta", "n_parameters"]
_CALCULATORS = {
    "quantile": ("the radius of Theorem 3 for quantile regression", ["n_features", *_MOMENTS]),
    "regularized-quantile": ("the slack of Proposition 4", ["n_features", *_MOMENTS, "coef_norm", "order"]),
    "fixed-design": ("the radius of Theorem 4", ["rank", *_MOMENTS, "leverage"]),
    "transport": ("Theorems 3.8 and 3.10, for transport balls", _LOSSES),
    "regularized": ("Theorems 4.3 and 4.9, for OT-regularized balls", _LOSSES),
}
_PENALTY_FIELDS = ("scale", "power", "slope", "rate")


def add_commands(commands: Any) -> None:
    kinds = commands.add_parser("bound", help="how far a result can be trusted").add_subparsers(
        required=True, metavar="KIND"
    )
    for kind, (summary, names) in _CALCULATORS.items():
        parser = _parser(kinds, kind, summary, _calculated)
        for name in ["n_samples", *names]:
            parser.add_argument(f"--{name.replace('_', '-')}", type=float, required=True, metavar="X")
        _add_questions(parser, has_statements=names is _LOSSES)
        if names is _LOSSES:
            parser.add_argument("--penalty", choices=list(PENALTIES), required=True)
            for name in _PENALTY_FIELDS:
                parser.add_argument(f"--penalty-{name}", type=float, metavar="X")
        if kind == "regularized":
            parser.add_argument("--class-probabilities", type=numbers, required=True, metavar="P,Q")
            parser.add_argument("--min-probability", type=float, metavar="P0")
            parser.add_argument("--divergence-order", type=float, metavar="A", help="an α-divergence, and not KL")

    parser = _parser(
        kinds,
        "classification",
        "the same theorems, with the constants taken from an instance",
        _from_instance,
    )
    parser.add_argument("file", metavar="FILE.dat")
    _add_questions(parser, has_statements=True)

    parser = _parser(kinds, "held-out", "a bound on one decision's risk, from its held-out losses", _held_out)
    parser.add_argument("table", metavar="TABLE.csv")
    parser.add_argument("--column", required=True, help="the column of losses")
    parser.add_argument(
        "--loss-bound", type=float, metavar="X", help="the largest possible loss; makes the bound exact"
    )
    add_table_options(parser, chooses_columns=False)


def _parser(kinds: Any, kind: str, summary: str, run: Any) -> argparse.ArgumentParser:
    parser = kinds.add_parser(kind, help=summary, description=summary)
    parser.add_argument("--confidence", type=float, default=0.95)
    parser.add_argument("--json", action="store_true", help="print strict JSON")
    parser.set_defaults(run=run, kind=kind)
    return parser


def _add_questions(parser: argparse.ArgumentParser, has_statements: bool) -> None:
    parser.add_argument(
        "--deviation",
        type=float,
        metavar="X",
        help="also give this deviation's probability, and the samples that it needs",
    )
    if has_statements:
        parser.add_argument("--statement", choices=["two_sided", "one_sided", "excess_risk"], default="two_sided")


def _penalty(options: argparse.Namespace) -> Any:
    kind = PENALTIES[options.penalty]
    given = {name: value for name in _PENALTY_FIELDS if (value := getattr(options, f"penalty_{name}")) is not None}
    defaults = {each.name: each.default for each in fields(kind)}  # type: ignore[arg-type]
    for name in _PENALTY_FIELDS:
        if name in given.keys() - defaults.keys() or (name not in given and defaults.get(name) is MISSING):
            raise InputError(
                f"The {options.penalty} penalty {'takes no' if name in given else 'needs'} --penalty-{name}."
            )
    return kind(**given)


def _calculated(options: argparse.Namespace) -> int:
    arguments = {name: getattr(options, name) for name in ["n_samples", "confidence", *_CALCULATORS[options.kind][1]]}
    if "penalty" in options:
        arguments |= {"penalty": _penalty(options), "statement": options.statement}
    if options.kind == "regularized":
        arguments["divergence"] = (
            dm.KL() if options.divergence_order is None else dm.AlphaDivergence(options.divergence_order)
        )
        arguments |= {
            "class_probabilities": options.class_probabilities,
            "min_probability": options.min_probability,
        }
    return _answer(options, getattr(dm.guarantees, f"{options.kind.replace('-', '_')}_bound")(**arguments))


def _from_instance(options: argparse.Namespace) -> int:
    return _answer(
        options,
        dm.guarantees.classification_bound(dm.load(options.file), options.confidence, statement=options.statement),
    )


def _answer(options: argparse.Namespace, bound: Any) -> int:
    record = {
        name: getattr(bound, name)
        for name in (
            "claim",
            "n_samples",
            "confidence",
            "deviation",
            "is_vacuous",
            "constants",
            "assumptions",
        )
    }
    text = "" if options.json else repr(bound)
    if (asked := options.deviation) is not None:
        record |= {"probability": bound.probability(asked), "samples_needed": bound.samples_needed(asked)}
        text += (
            f"\nA deviation above {asked:g} has probability at most {record['probability']:.3g}. "
            f"At the confidence above it needs {record['samples_needed']:,.0f} samples."
        )
    print(as_json(record) if options.json else printable(text))
    return SOLVED


def _held_out(options: argparse.Namespace) -> int:
    table = Table(options.table, [options.column], table_options(options))
    columns, rows = read_columns(table, [Feature(options.column)])
    for note in dropped(rows):
        complain(note)
    bound = dm.guarantees.held_out_bound(columns[0, rows], options.confidence, options.loss_bound)
    print(as_json(vars(bound)) if options.json else bound)
    return SOLVED
