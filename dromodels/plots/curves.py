"""Curves along the radius."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dromodels.inputs import InputError
from dromodels.plots.canvas import axes_for, literal
from dromodels.plots.wrappers import innermost
from dromodels.results.printing import listed, readable

_MOST_NAMED_LINES = 8
_MOST_LINES = 200
# So many characters of labels fit side by side above the axes.
_LEGEND_WIDTH = 50
_MOST_LEGEND_COLUMNS = 4
# Radii are long decimals, which run together if there are more.
_MOST_TICKS = 5
# An axis of less than this share of the loss would make noise look like a gain.
_LEAST_CHANGE_SHOWN = 0.02


def sweep(frame: Any, ax: Any = None) -> Any:
    """The value and the decision along the radius, from `dm.sweep`. `ax` is two axes, or one for both."""
    if not {"radius", "value", "gap"} <= set(getattr(frame, "columns", ())):
        raise InputError("This needs the data frame that dm.sweep returns.")
    frame = frame.sort_values("radius")
    decision = frame.iloc[:, list(frame.columns).index("gap") + 1 :]
    axes = np.ravel(axes_for(ax, 2 if decision.shape[1] else 1))
    for each in axes:
        if each.get_xscale() == "linear":
            each.locator_params(axis="x", nbins=_MOST_TICKS)
    axes[0].plot(frame["radius"], frame["value"], "o-", color="black", markersize=4)
    axes[0].set(xlabel="radius", ylabel="worst-case value")
    _name_unsolved(frame, axes[0])
    if not decision.shape[1]:
        return axes[0]
    if len(axes) == 1:
        _draw_decision(frame["radius"], decision, axes[0].twinx())
        return axes[0]
    _draw_decision(frame["radius"], decision, axes[1])
    return axes


def _name_unsolved(frame: Any, ax: Axes) -> None:
    """A radius without a value has no point on the curve."""
    unsolved = frame[~np.isfinite(frame["value"])]
    if len(unsolved) and "status" in frame:
        lines = [
            f"{status} at radius {listed(map(readable, rows['radius']))}" for status, rows in unsolved.groupby("status")
        ]
        ax.set_title("\n".join(lines), fontsize="medium")


def mark_radius(radius: float, axes: Any) -> None:
    for ax in np.ravel(axes):
        ax.axvline(radius, color="0.4", linestyle=":")
        ax.set_xlabel("radius (dotted: this problem's)")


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
        _legend_above(ax)


def _legend_above(ax: Axes) -> None:
    """The lines leave no room for it inside."""
    longest = max(map(len, ax.get_legend_handles_labels()[1]), default=1)
    n_columns = min(_LEGEND_WIDTH // longest, _MOST_LEGEND_COLUMNS) or 1
    ax.legend(fontsize="small", ncols=n_columns, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)


def validation_curve(source: Any, ax: Axes | None = None) -> Axes:
    """The held-out objective along the radius, from a fitted estimator or from `dm.choose_radius`."""
    source = innermost(source)
    frame = getattr(source, "cv_results_", getattr(source, "curve", source))
    if "score" not in getattr(frame, "columns", ()):
        raise InputError('There is no curve to draw. Fit with radius="auto", or pass the result of dm.choose_radius.')
    ax = axes_for(ax)
    if "quantile" in frame and (frame["score"] > 0).all() and frame["radius"].min() == 0:
        _draw_relative_scores(frame, ax)
    else:
        for quantile, curve in frame.groupby("quantile") if "quantile" in frame else [(None, frame)]:
            label = "held out" if quantile is None else f"quantile {quantile:g}"
            _draw_scores(curve, label, _chosen(curve, source), ax)
        ax.set_ylabel("objective")
    positive = frame["radius"][frame["radius"] > 0]
    if len(positive):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.5)
    ax.set(xlabel="radius (dotted: chosen)", xlim=(frame["radius"].min(), None), title="The choice of the radius")
    ax.legend(fontsize="small")
    return ax


def _chosen(curve: Any, source: Any = None) -> float:
    """An estimator marks its choice, and `choose_radius` keeps it. A bare curve has only its least score."""
    if "chosen" in curve:
        return curve["radius"][curve["chosen"]].iloc[0]
    radius = getattr(source, "radius", None)
    return radius if isinstance(radius, float) else curve["radius"].iloc[curve["score"].argmin()]


def _draw_relative_scores(frame: Any, ax: Axes) -> None:
    """Quantiles have losses of different sizes, so each is drawn against its own at radius 0."""
    for quantile, curve in frame.groupby("quantile"):
        changes = curve["score"] / curve["score"][curve["radius"] == 0].iloc[0] - 1
        (line,) = ax.plot(curve["radius"], changes, ".-", label=f"quantile {quantile:g}")
        ax.axvline(_chosen(curve), color=line.get_color(), linestyle=":")
    # The largest radii do so badly that they would flatten the rest.
    gain = max(-ax.dataLim.ymin, _LEAST_CHANGE_SHOWN)
    ax.set_ylim(-1.1 * gain, min(2 * gain, max(1.1 * ax.dataLim.ymax, 0.1 * gain)))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("held-out loss, against radius 0")
    ax.grid(axis="y", linewidth=0.4)


def _draw_scores(curve: Any, label: str, chosen: float, ax: Axes) -> None:
    radii = curve["radius"]
    scores = curve["score"]
    (line,) = ax.plot(radii, scores, ".-", label=label)
    colour = line.get_color()
    if "score_error" in curve:
        errors = curve["score_error"]
        ax.fill_between(radii, scores - errors, scores + errors, color=colour, alpha=0.15, linewidth=0)
    else:
        ax.plot(radii, curve["value"], "--", color=colour, label="in-sample bound")
    ax.axvline(chosen, color=colour, linestyle=":")
