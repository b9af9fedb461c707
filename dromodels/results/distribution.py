"""The worst-case distribution, as users see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import FiniteTransport, NoTransport
from dromodels.inputs import Array


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """Finitely many atoms, each of which came from one sample.

    Points are formed on request, since they can take as much memory as the samples.
    """

    plan: TransportPlan
    ambiguity_set: AmbiguitySet
    atom_losses: Array
    sample_losses: Array
    columns: Sequence[str] | None = None

    @property
    def probabilities(self) -> Array:
        return _read_only(self.plan.mass)

    @property
    def origins(self) -> Array:
        """The row that each atom came from."""
        return _read_only(self.plan.origins)

    @property
    def points(self) -> Array:
        """One atom a row. Where the points have no coordinates, the number of each atom's point."""
        samples = self.ambiguity_set.samples
        return self.plan.points(samples) if samples.shape[1] else _read_only(self.plan.destinations)

    @property
    def losses(self) -> Array:
        return _read_only(self.atom_losses)

    @property
    def expected_loss(self) -> float:
        return float(self.plan.mass @ self.atom_losses)

    @property
    def attained(self) -> bool:
        """False if the supremum is only approached, by ever less mass sent ever farther."""
        return self.plan.attained

    @property
    def sample_probabilities(self) -> Array:
        """The probability of each sample after reweighting and before moving."""
        return self.plan.sample_masses(len(self.ambiguity_set.weights))

    @property
    def distances(self) -> Array:
        """How far each atom moved; between finitely many points, what its move costs."""
        return self.ambiguity_set.transport_stage.distances(self.plan).copy()

    @property
    def reweighting_cost(self) -> float:
        """The part of the radius spent on reweighting."""
        return max(self.ambiguity_set.reweighting_stage.cost(self.sample_probabilities), 0.0)

    @property
    def transport_cost(self) -> float:
        """The part of the radius spent on moving. For a Wasserstein ball it is a distance."""
        order = self.ambiguity_set.wasserstein_order
        if order == np.inf:
            return float(self.distances.max())
        cost = self.ambiguity_set.transport_stage.cost(self.plan)
        radius = self.ambiguity_set.budget
        return radius * (cost / radius) ** (1 / order) if order else cost

    def to_frame(self) -> Any:
        """One atom a row: its origin, that sample's weight, its probability, move, loss and point."""
        import pandas as pd

        facts = {
            "origin": self.origins,
            "weight": self.ambiguity_set.weights[self.origins],
            "probability": self.probabilities,
            "distance": self.distances,
            "loss": self.losses,
        }
        if isinstance(self.ambiguity_set.transport_stage, FiniteTransport):
            facts["destination"] = self.plan.destinations
        points = self.plan.points(self.ambiguity_set.samples)
        names = self.columns or [f"z{column}" for column in range(points.shape[1])]
        coordinates = pd.DataFrame(points, columns=[f"{name}_" if name in facts else name for name in names])
        return pd.concat([pd.DataFrame(facts), coordinates], axis=1)

    def __repr__(self) -> str:
        parts = [f"{len(self.plan.mass)} atoms", f"expected loss {self.expected_loss:.10g}"]
        if self.ambiguity_set.reweighting_stage.draws_on_budget:
            parts.append(f"{self.reweighting_cost:.4g} spent on reweighting")
        if not isinstance(self.ambiguity_set.transport_stage, NoTransport):
            parts.append(f"{self.transport_cost:.4g} spent on moving")
        if not self.attained:
            parts.append("supremum not attained")
        return ", ".join(parts)
