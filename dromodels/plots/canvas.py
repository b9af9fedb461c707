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
_DOTS_PER_INCH = 130
_LONGEST_LABEL = 40

SAMPLE_COLOUR = "#5b6770"
WORST_CASE_COLOUR = "#d1495b"
ROBUST_COLOUR = "#1f6fb2"
PLAIN_COLOUR = "#d98a1f"


def _inches(count: int) -> tuple[float, float]:
    """The size of a figure with this many axes."""
    return 2 + 4.6 * count, 4.2


def blank(count: int = 1) -> Any:
    """Axes side by side, in a figure that needs no screen."""
    return Figure(_inches(count), layout="constrained").subplots(1, count)


def panels(count: int) -> Any:
    """Axes in rows of two, in a figure that needs no screen."""
    n_rows = (count + 1) // 2
    width, height = _inches(min(count, 2))
    figure = Figure((width, n_rows * height), layout="constrained")
    grid = figure.add_gridspec(n_rows, 2)
    places = [grid[divmod(panel, 2)] for panel in range(count)]
    if count % 2:
        places[-1] = grid[-1, :]
    return np.array([figure.add_subplot(place) for place in places])


def axes_for(ax: Any, count: int = 1) -> Any:
    """The user's axes, or else new ones that pyplot can show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(1, count, figsize=_inches(count), layout="constrained")[1]


def literal(label: object) -> str:
    """A user's label, which matplotlib must not read as a formula, or hide for its first character."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    if len(text) > _LONGEST_LABEL:
        text = text[: _LONGEST_LABEL - 1] + "…"
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def render(ax: Any, stream: Any, kind: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        np.ravel(ax)[0].figure.savefig(stream, format=kind, dpi=_DOTS_PER_INCH)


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
