"""The data with its fitted quantiles."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from dromodels.inputs import Array, InputError, as_vector
from dromodels.labels import Table, read_response, read_table
from dromodels.plots.canvas import ROBUST_COLOUR, SAMPLE_COLOUR, WORST_CASE_COLOUR, axes_for, literal
from dromodels.plots.wrappers import innermost
from dromodels.problems.sides import sides_of_fits

_MOST_POINTS = 3000
# The bars of a few rows are this wide, in points. Those of many rows share the width of the axes.
_WIDEST_BAR = 6
_WIDTH_OF_AXES = 350


def quantile_bands(estimator: Any, x: Any, y: Any, ax: Axes | None = None) -> Axes:
    """The data and the quantiles of a fitted regressor, or of a `Pipeline` or a search that ends in one.

    With one feature they are curves. With more, each row has a bar, and the rows are in the order of their forecasts.
    """
    regressor = innermost(estimator)
    if not hasattr(regressor, "quantiles_"):
        raise InputError(
            f"This needs a fitted dm.RobustQuantileRegressor, or a Pipeline that ends in one, but this "
            f"{type(regressor).__name__} has no fitted quantiles."
        )
    predictions = np.reshape(estimator.predict(x), (-1, len(regressor.quantiles_)))
    if regressor is estimator:
        table = read_table("x", x, estimator.feature_axis_, by_row=[y], copy=False)
        response, table = read_response(y, table)
    else:
        # A wrapper's features are not the regressor's own, and it pairs them with y by position.
        table = _single_feature(x, len(predictions))
        response, _ = read_response(y, read_table("x", np.empty((len(predictions), 0))))
    feature = table.values[:, 0] if table.values.shape[1] == 1 else None
    x_name = table.names.text[0] if table.names and feature is not None else "x"
    y_name = "y" if response.title is None else response.title
    return draw_bands(feature, response.cells, predictions, regressor.quantiles_, (x_name, y_name), axes_for(ax))


def _single_feature(x: Any, n_rows: int) -> Table:
    """x if it is one column of numbers. Otherwise a table without columns."""
    if np.shape(x)[1:] == (1,):
        with suppress(InputError):
            return read_table("x", x, copy=False)
    return read_table("x", np.empty((n_rows, 0)))


def draw_bands(
    feature: Array | None, y: Any, predictions: Array, quantiles: Array, names: tuple[str, str], ax: Axes
) -> Axes:
    """`feature` is the only one, or None. `predictions` has a column for each quantile. `names` are of it and of y."""
    y = as_vector("y", y, len(predictions), "row of x")
    order = np.argsort(quantiles)
    quantiles = quantiles[order]
    predictions = predictions[:, order]
    is_inside = _is_inside(y, predictions)
    key = np.median(predictions, axis=1) if feature is None else feature
    rows = np.argsort(key, kind="stable")[:: len(key) // _MOST_POINTS + 1]
    places = np.arange(1, len(key) + 1)[:: len(key) // _MOST_POINTS + 1] if feature is None else feature[rows]
    colours = np.where(is_inside[rows], SAMPLE_COLOUR, WORST_CASE_COLOUR)
    ax.scatter(places, y[rows], 11, colours, alpha=0.7, linewidths=0, zorder=3)
    draw = _draw_bars if feature is None else _draw_curves
    draw(places, predictions[rows].T, quantiles, ax)
    x_label = "rows, in the order of their forecasts" if feature is None else literal(names[0])
    ax.set(xlabel=x_label, ylabel=literal(names[1]), title=_coverage_in_words(is_inside.mean(), quantiles))
    ax.scatter(
        [], [], 11, WORST_CASE_COLOUR, linewidths=0, label="rows outside" if len(quantiles) > 1 else "rows above"
    )
    ax.legend(fontsize="small")
    return ax


def _is_inside(y: Array, predictions: Array) -> Array:
    """Within the outer band, or at most a single quantile."""
    sides = sides_of_fits(y, predictions)
    is_at_most_highest = sides[:, -1] <= 0
    return is_at_most_highest if predictions.shape[1] == 1 else is_at_most_highest & (sides[:, 0] >= 0)


def _coverage_in_words(share: float, quantiles: Array) -> str:
    if len(quantiles) == 1:
        return f"{share:.0%} of these rows are at most their {quantiles[0]:g}-quantile"
    return f"The {100 * (quantiles[-1] - quantiles[0]):.3g}% band holds {share:.0%} of these rows"


def _draw_curves(places: Array, lines: Array, quantiles: Array, ax: Axes) -> None:
    # Each band joins a quantile to the one that is as far from the other end.
    for rank in range(len(quantiles) // 2):
        label = f"quantiles {quantiles[rank]:g} to {quantiles[-1 - rank]:g}"
        ax.fill_between(places, lines[rank], lines[-1 - rank], color=_shade(rank, quantiles), linewidth=0, label=label)
        ax.plot(places, lines[[rank, -1 - rank]].T, color=ROBUST_COLOUR, linewidth=0.6)
    _draw_middle(places, lines, quantiles, ax)


def _draw_bars(places: Array, lines: Array, quantiles: Array, ax: Axes) -> None:
    """Neighbouring rows differ in every feature, so no line joins the ends of their bands."""
    width = min(_WIDEST_BAR, _WIDTH_OF_AXES / len(places))
    for rank in range(len(quantiles) // 2):
        shade = _shade(rank, quantiles)
        ax.vlines(places, lines[rank], lines[-1 - rank], colors=[shade], linewidths=max(width, 0.5))
        ax.plot(places, lines[[rank, -1 - rank]].T, "_", color=ROBUST_COLOUR, markersize=width, markeredgewidth=0.8)
        ax.fill_between([], [], color=shade, label=f"quantiles {quantiles[rank]:g} to {quantiles[-1 - rank]:g}")
    _draw_middle(places, lines, quantiles, ax)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]


def _draw_middle(places: Array, lines: Array, quantiles: Array, ax: Axes) -> None:
    if len(quantiles) % 2:
        middle = len(quantiles) // 2
        ax.plot(places, lines[middle], color=ROBUST_COLOUR, linewidth=1.6, label=f"quantile {quantiles[middle]:g}")


def _shade(rank: int, quantiles: Array) -> Any:
    """Inner bands are darker."""
    strength = 0.2 + 0.4 * rank / (len(quantiles) // 2)
    return tuple(1 - strength * (1 - np.array(to_rgb(ROBUST_COLOUR))))
