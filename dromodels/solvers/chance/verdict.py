"""Whether a decision meets a chance constraint, by our own arithmetic on all its samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.inputs import Array
from dromodels.results.distribution import Distribution
from dromodels.results.solution import TOLERANCE, Solution, Status
from dromodels.solvers.chance.event import Event
from dromodels.solvers.chance.failure import WorstFailure
from dromodels.solvers.chance.quantile import worst_quantile
from dromodels.solvers.chance.term import ChanceTerm

# An optimum puts samples right on the boundary of the event, so a piece counts as 0 up to this share of its size. The
# TOLERANCE that any constraint gets counts only where it decides whether the chance constraint holds.
_ROUNDING_SHARE = 1e-9
# A probability is shown to this many decimals, so that a sum of 9 weights of 0.1 is not below 0.9.
_DECIMALS = 12


@dataclass(frozen=True, eq=False)
class Verdict:
    """`judged` is the event at the arguments x, lowered by the tolerance."""

    term: ChanceTerm
    x: Array
    judged: Event
    failure: WorstFailure

    @classmethod
    def of(cls, term: ChanceTerm, x: Array) -> "Verdict":
        event = term.event_at(x)
        sizes, noise = term.error_sizes(x, event)

        def within(share: float) -> Verdict:
            judged = event.lowered(share * sizes + noise)
            return cls(term, x, judged, WorstFailure(judged))

        strict = within(_ROUNDING_SHARE)
        if strict.holds:
            return strict
        lenient = within(TOLERANCE)
        return lenient if lenient.holds else strict

    @property
    def holds(self) -> bool:
        return self.failure.excess_over(self.term.risk) <= 0

    @property
    def holds_at_points(self) -> Array:
        """Whether the event holds at each point as it is, whatever its weight."""
        return self.judged.values.max(axis=0) <= 0

    @property
    def probability(self) -> float:
        """Of the event, at worst. Rounding does not take it to the other side of the promised one."""
        failure = self.failure.probability
        failure = min(failure, self.term.risk) if self.holds else max(failure, self.term.risk + 10.0**-_DECIMALS)
        return max(round(1 - failure, _DECIMALS), 0.0)

    def distribution(self, columns: Sequence[str] | None) -> Distribution:
        """The atoms that fail are those with a positive loss. A loss within the tolerance is shown as 0."""
        ambiguity_set = self.term.ambiguity_set
        sampled_loss = self.term.loss_at(self.x).on(ambiguity_set)
        plan, fails = self.failure.plan()
        losses = sampled_loss.losses_at(plan)
        losses = np.where(fails, np.maximum(losses, TINY), np.minimum(losses, 0))
        return Distribution(plan, ambiguity_set, losses, sampled_loss.losses, columns)


def quantile_at(term: ChanceTerm, x: Array) -> float:
    """It is at most 0 where the chance constraint holds."""
    return worst_quantile(term.event_at(x), term.risk)


def quantile_solution(term: ChanceTerm, x: Array, quantile: float, columns: Sequence[str] | None) -> Solution:
    """A chance constraint's own solution: its quantile, with the distribution that has its worst probability."""
    distribution = Verdict.of(term, x).distribution(columns)
    return Solution(Status.OPTIMAL, quantile, quantile, quantile, 0.0, distribution=distribution, solver="numpy")
