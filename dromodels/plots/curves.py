"""Curves along the radius, and fitted quantiles."""

from typing import Any

import numpy as np

from dromodels.inputs import Array, InputError, as_vector
from dromodels.labels import read_response, read_table
from dromodels.plots.canvas import axes_for, literal

_MOST_LINES, _MOST_POINTS = 8, 3000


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
    second = axes[1] if len(axes) > 1 else axes[0].twinx()
    # An intercept or a threshold is in other units than the vector beside it, and would flatten it.
    vector = decision[[name for name in decision if "[" in name]]
    alone = decision.shape[1] == 2 and vector.shape[1] == 1
    decision = vector if vector.shape[1] else decision
    changing = (decision.max() - decision.min()).sort_values(ascending=False, kind="stable").index
    for name in changing[_MOST_LINES:200]:
        second.plot(frame["radius"], decision[name], color="0.8", linewidth=0.7)
    for name in (name for name in decision if name in changing[:_MOST_LINES]):
        second.plot(frame["radius"], decision[name], ".-", label=literal(name))
    second.set(xlabel="radius", ylabel=literal(changing[0]) if alone else "decision")
    if not alone:
        second.legend(fontsize="small")
    return axes if len(axes) > 1 else axes[0]


def validation_curve(source: Any, ax: Any = None) -> Any:
    """The held-out objective along the radius, from a fitted estimator or from `dm.choose_radius`."""
    frame = getattr(source, "cv_results_", getattr(source, "curve", source))
    if "score" not in getattr(frame, "columns", ()):
        raise InputError('There is no curve to draw. Fit with radius="auto", or pass the result of dm.choose_radius.')
    ax, chosen = axes_for(ax), getattr(source, "radius", None)
    for level, part in frame.groupby("quantile") if "quantile" in frame else [(None, frame)]:
        (line,) = ax.plot(
            part["radius"], part["score"], ".-", label="held out" if level is None else f"quantile {level:g}"
        )
        if "score_error" in part:
            band = part["score"] - part["score_error"], part["score"] + part["score_error"]
            ax.fill_between(part["radius"], *band, color=line.get_color(), alpha=0.15, linewidth=0)
        else:
            ax.plot(part["radius"], part["value"], "--", color=line.get_color(), label="in-sample bound")
        best = chosen if isinstance(chosen, float) else part["radius"].iloc[part["score"].argmin()]
        ax.axvline(best, color=line.get_color(), linestyle=":")
    positive = frame["radius"][frame["radius"] > 0]
    if len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.set(xlabel="radius (dotted: chosen)", ylabel="objective", xlim=(frame["radius"].min(), None))
    ax.legend()
    return ax


def quantile_bands(estimator: Any, x: Any, y: Any, ax: Any = None) -> Any:
    """The data and a fitted regressor's quantiles, against the one feature or else against the central fit."""
    predictions = estimator.predict(x).reshape(-1, len(estimator.quantiles_))
    response, table = read_response(y, read_table("x", x, estimator.feature_axis_, by_row=[y], copy=False))
    names = [*(table.names.text if table.names else ["x"]), "y" if response.title is None else response.title]
    return draw_bands(table.values, response.cells, predictions, estimator.quantiles_, names, axes_for(ax))


def draw_bands(x: Array, y: Any, predictions: Array, quantiles: Array, names: list[str], ax: Any) -> Any:
    y, order = as_vector("y", y, len(x), "row of x"), np.argsort(quantiles)
    centre = np.abs(quantiles - 0.5).argmin()
    along, label = (
        (x[:, 0], names[0]) if x.shape[1] == 1 else (predictions[:, centre], f"fitted {quantiles[centre]:g}-quantile")
    )
    if x.shape[1] == 0:
        along, label = np.arange(1, len(y) + 1), "row"
    rows = np.argsort(along)[:: len(along) // _MOST_POINTS + 1]
    ax.scatter(along[rows], y[rows], 10, "#5b6770", alpha=0.5, linewidths=0)
    for low, high in zip(order[: len(order) // 2], order[::-1], strict=False):
        ax.fill_between(
            along[rows], predictions[rows, low], predictions[rows, high], color="C0", alpha=0.15, linewidth=0
        )
    for rank, column in reversed(list(enumerate(order))):
        ax.plot(along[rows], predictions[rows, column], f"C{rank}", lw=1.2, label=f"quantile {quantiles[column]:g}")
    ax.set(xlabel=literal(label), ylabel=literal(names[-1]))
    ax.legend()
    return ax
