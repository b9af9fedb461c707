"""Each sample, a line to where the worst case moves it, and its probability as the marker's area."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection

from dromodels.inputs import Array
from dromodels.plots.canvas import SAMPLE_COLOUR, WORST_CASE_COLOUR
from dromodels.results.distribution import Distribution
from dromodels.sparsity import dense

_MOST_ATOMS = 2000
# Markers' areas, in square points. The average one shrinks as the atoms share the ink, from the usual to the smallest.
_LARGEST_MARKER = 900
_USUAL_MARKER = 70
_SMALLEST_MARKER = 6
_INK = 4000
_LEGEND_MARKER = 40
# An atom with a smaller share of its sample's mass lies so far away that it would shrink everything else to a dot.
_LEAST_SHARE = 1e-6
# In place of a constant coordinate's range of 0, so that any move of it stands out.
_LEAST_RANGE = 1e-300


@dataclass(frozen=True, eq=False)
class Moves:
    """The `atoms` that are drawn. Each starts on one of the `own_points`, which are rows of the samples."""

    distribution: Distribution
    atoms: Array
    own_points: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, distribution: Distribution) -> "Moves":
        ambiguity_set = distribution.ambiguity_set
        plan = distribution.plan
        atoms = np.flatnonzero(plan.mass >= _LEAST_SHARE * ambiguity_set.weights[plan.origins])
        atoms = atoms[:: len(atoms) // _MOST_ATOMS + 1]
        own_points = ambiguity_set.own_points[plan.origins[atoms]]
        ends = plan.take(atoms).points(ambiguity_set.samples)
        return cls(distribution, atoms, own_points, dense(ambiguity_set.samples[own_points]), ends)

    @property
    def names(self) -> list[str]:
        return list(self.distribution.columns or (f"z{j}" for j in range(self.starts.shape[1])))

    def most_moved(self) -> list[int]:
        """The two coordinates that move furthest for their range. A response always counts."""
        ranges = np.maximum(np.ptp(self.starts, axis=0), _LEAST_RANGE)
        movement = self.distribution.probabilities[self.atoms] @ np.abs(self.ends - self.starts) / ranges
        movement[len(movement) - self.distribution.ambiguity_set.n_responses :] = np.inf
        return sorted(np.argsort(-movement, kind="stable")[:2].tolist())

    def draw(self, starts: Array, ends: Array, ax: Axes, colours: Any = None) -> None:
        """`starts` and `ends` are places in the picture. `colours`, one for each atom, replace the usual two."""
        ambiguity_set = self.distribution.ambiguity_set
        plan = self.distribution.plan
        area_of_all_mass = min(_USUAL_MARKER, _SMALLEST_MARKER + _INK / len(self.atoms)) * len(ambiguity_set.rows)
        before = np.minimum(area_of_all_mass * ambiguity_set.weights[plan.origins[self.atoms]], _LARGEST_MARKER)
        after = np.minimum(area_of_all_mass * plan.mass[self.atoms], _LARGEST_MARKER)
        ring, fill = (SAMPLE_COLOUR, WORST_CASE_COLOUR) if colours is None else (colours, colours)
        ax.add_collection(LineCollection(list(np.stack([starts, ends], axis=1)), colors=fill, lw=0.8, alpha=0.6))
        label = "worst case" if plan.attained else "worst case (and a trace far away)"
        ax.scatter(starts[:, 0], starts[:, 1], before, "none", edgecolors=ring, linewidths=0.8, label="samples")
        ax.scatter(ends[:, 0], ends[:, 1], after, fill, alpha=0.55, linewidths=0, label=label)


def add_legend(ax: Axes, *, has_classes: bool) -> None:
    """The markers of the samples and the worst case would have the size, and the class, of the first atom."""
    for handle in ax.legend(fontsize="small").legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([_LEGEND_MARKER])
            if has_classes:
                handle.set_edgecolor(SAMPLE_COLOUR)
                handle.set_facecolor(SAMPLE_COLOUR if len(handle.get_facecolor()) else "none")
