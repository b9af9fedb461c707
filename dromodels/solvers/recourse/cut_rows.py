"""Turns pieces at outcomes into rows of a master.

A row has a coefficient for each of the user's columns in the loss; then those of λ, ρ and τ; and then a constant.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.recourse.cut_store import CONSTANT, N_OWN, PRICE, Rows
from dromodels.solvers.recourse.failures import known_failures
from dromodels.solvers.recourse.loss import RecourseLoss, SampledRecourse
from dromodels.solvers.recourse.program import Vertices

# A failure is cut off long before the certificate would reject it.
STRICTNESS = 100.0
# An entry below this share of its terms is 0 but for a solver's tolerance.
_ENTRY_ROUNDING = 1e-9


def recourse_at(term: RiskTerm, x: Array) -> SampledRecourse:
    """The block's loss at x. Where the ball reaches infinitely far, a slope that is only noise would be a failure."""
    entries = term.entries
    values = entries.at(x)
    sizes = np.bincount(entries.owners, np.abs(entries.coefficients * x[entries.columns]), 1)[entries.combination_of]
    loss = term.loss_with(np.where(np.abs(values) > _ENTRY_ROUNDING * sizes, values, 0.0))
    assert isinstance(loss, RecourseLoss)
    return loss.on(term.ambiguity_set)


class CutRows:
    def __init__(self, term: RiskTerm, n_user_columns: int) -> None:
        assert isinstance(term.numbered_loss, RecourseLoss)
        self.term = term
        self.loss = term.numbered_loss
        self.n_user_columns = n_user_columns
        self.columns = np.unique(term.entries.columns)
        by_entry = term.entries.matrix(n_user_columns)[:, self.columns][term.entries.combination_of]
        # For each term, and then for the conditions: the entries that hold variables, with their coefficients.
        self._varying = []
        for rhs in (*(part.rhs for part in self.loss.terms), self.loss.conditions.rhs):
            rows, columns = np.nonzero(term.entries.combination_of[rhs])
            self._varying.append((rows, columns, by_entry[rhs[rows, columns]].T.tocsr()))

    def loss_at(self, point: Array) -> SampledRecourse:
        """`point` is in the order of a row."""
        x = np.zeros(self.n_user_columns)
        x[self.columns] = point[:-N_OWN]
        return recourse_at(self.term, x)

    def pieces(
        self, number: int | None, vertices: Vertices, outcomes: Array, totals: sparse.csr_array | None = None
    ) -> Array:
        """Each vertex's piece at its outcome, or these `totals` of them. They are a term's, or else the conditions'."""
        rhs = (self.loss.conditions if number is None else self.loss.terms[number]).rhs
        rows, columns, by_entry = self._varying[-1 if number is None else number]
        varying = vertices.duals[:, rows] * outcomes[:, columns]
        constants = np.einsum("kr,kr->k", vertices.duals, outcomes @ self.term.entries.constants[rhs].T)
        constants += vertices.intercepts * outcomes[:, -1]
        if totals is not None:
            varying = totals @ varying
            constants = totals @ constants
        coefficients = np.zeros((len(constants), len(self.columns) + N_OWN))
        coefficients[:, :-N_OWN] = (by_entry @ varying.T).T
        coefficients[:, CONSTANT] = constants
        return coefficients

    def price_limits(self, sampled: SampledRecourse) -> Iterator[Rows]:
        """No endless move may pay."""
        for number, stage in enumerate(sampled.stages):
            vertices, rays = stage.endless_moves
            if vertices.size and stage.mover.transport is not None:
                rate = stage.mover.transport.penalty.linear_rate or 0.0
                yield self._limits(number, vertices, np.pad(rays.directions, ((0, 0), (0, 1))), rate)

    def failure_limits(self, sampled: SampledRecourse) -> Iterator[Rows]:
        """The known rays that are positive somewhere in reach must not be."""
        for failures in known_failures(sampled, STRICTNESS):
            self.loss.findings.unserved.append(failures.in_full(self.loss, self.term.ambiguity_set))
            yield self._limits(failures.term, failures.rays, failures.outcomes, 0.0)

    def _limits(self, number: int | None, vertices: Vertices, outcomes: Array, rate: float) -> Rows:
        if (history := self.loss.findings.history) is not None:
            history.limits.append((number, vertices, outcomes, rate))
        coefficients = self.pieces(number, vertices, outcomes)
        coefficients[:, PRICE] = -rate
        return Rows.of_limits(coefficients)
