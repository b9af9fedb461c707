"""The `dromodels` command. Exit status: 0 solved or verified, 1 not, 2 bad input."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

import dromodels
from dromodels.cli import bounds, forecasts, instances
from dromodels.cli.output import BAD_INPUT, complain
from dromodels.inputs import InputError

_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dromodels", description=dromodels.__doc__)
    parser.add_argument("--version", action="version", version=f"dromodels {dromodels.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (instances, forecasts, bounds):
        group.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = options.run(options)
        sys.stdout.flush()
    except InputError as error:
        complain(error)
        return BAD_INPUT
    except MemoryError:
        complain("This machine has too little memory for that. Use fewer samples.")
        return BAD_INPUT
    except KeyboardInterrupt:
        complain("Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
