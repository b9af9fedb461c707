"""A numeric loss on an adversary's samples: its values at the samples and at a plan's atoms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dromodels.ambiguity.adversary import Adversary
from dromodels.certify.plan import Plan
from dromodels.inputs import Array, InputError
from dromodels.losses.pieces import Loss

MOST_CELLS = 400_000_000


@dataclass(frozen=True, eq=False)
class Exposure:
    """The loss of one fixed decision, facing an adversary."""

    loss: Loss
    adversary: Adversary

    def __post_init__(self) -> None:
        cells = len(self.adversary.samples) * sum(len(term.offered) for term in self.loss)
        if cells > MOST_CELLS:
            raise InputError(
                f"Samples times pieces is {cells:,}, and the limit is {MOST_CELLS:,}. "
                "Use fewer samples, or merge equal ones and give them weights."
            )

    @cached_property
    def scores(self) -> list[Array]:
        return [term.scores(self.adversary.samples) for term in self.loss]

    @cached_property
    def levels(self) -> list[Array]:
        """For each term, the piece in each slot at each sample."""
        return [term.levels(scores, slice(None)) for term, scores in zip(self.loss, self.scores, strict=True)]

    @cached_property
    def losses(self) -> Array:
        """The loss at each sample."""
        return self.total(self.levels)

    def total(self, levels: list[Array]) -> Array:
        first, *others = (term.combine(level) for term, level in zip(self.loss, levels, strict=True))
        return sum(others, first)

    def scores_at(self, plan: Plan) -> list[Array]:
        """Each score at each atom. Scores are affine, so the points need not be formed."""
        moved = [scores.take(plan.sites, axis=1) for scores in self.scores]
        if plan.moves is not None:
            for term, scores in zip(self.loss, moved, strict=True):
                rates = term.directions @ term.coordinates(plan.moves.directions).T
                scores += rates.take(plan.moves.headings, axis=1) * plan.moves.steps
        return moved

    def levels_at(self, plan: Plan) -> list[Array]:
        scores = self.scores_at(plan)
        return [term.levels(moved, plan.sites) for term, moved in zip(self.loss, scores, strict=True)]

    def losses_at(self, plan: Plan) -> Array:
        """The loss at each atom."""
        return self.losses[plan.sites] if plan.moves is None else self.total(self.levels_at(plan))

    @cached_property
    def size(self) -> float:
        """The larger of the loss's mean size and 1e-6 of the mean size of the terms that it sums."""
        samples, weights = self.adversary.samples, self.adversary.weights
        if len(weights) != len(samples):
            weights = np.full(len(samples), 1 / len(samples))
        # The second is only a floor, so a few hundred samples measure it well enough.
        rows = np.flatnonzero(weights)
        rows = rows[:: max(len(rows) // 256, 1)]
        shares = weights[rows] / weights[rows].sum()
        typical = shares @ np.abs(samples[rows])
        terms = 0.0
        for term, levels in zip(self.loss, self.levels, strict=True):
            scores = np.abs(term.directions) @ typical[term.columns] + np.abs(term.offsets)
            on_top = term.piece_in(levels[:, rows].argmax(axis=0), rows)
            terms += (np.abs(term.factors) * scores[term.score_of]).max() + shares @ np.abs(term.constants[on_top])
        return max(float(weights @ np.abs(self.losses)), 1e-6 * terms)
