"""The samples, with what the worst case does to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from dromodels.inputs import InputError, nearest
from dromodels.plots.canvas import axes_for, literal
from dromodels.results.distribution import Distribution

_MOST_ATOMS = 2000
_SAMPLE, _WORST = "#5b6770", "#d1495b"


def worst_case(solution: Any, ax: Any = None, columns: Sequence[str] | None = None) -> Any:
    """Each sample, a line to where it moves, and its probability as the marker's area.

    `columns` names two coordinates. By default they are those that move most, with a regression's y upward.
    With one coordinate, the loss is upward. Points without coordinates are drawn as bars.
    """
    distribution = getattr(solution, "distribution", solution)
    if not isinstance(distribution, Distribution):
        raise InputError("There is no worst case to draw. With several blocks in a model, pass one of the blocks.")
    ax = axes_for(ax)
    (_scatter if distribution.ambiguity_set.samples.shape[1] else _bars)(distribution, ax, columns)
    ax.legend()
    return ax


def _bars(distribution: Distribution, ax: Any, columns: Any) -> None:
    ambiguity_set, plan = distribution.ambiguity_set, distribution.plan
    count = len(ambiguity_set.samples)
    before = ambiguity_set.weights
    if len(before) != count and ambiguity_set.arcs is not None:
        free = ambiguity_set.arcs.where(ambiguity_set.arcs.costs == 0)
        before = np.bincount(
            free.destinations[np.searchsorted(free.origins, ambiguity_set.rows)], before[ambiguity_set.rows], count
        )
    after = np.bincount(plan.destinations, plan.mass, count)
    for offset, heights, colour, label in [
        (-0.2, before, _SAMPLE, "samples"),
        (0.2, after, _WORST, "worst case"),
    ]:
        if count <= 100:
            ax.bar(np.arange(count) + offset, heights, 0.4, color=colour, label=label)
        else:
            ax.plot(heights, color=colour, label=label, linewidth=0.7)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="point", ylabel="probability")


def _scatter(distribution: Distribution, ax: Any, columns: Sequence[str] | None) -> None:
    ambiguity_set, plan = distribution.ambiguity_set, distribution.plan
    names = list(distribution.columns or (f"z{j}" for j in range(ambiguity_set.samples.shape[1])))
    # A vanishing mass lies so far away that it would shrink everything else to a dot.
    atoms = np.flatnonzero(plan.mass >= 1e-6 * ambiguity_set.weights[plan.origins])
    atoms = atoms[:: len(atoms) // _MOST_ATOMS + 1]
    shown = plan.take(atoms)
    starts, ends = ambiguity_set.samples[shown.origins], shown.points(ambiguity_set.samples)
    for name in columns or ():
        if name not in names:
            raise InputError(f"There is no column {name!r} to draw.{nearest(name, names)}")
    if columns is None:
        movement = shown.mass @ np.abs(ends - starts) / np.maximum(np.ptp(starts, axis=0), 1e-300)
        movement[len(names) - ambiguity_set.n_responses :] = np.inf
        picked = sorted(np.argsort(-movement, kind="stable")[:2].tolist())
    else:
        picked = [names.index(name) for name in columns][:2]
    starts, ends, labels = starts[:, picked], ends[:, picked], [names[j] for j in picked]
    if len(picked) == 1:
        starts, ends = (
            np.c_[starts, distribution.sample_losses[shown.origins]],
            np.c_[ends, distribution.losses[atoms]],
        )
        labels.append("loss")
    area = min(70, 4000 / len(atoms) + 6) * len(ambiguity_set.rows)
    ax.add_collection(LineCollection(list(np.stack([starts, ends], axis=1)), colors=_WORST, linewidths=0.8, alpha=0.6))
    ax.scatter(
        *starts.T,
        np.minimum(area * ambiguity_set.weights[shown.origins], 900),
        "none",
        edgecolors=_SAMPLE,
        label="samples",
    )
    label = "worst case" + ("" if plan.attained else " (and a trace far away)")
    ax.scatter(*ends.T, np.minimum(area * shown.mass, 900), _WORST, alpha=0.55, linewidths=0, label=label)
    ax.set(xlabel=literal(labels[0]), ylabel=literal(labels[1]))
