"""The `examples` command."""

import argparse
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from dromodels.cli.output import SOLVED, complain
from dromodels.files import write_text
from dromodels.inputs import InputError


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("examples", help="write the shipped instances and models into a folder")
    parser.add_argument("folder", metavar="FOLDER")
    parser.set_defaults(run=_examples)


def _examples(options: argparse.Namespace) -> int:
    shipped = resources.files("dromodels.instances")
    _copy(shipped, Path(options.folder))
    # The models' data is no instance, so it must lie where `dromodels solve FOLDER` does not look.
    _copy(shipped / "models", Path(options.folder, "models"))
    return SOLVED


def _copy(source: Traversable, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be made: {error.strerror}. Name another.") from None
    for shipped in sorted(source.iterdir(), key=lambda each: each.name):
        target = folder / shipped.name
        if target.suffix not in (".dat", ".csv", ".md", ".py") or target.stem == "__init__":
            continue
        if target.exists() and (target.is_dir() or target.read_bytes() != shipped.read_bytes()):
            complain(f"{target} differs from the shipped file, so it is kept. Delete it to get that back.")
            continue
        write_text(target, shipped.read_bytes().decode())
        print(target)
