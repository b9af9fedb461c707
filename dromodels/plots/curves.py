"""Curves along the radius, and fitted quantiles."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dromodels.inputs import Array, InputError, as_vector
from dromodels.labels import read_response, read_table
from dromodels.plots.canvas import SAMPLE_COLOUR, axes_for, literal

_MOST_NAMED_LINES = 8
_MOST_LINES = 200
_MOST_POINTS = 3000


def sweep(frame: Any, ax: Any = None) -> Any:
    """The value and the decision along the radius, from `dm.sweep`. `ax` is two axes, or one for both."""
    if not {"radius", "value", "gap"} <= set(getattr(frame, "columns", ())):
        raise InputError("This needs the data frame that dm.sweep returns.")
    frame = frame.sort_values("radius")
    decision = frame.iloc[:, list(frame.columns).index("gap") + 1 :]
    axes = np.ravel(axes_for(ax, 2 if decision.shape[1] else 1))
    axes[0].plot(frame["radius"], frame["value"], "o-", color="black", markersize=4)
    axes[0].set(xlabel="radius", ylabel="worst-case value")
    if not decision.shape[1]:
        return axes[0]
    if len(axes) == 1:
        _draw_decision(frame["radius"], decision, axes[0].twinx())
        return axes[0]
    _draw_decision(frame["radius"], decision, axes[1])
    return axes


def _draw_decision(radii: Any, decision: Any, ax: Axes) -> None:
    """A line for each number. Those that change most are coloured and named."""
    # An intercept or a threshold is in other units than the vector beside it, and would flatten it.
    in_vector = [name for name in decision if "[" in name]
    is_one_coefficient = decision.shape[1] == 2 and len(in_vector) == 1
    if in_vector:
        decision = decision[in_vector]
    by_change = (decision.max() - decision.min()).sort_values(ascending=False, kind="stable").index
    for name in by_change[_MOST_NAMED_LINES:_MOST_LINES]:
        ax.plot(radii, decision[name], color="0.8", linewidth=0.7)
    for name in decision:
        if name in by_change[:_MOST_NAMED_LINES]:
            ax.plot(radii, decision[name], ".-", label=literal(name))
    if is_one_coefficient:
        ax.set(xlabel="radius", ylabel=literal(in_vector[0]))
    else:
        ax.set(xlabel="radius", ylabel="decision")
        ax.legend(fontsize="small")


def validation_curve(source: Any, ax: Axes | None = None) -> Axes:
    """The held-out objective along the radius, from a fitted estimator or from `dm.choose_radius`."""
    frame = getattr(source, "cv_results_", getattr(source, "curve", source))
    if "score" not in getattr(frame, "columns", ()):
        raise InputError('There is no curve to draw. Fit with radius="auto", or pass the result of dm.choose_radius.')
    ax = axes_for(ax)
    if "quantile" in frame:
        for quantile, curve in frame.groupby("quantile"):
            _draw_scores(curve, f"quantile {quantile:g}", None, ax)
    else:
        _draw_scores(frame, "held out", getattr(source, "radius", None), ax)
    positive = frame["radius"][frame["radius"] > 0]
    if len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.set(xlabel="radius (dotted: chosen)", ylabel="objective", xlim=(frame["radius"].min(), None))
    ax.legend()
    return ax


def _draw_scores(curve: Any, label: str, chosen: Any, ax: Axes) -> None:
    """One curve, with a line at the chosen radius, or else at the least score."""
    radii = curve["radius"]
    scores = curve["score"]
    (line,) = ax.plot(radii, scores, ".-", label=label)
    colour = line.get_color()
    if "score_error" in curve:
        errors = curve["score_error"]
        ax.fill_between(radii, scores - errors, scores + errors, color=colour, alpha=0.15, linewidth=0)
    else:
        ax.plot(radii, curve["value"], "--", color=colour, label="in-sample bound")
    best = chosen if isinstance(chosen, float) else radii.iloc[scores.argmin()]
    ax.axvline(best, color=colour, linestyle=":")


def quantile_bands(estimator: Any, x: Any, y: Any, ax: Axes | None = None) -> Axes:
    """The data and a fitted regressor's quantiles, against the one feature or else against the central fit."""
    predictions = estimator.predict(x).reshape(-1, len(estimator.quantiles_))
    table = read_table("x", x, estimator.feature_axis_, by_row=[y], copy=False)
    response, table = read_response(y, table)
    x_names = table.names.text if table.names else ["x"]
    y_name = "y" if response.title is None else response.title
    return draw_bands(table.values, response.cells, predictions, estimator.quantiles_, [*x_names, y_name], axes_for(ax))


def draw_bands(x: Array, y: Any, predictions: Array, quantiles: Array, names: list[str], ax: Axes) -> Axes:
    """`predictions` has a column for each quantile. `names` are those of the features, and then that of y."""
    y = as_vector("y", y, len(x), "row of x")
    abscissa, label = _abscissa(x, predictions, quantiles, names)
    rows = np.argsort(abscissa)[:: len(abscissa) // _MOST_POINTS + 1]
    abscissa = abscissa[rows]
    lines = predictions[rows].T
    ax.scatter(abscissa, y[rows], 10, SAMPLE_COLOUR, alpha=0.5, linewidths=0)
    order = np.argsort(quantiles)
    # Each band joins a quantile to the one that is as far from the other end.
    for rank in range(len(order) // 2):
        ax.fill_between(abscissa, lines[order[rank]], lines[order[-1 - rank]], color="C0", alpha=0.15, linewidth=0)
    for rank, column in reversed(list(enumerate(order))):
        ax.plot(abscissa, lines[column], f"C{rank}", lw=1.2, label=f"quantile {quantiles[column]:g}")
    ax.set(xlabel=literal(label), ylabel=literal(names[-1]))
    ax.legend()
    return ax


def _abscissa(x: Array, predictions: Array, quantiles: Array, names: list[str]) -> tuple[Array, str]:
    """What to draw the rows against, and its label."""
    if x.shape[1] == 0:
        return np.arange(1, len(x) + 1), "row"
    if x.shape[1] == 1:
        return x[:, 0], names[0]
    centre = np.abs(quantiles - 0.5).argmin()
    return predictions[:, centre], f"fitted {quantiles[centre]:g}-quantile"
