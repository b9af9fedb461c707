"""Results go to standard output, as text or strict JSON. Errors go to standard error."""

import argparse
import json
import math
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from dromodels.inputs import InputError
from dromodels.results.labelled import Labelled
from dromodels.results.solution import Solution

# Exit statuses, from best to worst.
SOLVED = 0
UNSOLVED = 1
BAD_INPUT = 2
# File descriptors.
_STDOUT = 1
_STDERR = 2


def printable(text: object) -> str:
    """Text from a user's file, without the control characters that a terminal would obey."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in str(text))


def complain(message: object) -> None:
    print(f"dromodels: {printable(message)}", file=sys.stderr)


def show(text: str) -> None:
    """Print a result. If its reader has gone, as `head` does, the files that were asked for are still written."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        discard_output()


def discard_output() -> None:
    """Python would fail again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keep logs, and whatever a user's file prints, out of the results. Compiled solvers bypass `sys.stdout`."""
    sys.stdout.flush()
    results = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(results, _STDOUT)
        os.close(results)


def plain(value: Any) -> Any:
    """A value as JSON's own types. A number that is not finite becomes None."""
    if isinstance(value, Mapping | Labelled):
        return {_key_text(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _key_text(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def as_json(record: Mapping[str, Any]) -> str:
    return json.dumps(plain(record), allow_nan=False)


def record_of(solution: Solution) -> dict[str, Any]:
    names = ("status", "value", "lower", "upper", "gap", "solver", "decision", "notes")
    return {name: getattr(solution, name) for name in names} | {"balls": [each.record() for each in solution.balls]}


def add_common(parser: argparse.ArgumentParser, each: str) -> None:
    parser.add_argument("--json", action="store_true", help="print strict JSON, one object a line")
    parser.add_argument("--jobs", type=int, metavar="N", help=f"work on N {each} at once; -1 uses every core")


def numbers(text: str) -> list[float]:
    """Numbers with commas between them."""
    try:
        return [float(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, or numbers with commas between them") from None


def require_distinct(outputs: Iterable[str | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work, outputs that would overwrite an input or each other, or cannot be written."""
    taken = {_identity(path): f"the input {path}" for path in inputs if path}
    for path in filter(None, outputs):
        identity = _identity(path)
        if identity in taken:
            raise InputError(f"Writing {path} would overwrite {taken[identity]}. Choose another name.")
        if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise InputError(f"{path} cannot be written, because its folder does not exist. Create it first.")
        taken[identity] = f"the output {path}"


def _identity(path: str | Path) -> tuple[int, int] | str:
    """What all the names of one file have in common, through links too."""
    real = os.path.realpath(path)
    if not os.path.exists(real):
        # Many file systems ignore case and the form of accents.
        return unicodedata.normalize("NFC", real).casefold()
    status = os.stat(real)
    return status.st_dev, status.st_ino
