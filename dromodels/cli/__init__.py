"""The `dromodels` command. Exit status: 0 solved or verified, 1 not, 2 bad input."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

import dromodels
from dromodels.cli.output import BAD_INPUT, complain, discard_output
from dromodels.inputs import InputError

_INTERRUPTED = 130
# The commands of each module. A command imports only its own module, since start-up is most of a short run.
_COMMANDS = {
    "instances": ("solve", "verify", "sweep"),
    "examples": ("examples",),
    "fitting.fit": ("fit",),
    "fitting.predict": ("predict",),
    "bounds": ("bound",),
}


def _parser(command: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dromodels", description=dromodels.__doc__)
    parser.add_argument("--version", action="version", version=f"dromodels {dromodels.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    needed = [module for module, names in _COMMANDS.items() if command in names]
    for module in needed or _COMMANDS:
        importlib.import_module(f"{__name__}.{module}").add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(next(iter(arguments), None)).parse_args(arguments)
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
        # The reader has gone, as `head` does.
        discard_output()
        return 1
    return status
