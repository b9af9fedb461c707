"""The worst case of a loss that no decision affects."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.inputs import Array, InputError, as_number, is_symbolic, store
from dromodels.labels import read_table
from dromodels.losses.binding import bind
from dromodels.losses.differentiable import DifferentiableLoss
from dromodels.losses.loss import Loss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.public import ScenarioLoss, aligned_loss, by_scenario, require_samples
from dromodels.problems.base import Labels, ReadyProblem
from dromodels.problems.fixed import WithoutDecision


@dataclass(frozen=True, eq=False, repr=False)
class FixedLoss(ReadyProblem, WithoutDecision):
    """sup of E_Q[loss] over the ball, for any of our losses whose entries are numbers."""

    standard_loss: Loss = field(init=False)
    ambiguity_set: AmbiguitySet = field(init=False)
    loss: Any
    samples: Any = None
    _: KW_ONLY
    ambiguity: Ball
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)

    _table_field = "samples"

    def __post_init__(self) -> None:
        require_samples(self.loss, self.samples)
        given = None
        if self.samples is not None:
            given = read_table("samples", self.samples, by_row=[self.weights, by_scenario(self.loss)])
            store(self, samples=given.values)
        loss, table = aligned_loss(self.loss, given)
        store(self, loss=loss)
        self._finish(table.values, table)

    @property
    def goal(self) -> str:
        return "Find the largest expected value of a fixed loss."

    def _ambiguity_set(self) -> AmbiguitySet:
        loss, ambiguity_set = bind(self.loss, self.samples, self.ambiguity, self.weights, self.support, self.dims)
        store(self, standard_loss=loss.evaluated(_as_they_are_if_numbers))
        return ambiguity_set

    def on_samples(self, samples: Any, ambiguity: Ball | None) -> Self:
        """A loss that goes by row would score the new rows with the labels or values of the old ones."""
        if isinstance(self.loss, DifferentiableLoss | ScenarioLoss):
            raise InputError(
                f"A {type(self.loss).__name__} goes by the rows of its own samples, so it cannot score held-out rows. "
                "Build a loss for those rows, and pass both to dm.worst_case, with radius 0 for the plain mean."
            )
        return super().on_samples(samples, ambiguity)

    def c_transform(self, price: float) -> Array:
        """sup over z of L(z) − price · c(zᵢ, z), for each sample of positive weight (Birrell and Shen, (5)).

        For a Wasserstein ball of order p, c is the distance to the power p.
        """
        price = _per_radius(as_number("price", price, 0), self.ambiguity_set)
        sampled_loss = self.standard_loss.on(self.ambiguity_set)
        if self.ambiguity_set.support is not None and isinstance(self.standard_loss, MaxAffineLoss):
            from dromodels.problems.explicit import c_transform_within_support

            return c_transform_within_support(self, price)
        transform = sampled_loss.c_transform()
        if self.ambiguity_set.support is not None:
            exact = sampled_loss.c_transform_within_support()
            if exact is None:
                raise InputError(f"This c-transform is not known exactly. {sampled_loss.why_inexact()}")
            transform = exact
        with np.errstate(all="ignore"):
            return transform.at(price).values.copy()


def _as_they_are_if_numbers(entries: Array) -> Array:
    if entries.dtype == object and any(map(is_symbolic, entries.flat)):
        raise InputError(
            "This loss holds Pyomo expressions, so it is not fixed. Put it in a dm.WorstCaseExpectation "
            "block, or take the expressions' values first."
        )
    return entries.astype(float, copy=False)


def _per_radius(price: float, ambiguity_set: AmbiguitySet) -> float:
    """The price of `Transport`'s cost, which for a Wasserstein ball is the user's divided by radiusᵖ⁻¹."""
    order = ambiguity_set.wasserstein_order
    return price * ambiguity_set.budget ** (order - 1) if order and order < np.inf else price
