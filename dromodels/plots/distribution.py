"""The samples, with what the worst case does to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from dromodels.inputs import Array, InputError, nearest
from dromodels.plots.canvas import SAMPLE_COLOUR, WORST_CASE_COLOUR, axes_for, literal
from dromodels.results.distribution import Distribution

_MOST_ATOMS = 2000
_MOST_BARS = 100
_BAR_WIDTH = 0.4
# Markers' areas, in square points. The average one shrinks as the atoms share the ink, from the usual to the smallest.
_LARGEST_MARKER = 900
_USUAL_MARKER = 70
_SMALLEST_MARKER = 6
_INK = 4000
# An atom with a smaller share of its sample's mass lies so far away that it would shrink everything else to a dot.
_LEAST_SHARE = 1e-6
# In place of a constant coordinate's range of 0, so that any move of it stands out.
_LEAST_RANGE = 1e-300


def worst_case(solution: Any, ax: Axes | None = None, columns: Sequence[str] | None = None) -> Axes:
    """Each sample, a line to where it moves, and its probability as the marker's area.

    `columns` names two coordinates. By default they are those that move most, with a regression's y upward.
    With one coordinate, the loss is upward. Points without coordinates are drawn as bars.
    """
    distribution = getattr(solution, "distribution", solution)
    if not isinstance(distribution, Distribution):
        raise InputError(
            "There is no worst case to draw. Pass a solution that has a value or, if its model has several blocks, "
            "one of the blocks."
        )
    ax = axes_for(ax)
    if distribution.ambiguity_set.samples.shape[1]:
        _scatter(distribution, ax, columns)
    else:
        _bars(distribution, ax)
    ax.legend()
    return ax


def _bars(distribution: Distribution, ax: Any) -> None:
    n_points = len(distribution.ambiguity_set.samples)
    before = distribution.ambiguity_set.point_weights
    after = np.bincount(distribution.plan.destinations, distribution.plan.mass, n_points)
    if n_points <= _MOST_BARS:
        places = np.arange(n_points)
        ax.bar(places - _BAR_WIDTH / 2, before, _BAR_WIDTH, color=SAMPLE_COLOUR, label="samples")
        ax.bar(places + _BAR_WIDTH / 2, after, _BAR_WIDTH, color=WORST_CASE_COLOUR, label="worst case")
    else:
        ax.plot(before, color=SAMPLE_COLOUR, label="samples", linewidth=0.7)
        ax.plot(after, color=WORST_CASE_COLOUR, label="worst case", linewidth=0.7)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="point", ylabel="probability")


def _scatter(distribution: Distribution, ax: Axes, columns: Sequence[str] | None) -> None:
    ambiguity_set = distribution.ambiguity_set
    names = list(distribution.columns or (f"z{j}" for j in range(ambiguity_set.samples.shape[1])))
    atoms = _atoms_to_show(distribution)
    plan = distribution.plan.take(atoms)
    own_points = ambiguity_set.own_points[plan.origins]
    starts = ambiguity_set.samples[own_points]
    ends = plan.points(ambiguity_set.samples)
    if columns is None:
        picked = _most_moved(starts, ends, plan.mass, ambiguity_set.n_responses)
    else:
        picked = _named(columns, names)
    starts = starts[:, picked]
    ends = ends[:, picked]
    labels = [names[j] for j in picked]
    if len(picked) == 1:
        starts = np.column_stack([starts, distribution.sample_losses[own_points]])
        ends = np.column_stack([ends, distribution.losses[atoms]])
        labels.append("loss")

    average_area = min(_USUAL_MARKER, _SMALLEST_MARKER + _INK / len(atoms))
    area_of_all_mass = average_area * len(ambiguity_set.rows)
    areas_before = np.minimum(area_of_all_mass * ambiguity_set.weights[plan.origins], _LARGEST_MARKER)
    areas_after = np.minimum(area_of_all_mass * plan.mass, _LARGEST_MARKER)
    label = "worst case" if distribution.plan.attained else "worst case (and a trace far away)"
    moves = list(np.stack([starts, ends], axis=1))
    ax.add_collection(LineCollection(moves, colors=WORST_CASE_COLOUR, linewidths=0.8, alpha=0.6))
    ax.scatter(starts[:, 0], starts[:, 1], areas_before, "none", edgecolors=SAMPLE_COLOUR, label="samples")
    ax.scatter(ends[:, 0], ends[:, 1], areas_after, WORST_CASE_COLOUR, alpha=0.55, linewidths=0, label=label)
    ax.set(xlabel=literal(labels[0]), ylabel=literal(labels[1]))


def _atoms_to_show(distribution: Distribution) -> Array:
    plan = distribution.plan
    atoms = np.flatnonzero(plan.mass >= _LEAST_SHARE * distribution.ambiguity_set.weights[plan.origins])
    return atoms[:: len(atoms) // _MOST_ATOMS + 1]


def _most_moved(starts: Array, ends: Array, mass: Array, n_responses: int) -> list[int]:
    """The two coordinates that move furthest for their range. A response always counts."""
    ranges = np.maximum(np.ptp(starts, axis=0), _LEAST_RANGE)
    movement = mass @ np.abs(ends - starts) / ranges
    movement[len(movement) - n_responses :] = np.inf
    return sorted(np.argsort(-movement, kind="stable")[:2].tolist())


def _named(columns: Sequence[str], names: list[str]) -> list[int]:
    for name in columns:
        if name not in names:
            raise InputError(f"There is no column {name!r} to draw.{nearest(name, names)}")
    return [names.index(name) for name in columns][:2]
