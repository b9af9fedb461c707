"""Subtracts large offsets, such as that of Unix times, from a problem's samples.

Solvers and gaps then see the variation in the data, and not the digits that all samples share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dromodels.certificate.bounds import WorstCaseBounds, checked_distribution
from dromodels.certificate.optimality import Certificate
from dromodels.inputs import Array
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.problems.base import Decision, Problem
from dromodels.problems.fixed_loss import Fixed
from dromodels.problems.linear import LinearModel
from dromodels.problems.newsvendor import Newsvendor
from dromodels.problems.portfolio import Portfolio
from dromodels.problems.presolve.targets import FAR, targets_of
from dromodels.problems.presolve.variants import AnyProblem, with_ambiguity_set, with_fields

# An offset of this many times a column's variation costs two digits, and four in Newton's equations.
_LARGE = 100
# Enough rows to find quartiles.
_N_ROWS = 24
# An order this small, relative to the offset's distance from the demand, is at the bound that the offset made.
_AT_ZERO = 1e-3


@dataclass(frozen=True, eq=False)
class Shift:
    """`problem` is `original` without its offsets, and its objective is less by `constant`.

    `change` gives what to add to the parts of a decision to put the offsets back. `holds` says whether an optimal
    decision is then still optimal.
    """

    original: Problem
    problem: Problem
    change: Callable[[Decision], Decision]
    constant: float = 0.0
    holds: Callable[[Decision], bool] = lambda _: True

    def centred(self, decision: Decision) -> Decision:
        return decision | {name: decision[name] - part for name, part in self.change(decision).items()}

    def restored(self, decision: Decision) -> Decision:
        return decision | {name: decision[name] + part for name, part in self.change(decision).items()}

    def restated(self, found: Certificate | None) -> Certificate | None:
        """The certificate for the original problem, with the gaps that were found without the offsets."""
        if found is None or not self.holds(found.candidate.decision):
            return None
        original = self.original
        decision = original.feasible(self.restored(found.candidate.decision))
        sampled_loss = SampledLoss(original.loss_of(decision), original.ambiguity_set)
        distribution = found.bounds.distribution
        if distribution is not None:
            plan = distribution.plan.repaired(original.ambiguity_set)
            distribution = checked_distribution(sampled_loss, plan, original.columns)
        return replace(
            found,
            candidate=replace(found.candidate, decision=decision),
            bounds=WorstCaseBounds(sampled_loss, found.bounds.upper + self.constant, distribution),
            lower=found.lower + self.constant,
            worst_case_gap=np.inf if distribution is None else found.worst_case_gap,
        )


def centring(problem: Problem) -> Shift | None:
    """None if the samples have no large offset that a decision can absorb."""
    offsets = _large_offsets(problem)
    if not offsets.any():
        return None
    if isinstance(problem, LinearModel):
        return _into_intercept(problem, offsets) if problem.fit_intercept else None
    if isinstance(problem, Newsvendor):
        return _into_orders(problem, offsets)
    if isinstance(problem, Portfolio):
        return _into_threshold(problem, offsets)
    return _into_pieces(problem, offsets) if isinstance(problem, Fixed) else None


def _quartiles(problem: Problem) -> Array:
    rows = problem.ambiguity_set.rows
    ordered = np.sort(problem.ambiguity_set.samples[rows[:: len(rows) // _N_ROWS + 1]], axis=0)
    return ordered[[len(ordered) // 4, len(ordered) // 2, 3 * len(ordered) // 4]]


def _large_offsets(problem: Problem) -> Array:
    """The median of each column where that is large, and otherwise 0."""
    low, median, high = _quartiles(problem)
    # A dummy or a small count looks constant in a few rows too, but has no offset.
    variation = np.where(high > low, high - low, 1.0)
    return np.where(np.abs(median) > _LARGE * variation, median, 0.0)


def _shifted(problem: AnyProblem, offsets: Array) -> AnyProblem:
    ambiguity_set = problem.ambiguity_set
    support = None if ambiguity_set.support is None else ambiguity_set.support.shifted(offsets)
    return with_ambiguity_set(problem, samples=ambiguity_set.samples - offsets, support=support)


def _into_intercept(problem: LinearModel, offsets: Array) -> Shift:
    features, response = np.split(offsets, [len(problem.dims)])

    def change(decision: Decision) -> Decision:
        return {"intercept": response.sum() - decision["coef"] @ features}

    return Shift(problem, _shifted(problem, offsets), change)


def _into_orders(problem: Newsvendor, offsets: Array) -> Shift | None:
    """Orders cannot be negative, so only the part that lies well below a good order is subtracted."""
    targets = targets_of(problem)
    assert targets is not None
    margins = FAR * targets.spreads
    offsets = np.where(offsets > 0, np.maximum(targets.centres - margins, 0), 0.0)
    if not offsets.any():
        return None
    capacity = None if problem.capacity is None else problem.capacity - offsets.sum()

    def holds(decision: Decision) -> bool:
        return bool((decision["quantities"] > _AT_ZERO * margins)[offsets > 0].all())

    centred = with_fields(_shifted(problem, offsets), capacity=capacity)
    return Shift(problem, centred, lambda _: {"quantities": offsets}, holds=holds)


def _into_threshold(problem: Portfolio, offsets: Array) -> Shift | None:
    """A return that all assets share changes every allocation's loss alike. That of the best asset is subtracted."""
    offset = offsets[_quartiles(problem)[1].argmax()]
    # If all returns are equal, nothing would be left to measure a gap by.
    if not offset or (problem.returns == offset).all():
        return None
    gain = offset if problem.held is None else offset * problem.held.sum()
    change = {"threshold": -gain} if problem.risk_aversion else {}
    centred = _shifted(problem, np.full(len(offsets), offset))
    return Shift(problem, centred, lambda _: change, constant=-(1 + problem.risk_aversion) * gain)


def _into_pieces(problem: Fixed, offsets: Array) -> Shift:
    terms = tuple(term.shifted(offsets) for term in problem.terms)
    return Shift(problem, with_fields(_shifted(problem, offsets), terms=terms), lambda _: {})
