"""The robust decision beside the non-robust one, and what the difference costs and gains."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dromodels.inputs import Array
from dromodels.plots.canvas import PLAIN_COLOUR, ROBUST_COLOUR, axes_for, literal
from dromodels.problems.linear import LinearModel
from dromodels.problems.scales import standard_deviations
from dromodels.results.paired import Entry, paired_entries, told_apart
from dromodels.results.printing import readable
from dromodels.results.solution import Solution, Status
from dromodels.workflow.comparing import Comparison, compare
from dromodels.workflow.solving import solve

_MOST_BARS = 14
# Fewer bars are drawn as thin as this many.
_FEWEST_BARS = 4
_LEGEND_SHARE = 0.1
_BAR_HEIGHT = 0.38
_SIDES = (("robust", ROBUST_COLOUR), ("non-robust", PLAIN_COLOUR))


def comparison(problem: Any, solution: Solution | None = None, ax: Any = None) -> Any:
    """The decision beside the one that trusts the samples; and both scores, on the samples and in the worst case.

    `problem` may be a Pyomo model or a `TwoStage`. It is solved unless `solution` is given. `ax` is two axes.
    """
    compared = compare(problem, solve(problem) if solution is None else solution)
    return draw_comparison(problem, compared, axes_for(ax, 2))


def draw_comparison(problem: Any, compared: Comparison, axes: Any) -> Any:
    if isinstance(problem, LinearModel) and "coef" in problem.axes and problem.dims:
        ambiguity_set = problem.ambiguity_set
        spreads = standard_deviations(ambiguity_set.samples[:, : len(problem.dims)], ambiguity_set.point_weights)
        draw_effects(compared.decisions, spreads, axes[0])
    else:
        _draw_bars(paired_entries(*compared.decisions), "The decision", axes[0])
    _draw_scores(compared, axes[1])
    return axes


def draw_effects(decisions: Sequence[Mapping[str, Any]], spreads: Array, ax: Axes) -> None:
    """Coefficients have the features' different units, so each is scaled by its feature's spread."""
    entries = paired_entries(*({"coef": decision["coef"]} for decision in decisions))
    scaled = [
        Entry("", entry.label, entry.robust * spread, entry.plain * spread)
        for entry, spread in zip(entries, np.resize(spreads, len(entries)), strict=True)
    ]
    _draw_bars(scaled, "The effects", ax)
    ax.set_xlabel("coefficient × the feature's standard deviation")


def _draw_bars(entries: list[Entry], title: str, ax: Axes) -> None:
    shown = _entries_to_show(entries)
    places = np.arange(len(shown))
    sides = ([entry.robust for entry in shown], [entry.plain for entry in shown])
    for values, (label, colour), shift in zip(sides, _SIDES, (-0.5, 0.5), strict=True):
        bars = ax.barh(places + shift * _BAR_HEIGHT, values, _BAR_HEIGHT, color=colour, label=label)
        ax.bar_label(bars, [readable(value, 3) for value in values], padding=3, fontsize="x-small")
    is_one_part = len({entry.name for entry in shown}) == 1 and all(entry.label for entry in shown)
    ax.set_yticks(places, [literal(entry.label if is_one_part else entry.title) for entry in shown])
    ax.set_xlabel(literal(shown[0].name) if is_one_part else "")
    ax.set_title(title if len(shown) == len(entries) else f"{title}: {len(shown)} of {len(entries):,} numbers")
    ax.axvline(0, color="black", linewidth=0.6)
    # The top is for the legend, and the margin for the bars' labels.
    padding = max(_FEWEST_BARS - len(shown), 0) / 2
    ax.set_ylim(len(shown) - 0.5 + padding, -0.5 - padding - _LEGEND_SHARE * max(len(shown), _FEWEST_BARS))
    ax.use_sticky_edges = bool(np.min(sides) >= 0)
    ax.margins(x=0.15)
    ax.legend(loc="upper right", ncols=2, fontsize="small", framealpha=1, edgecolor="none", borderaxespad=0.2)


def _entries_to_show(entries: list[Entry]) -> list[Entry]:
    """The first parts of the decision, while they fit whole. Of a long first part, the largest that are not 0."""
    parts = [list(part) for _, part in groupby(entries, lambda entry: entry.name)]
    if len(parts[0]) > _MOST_BARS:
        largest = sorted(parts[0], key=lambda entry: -entry.size)[:_MOST_BARS]
        return [entry for entry in largest if entry.size] or largest
    shown: list[Entry] = []
    for part in parts:
        if len(shown) + len(part) > _MOST_BARS:
            break
        shown += part
    return shown


def _draw_scores(compared: Comparison, ax: Axes) -> None:
    """A line for each decision, from the samples to its worst case. The flatter, the more robust."""
    scores = (compared.on_samples, compared.worst_case)
    values: Array = np.array([[each.value for each in pair] for pair in scores])
    for side, (label, colour) in enumerate(_SIDES):
        ax.plot([0, 1], values[:, side], "o--" if side else "o-", color=colour, label=label)
    _label_scores(0, compared.on_samples, "", ax)
    _label_scores(1, compared.worst_case, "\nbreaks a limit" if compared.breaches else "", ax)
    ax.set_xticks([0, 1], ["on the samples", "in its worst case"])
    ax.set(xlim=(-0.4, 1.6), title="What robustness costs and gains")
    ax.set_ylabel(f"objective ({'lower' if compared.sign > 0 else 'higher'} is better)")
    ax.margins(y=0.25)
    ax.legend(loc="upper center", ncols=2, fontsize="small", frameon=False)


def _label_scores(place: int, pair: Sequence[Solution], remark: str, ax: Axes) -> None:
    """The higher value's label goes above its point, and the lower one's below. `remark` is on the plain one."""
    texts = told_apart(*(each.value for each in pair))
    higher = int(pair[1].value > pair[0].value)
    for side, (score, text, (label, colour)) in enumerate(zip(pair, texts, _SIDES, strict=True)):
        if not math.isfinite(score.value):
            outcome = "fails" if score.status == Status.INFEASIBLE else "has no score"
            ax.text(place, 0.5, f"{label}\n{outcome}", color=colour, transform=ax.get_xaxis_transform(), ha="center")
            continue
        ax.annotate(
            text + remark if side else text,
            (place, score.value),
            xytext=(8 if place else -8, 1 if side == higher else -1),
            textcoords="offset points",
            color=colour,
            ha="left" if place else "right",
            va="bottom" if side == higher else "top",
        )
