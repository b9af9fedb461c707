"""Axes to draw on, labels that stay text, and files."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dromodels.files import replacing
from dromodels.inputs import InputError

_FORMATS = ("png", "svg", "pdf")


def blank(count: int = 1) -> Any:
    """Axes side by side, in a figure that needs no screen."""
    return Figure((2 + 4.6 * count, 4.2), layout="constrained").subplots(1, count)


def axes_for(ax: Any, count: int = 1) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(1, count, figsize=(2 + 4.6 * count, 4.2), layout="constrained")[1]


def literal(label: object) -> str:
    """A user's label, which matplotlib must not read as a formula, or hide for its first character."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    text = (text if len(text) <= 40 else text[:39] + "…").replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def render(ax: Any, stream: Any, kind: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        np.ravel(ax)[0].figure.savefig(stream, format=kind, dpi=130)


def require_format(path: str | os.PathLike[str]) -> str:
    kind = Path(path).suffix.lower()[1:]
    if kind not in _FORMATS:
        raise InputError(f"A plot's file must end in .png, .svg or .pdf, but it is {path}. Change its ending.")
    return kind


def save(ax: Any, path: str | os.PathLike[str]) -> None:
    """Write the figure that holds these axes."""
    kind = require_format(path)
    with replacing(path) as temporary:
        render(ax, temporary, kind)
