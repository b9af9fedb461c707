"""Curves along the radius."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dromodels.inputs import InputError
from dromodels.plots.canvas import axes_for, literal
from dromodels.plots.wrappers import innermost

_MOST_NAMED_LINES = 8
_MOST_LINES = 200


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
        ax.legend(fontsize="small")


def validation_curve(source: Any, ax: Axes | None = None) -> Axes:
    """The held-out objective along the radius, from a fitted estimator or from `dm.choose_radius`."""
    source = innermost(source)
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
