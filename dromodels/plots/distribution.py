"""The samples, with what the worst case does to them, seen from the decision's side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dromodels.inputs import Array, InputError, nearest
from dromodels.plots.canvas import PLAIN_COLOUR, ROBUST_COLOUR, SAMPLE_COLOUR, WORST_CASE_COLOUR, axes_for, literal
from dromodels.plots.classes import ClassView
from dromodels.plots.moves import Moves, add_legend
from dromodels.plots.wrappers import innermost
from dromodels.results.distribution import Distribution
from dromodels.results.labelled import Labelled
from dromodels.results.printing import readable

Decision = Mapping[str, Any]

_MOST_BARS = 100
_MOST_TICKS = 12
_BAR_WIDTH = 0.4


def worst_case(solution: Any, ax: Axes | None = None, columns: Sequence[str] | None = None) -> Axes:
    """Each sample, a line to where it moves, and its probability as the marker's area.

    `solution` may also be a block, or a fitted estimator or `Pipeline`. A regression is drawn with its fit, a
    classifier with its classes and boundary, and a portfolio by its return. `columns` names two coordinates instead.
    By default they are those that move most. Points without coordinates are drawn as bars.
    """
    solution = getattr(innermost(solution), "solution_", solution)
    if not isinstance(getattr(solution, "distribution", solution), Distribution):
        raise InputError(
            "There is no worst case to draw. Pass a solution that has a value. If its model has several blocks, pass "
            "one of those; if an estimator has several quantiles, one entry of its solution_."
        )
    return draw_worst_case(solution, axes_for(ax), columns)


def draw_worst_case(
    solution: Any, ax: Axes, columns: Sequence[str] | None = None, plain: Decision | None = None
) -> Axes:
    """`plain` is the non-robust decision, which is drawn too where the picture has a place for it."""
    distribution = getattr(solution, "distribution", solution)
    if distribution.ambiguity_set.samples.shape[1]:
        moves = Moves.of(distribution)
        picked = None if columns is None else _named(columns, moves.names)
        _draw_view(moves, getattr(solution, "decision", {}), plain, picked, ax)
    else:
        _draw_bars(distribution, ax)
    ax.set_title("The worst case")
    add_legend(ax, has_classes=distribution.ambiguity_set.classes is not None)
    return ax


def _draw_view(moves: Moves, decision: Decision, plain: Decision | None, picked: list[int] | None, ax: Axes) -> None:
    ambiguity_set = moves.distribution.ambiguity_set
    # Only a ready problem's decision is labelled, so a user's variable of the same name is not mistaken for these.
    parts = {name for name, part in decision.items() if isinstance(part, Labelled)}
    if "coef" in parts and ambiguity_set.classes is not None:
        picked = picked or list(range(len(moves.names)))
        view = ClassView(moves, decision)
        if len(picked) == 2:
            view.draw_plane(picked, ax)
        else:
            view.draw_strips(ax)
    elif "coef" in parts and ambiguity_set.n_responses and len(moves.names) > 1 and picked is None:
        _draw_regression(moves, decision, plain, ax)
    elif "allocation" in parts and picked is None:
        _draw_returns(moves, np.asarray(decision["allocation"]), ax)
    else:
        picked = picked or moves.most_moved()
        _draw_coordinates(moves, picked, ax)
        if "quantities" in parts:
            _mark_orders(decision, picked, "robust order", ROBUST_COLOUR, ax)
            if plain is not None:
                _mark_orders(plain, picked, "non-robust order", PLAIN_COLOUR, ax)


def _draw_bars(distribution: Distribution, ax: Any) -> None:
    n_points = len(distribution.ambiguity_set.samples)
    before = distribution.ambiguity_set.point_weights
    after = np.bincount(distribution.plan.destinations, distribution.plan.mass, n_points)
    order = np.argsort(distribution.sample_losses, kind="stable")
    places = np.arange(n_points)
    if n_points <= _MOST_BARS:
        ax.bar(places - _BAR_WIDTH / 2, before[order], _BAR_WIDTH, color=SAMPLE_COLOUR, label="samples")
        ax.bar(places + _BAR_WIDTH / 2, after[order], _BAR_WIDTH, color=WORST_CASE_COLOUR, label="worst case")
    else:
        ax.plot(before[order], color=SAMPLE_COLOUR, label="samples", linewidth=0.7)
        ax.plot(after[order], color=WORST_CASE_COLOUR, label="worst case", linewidth=0.7)
    ticks = places[:: n_points // _MOST_TICKS + 1]
    ax.set_xticks(ticks, [readable(loss, 3) for loss in distribution.sample_losses[order[ticks]]])
    ax.set(xlabel="each point's loss, in rising order", ylabel="probability")


def _draw_coordinates(moves: Moves, picked: list[int], ax: Axes) -> None:
    """With one coordinate, the loss is upward."""
    starts = moves.starts[:, picked]
    ends = moves.ends[:, picked]
    labels = [moves.names[j] for j in picked]
    if len(picked) == 1:
        starts = np.column_stack([starts, moves.distribution.sample_losses[moves.own_points]])
        ends = np.column_stack([ends, moves.distribution.losses[moves.atoms]])
        labels.append("loss")
    moves.draw(starts, ends, ax)
    ax.set(xlabel=literal(labels[0]), ylabel=literal(labels[1]))


def _mark_orders(decision: Decision, picked: list[int], label: str, colour: str, ax: Axes) -> None:
    orders = decision["quantities"][picked]
    if len(picked) == 1:
        ax.axvline(orders[0], color=colour, label=label)
    else:
        ax.plot(*orders, "P", color=colour, markersize=11, label=label)


def _draw_regression(moves: Moves, decision: Decision, plain: Decision | None, ax: Axes) -> None:
    """y against the one feature, or else against the fit, which is then the diagonal."""
    if len(moves.names) > 2:
        starts, ends = (np.c_[_fitted(decision, each[:, :-1]), each[:, -1]] for each in (moves.starts, moves.ends))
        moves.draw(starts, ends, ax)
        span = [starts[:, 0].min(), starts[:, 0].max()]
        ax.plot(span, span, color=ROBUST_COLOUR, label="robust fit")
        ax.set(xlabel=literal(f"fitted {moves.names[-1]}"), ylabel=literal(moves.names[-1]))
        return
    _draw_coordinates(moves, [0, 1], ax)
    x = np.array([[moves.starts[:, 0].min()], [moves.starts[:, 0].max()]])
    ax.plot(x, _fitted(decision, x), color=ROBUST_COLOUR, label="robust fit")
    if plain is not None:
        ax.plot(x, _fitted(plain, x), "--", color=PLAIN_COLOUR, label="non-robust fit")


def _fitted(decision: Decision, x: Array) -> Array:
    return x @ np.asarray(decision["coef"]) + decision["intercept"]


def _draw_returns(moves: Moves, allocation: Array, ax: Axes) -> None:
    """Each return at the probability of doing no better, so that the two curves are the two distributions."""
    distribution = moves.distribution
    ambiguity_set = distribution.ambiguity_set
    before = _with_probabilities(ambiguity_set.samples @ allocation, ambiguity_set.point_weights)
    after = _with_probabilities(distribution.points @ allocation, distribution.probabilities)
    moves.draw(before[moves.own_points], after[moves.atoms], ax)
    ax.axvline(0, color="black", linewidth=0.6)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="the portfolio's return", ylabel="probability of this return or less")


def _with_probabilities(returns: Array, probabilities: Array) -> Array:
    order = np.argsort(returns, kind="stable")
    cumulative = np.empty(len(returns))
    cumulative[order] = probabilities[order].cumsum()
    return np.column_stack([returns, cumulative])


def _named(columns: Sequence[str], names: list[str]) -> list[int]:
    for name in columns:
        if name not in names:
            raise InputError(f"There is no column {name!r} to draw.{nearest(name, names)}")
    return [names.index(name) for name in columns][:2]
