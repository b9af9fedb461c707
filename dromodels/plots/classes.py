"""A classifier's worst case: the classes, the boundary between them, and the moves towards it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array

from dromodels.inputs import Array
from dromodels.plots.canvas import literal
from dromodels.plots.moves import Moves

# The map of the predicted classes has this many points a side.
_GRID = 300
# Blue and orange come last, since they stand for the two decisions in the pictures beside this one.
_COLOURS = [f"tab:{name}" for name in ("green", "purple", "brown", "cyan", "pink", "olive", "red", "blue", "orange")]
# A class's points spread over this share of its strip.
_STRIP = 0.7
# Multiples of the golden ratio, less their whole parts, spread evenly and need no random numbers.
_GOLDEN = (5**0.5 - 1) / 2


class ClassView:
    """A linear classifier with the moves of its worst case."""

    def __init__(self, moves: Moves, decision: Mapping[str, Any]) -> None:
        self.moves = moves
        self.coef = np.array(decision["coef"], ndmin=2)
        self.intercept = np.array(decision["intercept"], ndmin=1)
        labels: Any = moves.distribution.ambiguity_set.classes
        self.classes = np.unique(labels) if self.is_binary else np.array(decision["coef"].labels[0], labels.dtype)
        self.codes = np.searchsorted(self.classes, labels[moves.own_points])
        self.palette = to_rgba_array(np.resize(_COLOURS, max(len(self.classes), 2)))

    @property
    def is_binary(self) -> bool:
        return len(self.coef) == 1

    def scores(self, points: Array) -> Array:
        """A column for each class. With two classes, the first scores 0."""
        scores = points @ self.coef.T + self.intercept
        return np.column_stack([np.zeros(len(points)), scores]) if self.is_binary else scores

    def draw_plane(self, picked: list[int], ax: Axes) -> None:
        """Two features. Any others are held at their means, so that a point's side of the boundary may mislead."""
        moves = self.moves
        moves.draw(moves.starts[:, picked], moves.ends[:, picked], ax, self.palette[self.codes])
        for name, colour in zip(self.classes[: len(_COLOURS)], self.palette, strict=False):
            ax.plot([], [], "s", color=colour, label=literal(name))
        self._draw_regions(picked, ax)
        label = "boundary" if len(moves.names) == 2 else "boundary, at the other features' means"
        ax.plot([], [], color="black", linewidth=1, label=label)
        ax.set(xlabel=literal(moves.names[picked[0]]), ylabel=literal(moves.names[picked[1]]))

    def _draw_regions(self, picked: list[int], ax: Axes) -> None:
        limits = (*ax.get_xlim(), *ax.get_ylim())
        across, up = np.meshgrid(np.linspace(*limits[:2], _GRID), np.linspace(*limits[2:], _GRID))
        centre = self.moves.starts.mean(axis=0)
        steps = np.column_stack([across.ravel(), up.ravel()]) - centre[picked]
        at_centre = self.scores(centre[None])
        slopes = self.scores(centre + np.eye(len(centre))[picked]) - at_centre
        scores = (at_centre + steps @ slopes).T.reshape(-1, _GRID, _GRID)
        colours = ListedColormap(self.palette)
        shading: dict[str, Any] = {"cmap": colours, "vmin": -0.5, "vmax": colours.N - 0.5, "alpha": 0.08}
        ax.imshow(scores.argmax(axis=0), extent=limits, origin="lower", aspect="auto", zorder=0, **shading)
        for code in np.unique(scores.argmax(axis=0))[1:]:
            lead = scores[code] - np.delete(scores, code, axis=0).max(axis=0)
            ax.contour(across, up, lead, [0], colors="black", linewidths=1)

    def draw_strips(self, ax: Axes) -> None:
        """A strip for each class, along the one direction that decides. This is exact for any number of features."""
        moves = self.moves
        heights = self.codes + _STRIP * (moves.own_points * _GOLDEN % 1 - 0.5)
        starts, ends = (np.column_stack([self._lead(points), heights]) for points in (moves.starts, moves.ends))
        moves.draw(starts, ends, ax, self.palette[self.codes])
        ax.axvline(0, color="black", linewidth=1, label="boundary")
        ax.set_yticks(range(len(self.classes)), list(map(literal, self.classes)))
        if self.is_binary:
            ax.set_xlabel(f"score (above 0 predicts {literal(self.classes[-1])})")
        else:
            ax.set_xlabel("lead of the true class over its best rival (below 0 is wrong)")
        ax.set_ylabel("true class")

    def _lead(self, points: Array) -> Array:
        scores = self.scores(points)
        if self.is_binary:
            return scores[:, 1]
        is_own = np.arange(len(self.classes)) == self.codes[:, None]
        return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)
