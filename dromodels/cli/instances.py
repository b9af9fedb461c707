"""The commands that take instance files: solve, verify, sweep and examples."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import dromodels as dm
from dromodels.cli.output import (
    BAD_INPUT,
    SOLVED,
    UNSOLVED,
    add_common,
    as_json,
    complain,
    numbers,
    printable,
    record_of,
    require_distinct,
)
from dromodels.cli.table_options import add_table_options, table_options
from dromodels.files import write_text
from dromodels.inputs import InputError
from dromodels.io.statements import included_files
from dromodels.results.printing import aligned
from dromodels.results.solution import Solution, Status
from dromodels.workflow.parallel import run_all

_SOLVERS = ["auto", "structured", "highs", "ipopt", "clarabel"]
_SOLVERS_OF_PROGRAMS = [name for name in _SOLVERS if name != "structured"]
_MOST_NUMBERS = 1000
_OUTPUTS = {
    "plot": "draw the samples and their worst case, as PNG, SVG or PDF",
    "report": "write one self-contained HTML page",
    "decision_csv": "write the decision as CSV",
    "worst_case_csv": "write the worst-case distribution as CSV",
    "write_primal": "write the primal at the optimal decision, as .lp or .nl",
    "write_dual": "write the dual, as .lp or .nl",
}


class _Outcome(NamedTuple):
    """What came of one file. There may be both a result and an error, if an output could not be written."""

    status: int
    result: str
    error: str = ""


def add_commands(commands: Any) -> None:
    _add_solving(commands, "solve", "solve and certify instances", _SOLVERS)
    _add_solving(commands, "verify", "also solve their explicit primal and dual", _SOLVERS_OF_PROGRAMS)
    _add_sweep(commands)
    parser = commands.add_parser("examples", help="write the shipped instances into a folder")
    parser.add_argument("folder", metavar="FOLDER")
    parser.set_defaults(run=_examples)


def _add_solving(commands: Any, name: str, summary: str, solvers: list[str]) -> None:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("files", nargs="+", metavar="FILE_OR_FOLDER")
    _add_instance_options(parser, solvers, "files")
    for output, description in _OUTPUTS.items():
        parser.add_argument(f"--{output.replace('_', '-')}", metavar="FILE", help=description)
    parser.set_defaults(run=_solve_all, command=name)


def _add_sweep(commands: Any) -> None:
    parser = commands.add_parser("sweep", help="solve one instance at several radii")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--radii", type=numbers, nargs="+", required=True, metavar="R", help="such as 0 0.1 1, or 0,0.1,1"
    )
    _add_instance_options(parser, _SOLVERS, "radii")
    parser.add_argument("--csv", metavar="FILE", help="also write the table as CSV")
    parser.add_argument("--plot", metavar="FILE", help="draw the value and the decision along the radius")
    parser.set_defaults(run=_sweep)


def _add_instance_options(parser: argparse.ArgumentParser, solvers: list[str], each: str) -> None:
    parser.add_argument("--solver", choices=solvers, default="auto")
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="replace a scalar parameter",
    )
    parser.add_argument("--samples", metavar="TABLE.csv", help="take the samples from this table")
    parser.add_argument("--target", metavar="COLUMN", help="the table's column for y, or for the losses")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each solve")
    add_common(parser, each)
    add_table_options(parser, chooses_columns=True)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE, as in radius=0.1")
    return name.strip(), value.strip()


def _load(options: argparse.Namespace, path: str) -> Any:
    reading = table_options(options)._asdict()
    return dm.load(path, settings=dict(options.set), samples=options.samples, target=options.target, **reading)


def _require_writable(options: argparse.Namespace, path: str, outputs: list[str | None]) -> None:
    """Refuse outputs that would overwrite the instance, a file that it includes, its table or each other."""
    if options.plot:
        dm.plots.canvas.require_format(options.plot)
    replaces_a_file = any(os.path.exists(os.path.realpath(output)) for output in outputs if output)
    # Finding the included files reads the instance once more, which a pipe does not allow.
    included = included_files(Path(path)) if replaces_a_file and os.path.isfile(path) else []
    require_distinct(outputs, [path, options.samples, *included])


def _instances_in(folder: Path) -> list[str]:
    return sorted(str(path) for path in folder.glob("*") if path.suffix.lower() == ".dat")


def _solve_all(options: argparse.Namespace) -> int:
    paths: list[str] = []
    worst = SOLVED
    for given in options.files:
        found = _instances_in(Path(given)) if Path(given).is_dir() else [given]
        if not found:
            complain(f"{given} holds no .dat file. `dromodels examples {given}` writes some.")
            worst = BAD_INPUT
        paths += found
    outputs = [getattr(options, name) for name in _OUTPUTS]
    if any(outputs) and len(paths) > 1:
        raise InputError(f"An output file holds one instance, but there are {len(paths)}. Name one file.")
    if len(paths) == 1:
        _require_writable(options, paths[0], outputs)
    ending = "\n\n" if len(paths) > 1 and not options.json else "\n"
    for status, result, error in run_all(partial(_solve_one, options), paths, options.jobs, "instances"):
        if result:
            print(result, end=ending, flush=True)
        if error:
            complain(error)
        worst = max(worst, status)
    return worst


def _solve_one(options: argparse.Namespace, path: str) -> _Outcome:
    """An error is returned and not raised, because it must not stop the other files."""
    result = ""
    try:
        problem = _load(options, path)
        solve = dm.verify if options.command == "verify" else dm.solve
        solution: Any = solve(problem, options.solver, options.time_limit)
        result = _json(options, path, solution) if options.json else _text(options, path, problem, solution)
        _write_outputs(options, path, problem, solution)
    except (InputError, MemoryError) as error:
        message = str(error) if isinstance(error, InputError) else "This machine has too little memory for it."
        return _Outcome(BAD_INPUT, result, message if path in message else f"{path}: {message}")
    has_succeeded = solution.verified if options.command == "verify" else solution.status == Status.OPTIMAL
    return _Outcome(SOLVED if has_succeeded else UNSOLVED, result)


def _json(options: argparse.Namespace, path: str, solution: Any) -> str:
    record = {"instance": path, **record_of(solution)}
    if options.command == "verify":
        record["verified"] = solution.verified
        record["checks"] = [check._asdict() for check in solution.checks]
    return as_json(record)


def _text(options: argparse.Namespace, path: str, problem: Any, solution: Any) -> str:
    rows = [("instance", path), *solution.summary(most=_MOST_NUMBERS)]
    if solution.decision:
        rows += problem.details(solution)
    if options.command == "verify":
        rows += solution.check_rows()
    return printable(aligned(rows))


def _write_outputs(options: argparse.Namespace, path: str, problem: Any, solution: Solution) -> None:
    writers: dict[str, Callable[[str], None]] = {
        "decision_csv": lambda to: dm.export(solution, to),
        "worst_case_csv": lambda to: dm.export(solution.distribution, to),
        "write_dual": lambda to: dm.export(problem.dual_model(), to),
        "write_primal": lambda to: dm.export(problem.primal_model(solution), to),
        "plot": lambda to: dm.plots.save(dm.plots.worst_case(solution, dm.plots.blank()), to),
        "report": lambda to: dm.report(problem, to, solution, title=Path(path).name, time_limit=options.time_limit),
    }
    for name, write in writers.items():
        if destination := getattr(options, name):
            write(destination)


def _sweep(options: argparse.Namespace) -> int:
    _require_writable(options, options.file, [options.csv, options.plot])
    radii = [radius for group in options.radii for radius in group]
    frame = dm.sweep(_load(options, options.file), radii, options.solver, options.time_limit, options.jobs)
    if options.json:
        for row in frame.to_dict("records"):
            print(as_json({"instance": options.file, **_nested(row)}))
    else:
        shown = frame.drop(columns=["lower", "upper"])
        table = shown.to_string(index=False, float_format="{:.8g}".format, formatters={"gap": "{:.1e}".format})
        print(printable(table))
    if options.csv:
        dm.export(frame, options.csv)
    if options.plot:
        has_decision = frame.columns[-1] != "gap"
        axes = dm.plots.sweep(frame, dm.plots.blank(2 if has_decision else 1))
        dm.plots.save(axes, options.plot)
    return SOLVED if (frame["status"] == Status.OPTIMAL).all() else UNSOLVED


def _nested(row: dict[str, Any]) -> dict[str, Any]:
    """A sweep's row with its decision as one object, as `solve` prints it."""
    facts = {name: row.pop(name) for name in ("radius", "status", "value", "lower", "upper", "gap")}
    decision: dict[str, Any] = {}
    for column, value in row.items():
        name, _, label = column.partition("[")
        if label:
            decision.setdefault(name, {})[label.removesuffix("]")] = value
        else:
            decision[name] = value
    return facts | {"decision": decision}


def _examples(options: argparse.Namespace) -> int:
    folder = Path(options.folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be made: {error.strerror}. Name another.") from None
    for shipped in sorted(resources.files("dromodels.instances").iterdir(), key=lambda each: each.name):
        target = folder / shipped.name
        if target.suffix not in (".dat", ".csv", ".md"):
            continue
        if target.exists() and (target.is_dir() or target.read_bytes() != shipped.read_bytes()):
            complain(f"{target} differs from the shipped file, so it is kept. Delete it to get that back.")
            continue
        write_text(target, shipped.read_bytes().decode())
        print(target)
    return SOLVED
