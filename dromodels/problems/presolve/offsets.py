"""Subtracts large offsets, such as that of Unix times, from a problem's samples.

Solvers and gaps then see the variation in the data, and not the digits that all samples share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.certificate.bounds import WorstCaseBounds, checked_distribution
from dromodels.certificate.optimality import Certificate
from dromodels.inputs import Array
from dromodels.interfaces import Decision, SampledProblem
from dromodels.problems.presolve.variants import AnyProblem, with_ambiguity_set
from dromodels.sparsity import dense, less_offsets

# An offset of this many times a column's variation costs two digits, and four in Newton's equations.
_LARGE = 100
# Enough rows to find quartiles.
_N_ROWS = 24


@dataclass(frozen=True, eq=False)
class Shift:
    """`problem` is `original` without its offsets, and its objective is less by `constant`.

    `change` gives what to add to the parts of a decision to put the offsets back. `holds` says whether an optimal
    decision is then still optimal.
    """

    original: SampledProblem
    problem: Any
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
        sampled_loss = original.loss_of(decision).on(original.ambiguity_set)
        distribution = found.bounds.distribution
        if distribution is not None:
            plan = original.ambiguity_set.repaired(distribution.plan)
            distribution = checked_distribution(sampled_loss, plan, original.columns)
        return replace(
            found,
            candidate=replace(found.candidate, decision=decision),
            bounds=WorstCaseBounds(sampled_loss, found.bounds.upper + self.constant, distribution),
            lower=found.lower + self.constant,
            worst_case_gap=np.inf if distribution is None else found.worst_case_gap,
        )


def quartiles(ambiguity_set: AmbiguitySet) -> Array:
    rows = ambiguity_set.observed_rows
    ordered = np.sort(dense(ambiguity_set.samples[rows[:: len(rows) // _N_ROWS + 1]]), axis=0)
    return ordered[[len(ordered) // 4, len(ordered) // 2, 3 * len(ordered) // 4]]


def large_offsets(ambiguity_set: AmbiguitySet) -> Array:
    """The median of each column where that is large, and otherwise 0."""
    low, median, high = quartiles(ambiguity_set)
    # A dummy or a small count looks constant in a few rows too, but has no offset.
    variation = np.where(high > low, high - low, 1.0)
    return np.where(np.abs(median) > _LARGE * variation, median, 0.0)


def shifted(problem: AnyProblem, offsets: Array) -> AnyProblem:
    ambiguity_set = problem.ambiguity_set
    samples = less_offsets(ambiguity_set.samples, offsets)
    support = None if ambiguity_set.support is None else ambiguity_set.support.shifted(offsets, samples)
    return with_ambiguity_set(problem, samples=samples, support=support)
