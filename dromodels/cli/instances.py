"""The commands that take instance files and Python models: solve, verify and sweep."""

import argparse
import itertools
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dromodels as dm
from dromodels.cli.output import (
    BAD_INPUT,
    SOLVED,
    UNSOLVED,
    as_json,
    complain,
    numbers,
    printable,
    require_distinct,
    show,
)
from dromodels.cli.solve_options import add_controls, add_instance_options, controls, is_python, opened
from dromodels.cli.solved_problem import SolvedProblem, SolvedTwoStage
from dromodels.inputs import InputError
from dromodels.io.statements import included_files, read_statements
from dromodels.io.table_files import STANDARD_INPUT
from dromodels.results.balls_in_use import BallInUse, ball_rows
from dromodels.results.printing import aligned
from dromodels.results.solution import Solution, Status
from dromodels.workflow.balls import balls_in
from dromodels.workflow.composite import Composite
from dromodels.workflow.parallel import run_all
from dromodels.workflow.solving import is_pyomo_model

_SOLVERS = "auto, structured, highs, ipopt or clarabel; for a model, also any installed Pyomo solver"
_SOLVERS_OF_PROGRAMS = "auto, highs, ipopt or clarabel, for all the programs"
_MOST_NUMBERS = 1000
_OUTPUTS = {
    "plot": "draw the decision beside the non-robust one, and the worst case, as PNG, SVG or PDF",
    "report": "write one self-contained HTML page",
    "decision_csv": "write the decision as a table: CSV, .xlsx or .parquet",
    "worst_case_csv": "write the worst-case distribution as a table",
    "write_primal": "write the primal at the optimal decision, as .lp or .nl",
    "write_dual": "write the dual, as .lp or .nl",
}


class _Outcome(NamedTuple):
    """What came of one file. There may be both a result and an error, if an output could not be written."""

    status: int
    result: str
    error: str = ""


def add_commands(commands: Any) -> None:
    add_controls(_add_solving(commands, "solve", "solve and certify instances or .py models", _SOLVERS))
    _add_solving(commands, "verify", "also solve their explicit primal and dual", _SOLVERS_OF_PROGRAMS)
    _add_sweep(commands)


def _add_solving(commands: Any, name: str, summary: str, solvers: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("files", nargs="+", metavar="FILE_OR_FOLDER")
    add_instance_options(parser, solvers, "files")
    for output, description in _OUTPUTS.items():
        parser.add_argument(f"--{output.replace('_', '-')}", metavar="FILE", help=description)
    parser.set_defaults(run=_solve_all, command=name, tee=False)
    return parser


def _add_sweep(commands: Any) -> None:
    parser = commands.add_parser("sweep", help="solve one instance or .py model at several radii")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--radii", type=numbers, nargs="+", required=True, metavar="R", help="such as 0 0.1 1, or 0,0.1,1"
    )
    add_instance_options(parser, _SOLVERS, "radii")
    add_controls(parser)
    parser.add_argument("--csv", metavar="FILE", help="also write the table as CSV")
    parser.add_argument("--plot", metavar="FILE", help="draw the value and the decision along the radius")
    parser.set_defaults(run=_sweep)


def _require_writable(options: argparse.Namespace, path: str, outputs: list[str | None]) -> None:
    """Refuse outputs that would overwrite the instance, its data, an included file, its table or each other."""
    if options.plot:
        dm.plots.canvas.require_format(options.plot)
    replaces_a_file = any(os.path.exists(os.path.realpath(output)) for output in outputs if output)
    # Finding the included files reads the instance once more, which a pipe does not allow.
    data_files = filter(os.path.isfile, options.data if is_python(path) else [path]) if replaces_a_file else []
    included = [each for file in data_files for each in included_files(Path(file))]
    require_distinct(outputs, [path, options.samples, *options.data, *included])


def _instances_in(folder: Path) -> list[str]:
    return sorted(str(path) for path in folder.glob("*") if path.suffix.lower() == ".dat")


def _require_no_data_among(paths: list[str], options: argparse.Namespace) -> None:
    """In `solve model.py data.dat`, the second file is the model's data, and would fail as an instance."""
    for model, data in itertools.pairwise(paths):
        if is_python(model) and "problem" not in dict(options.set) and _is_model_data(data):
            raise InputError(f"{data} is not an instance. If it has the data of {model}, pass it as --data {data}.")


def _is_model_data(path: str) -> bool:
    """Whether this is a readable `.dat` file that names no problem, as every instance does."""
    if Path(path).suffix.lower() != ".dat" or not os.path.isfile(path):
        return False
    try:
        return not any(statement.word(1) == "problem" for statement in read_statements(Path(path)))
    except InputError:
        return False


def _solve_all(options: argparse.Namespace) -> int:
    paths: list[str] = []
    worst = SOLVED
    for given in options.files:
        found = _instances_in(Path(given)) if Path(given).is_dir() else [given]
        if not found:
            complain(f"{given} holds no .dat file. `dromodels examples {given}` writes some.")
            worst = BAD_INPUT
        paths += found
    _require_no_data_among(paths, options)
    if options.samples == STANDARD_INPUT and len(paths) > 1:
        raise InputError(f"Standard input can be read once, but there are {len(paths)} files. Save the table first.")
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
        with opened(options, path) as problem:
            solved = _solved(options, problem)
            result = _json(options, path, solved) if options.json else _text(options, path, solved)
            _write_outputs(options, path, solved)
    except (InputError, MemoryError) as error:
        message = str(error) if isinstance(error, InputError) else "This machine has too little memory for it."
        return _Outcome(BAD_INPUT, result, message if path in message else f"{path}: {message}")
    solution: Any = solved.solution
    has_succeeded = solution.verified if options.command == "verify" else solution.status == Status.OPTIMAL
    return _Outcome(SOLVED if has_succeeded else UNSOLVED, result)


def _solved(options: argparse.Namespace, problem: Any) -> SolvedProblem:
    solution: Solution
    if options.command == "verify":
        solution = dm.verify(problem, options.solver, options.time_limit, gap=options.gap)
    else:
        # Several files take the workers themselves.
        n_jobs = options.jobs if len(options.files) == 1 and is_python(options.files[0]) else None
        solution = dm.solve(problem, options.solver, options.time_limit, n_jobs=n_jobs, **controls(options))
    if isinstance(problem, Composite):
        return SolvedTwoStage(problem, solution)
    if not is_pyomo_model(problem):
        return SolvedProblem(problem, solution)
    from dromodels.cli.solved_model import SolvedModel

    return SolvedModel(problem, solution)


def _json(options: argparse.Namespace, path: str, solved: SolvedProblem) -> str:
    record = {"instance": path, **solved.record()}
    if options.command == "verify":
        verification: Any = solved.solution
        record["verified"] = verification.verified
        record["unfinished"] = verification.unfinished
        record["checks"] = [check._asdict() for check in verification.checks]
    return as_json(record)


def _text(options: argparse.Namespace, path: str, solved: SolvedProblem) -> str:
    solution: Any = solved.solution
    rows = [("instance", path), *solution.summary(most=_MOST_NUMBERS), *solved.details()]
    if options.command == "verify":
        rows += solution.check_rows()
    return printable(aligned(rows))


def _write_outputs(options: argparse.Namespace, path: str, solved: SolvedProblem) -> None:
    def report(to: str) -> None:
        dm.report(solved.problem, to, solved.solution, title=Path(path).name, time_limit=options.time_limit)

    writers: dict[str, Callable[[str], None]] = {
        # A report comes first, since it also says why the others may have nothing to write.
        "report": report,
        "decision_csv": lambda to: dm.export(solved.solution, to),
        "worst_case_csv": lambda to: dm.export(solved.worst_case(), to),
        "write_dual": lambda to: dm.export(solved.dual_model(), to),
        "write_primal": lambda to: dm.export(solved.primal_model(), to),
        "plot": lambda to: dm.plots.save(solved.picture(options.time_limit), to),
    }
    for name, write in writers.items():
        if destination := getattr(options, name):
            write(destination)


def _sweep(options: argparse.Namespace) -> int:
    _require_writable(options, options.file, [options.csv, options.plot])
    radii = [radius for group in options.radii for radius in group]
    with opened(options, options.file) as problem:
        frame = dm.sweep(problem, radii, options.solver, options.time_limit, options.jobs, **controls(options))
        balls = balls_in(problem)
    show(_sweep_as_json(options.file, frame, balls) if options.json else _sweep_as_text(frame, balls))
    if options.csv:
        dm.export(frame, options.csv)
    if options.plot:
        has_decision = frame.columns[-1] != "gap"
        axes = dm.plots.sweep(frame, dm.plots.blank(2 if has_decision else 1))
        dm.plots.save(axes, options.plot)
    return SOLVED if (frame["status"] == Status.OPTIMAL).all() else UNSOLVED


def _sweep_as_json(path: str, frame: Any, balls: Sequence[BallInUse]) -> str:
    records = [{name: fact for name, fact in each.record().items() if name != "radius"} for each in balls]
    return "\n".join(as_json({"instance": path, **_nested(row), "balls": records}) for row in frame.to_dict("records"))


def _sweep_as_text(frame: Any, balls: Sequence[BallInUse]) -> str:
    shown = frame.drop(columns=["lower", "upper"])
    table = shown.to_string(index=False, float_format="{:.8g}".format, formatters={"gap": "{:.1e}".format})
    return printable(f"{aligned(ball_rows(balls, with_radius=False))}\n\n{table}")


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
