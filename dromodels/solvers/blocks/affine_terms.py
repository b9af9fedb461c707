"""The worst cases of many blocks at once, where each has one affine loss and all share a Wasserstein ball.

The worst case moves the tail, of mass m, up the slope a by the distance radius / m^(1/order). So it is the samples' own
CVaR plus that distance times ‖a‖_*. An expectation has m = 1.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.sampling import blocks
from dromodels.solvers.blocks.risk_term import RiskTerm


class AffineWorstCase(NamedTuple):
    """`threshold` is the best τ of a CVaR. `losses` are those at the samples."""

    value: float
    threshold: float
    slopes: Array
    losses: Array


class AffineTerms:
    """Takes those of the terms that are of this kind, if they are several. They go by their position.

    It leaves out any whose loss holds one of the masked columns `excluded`.
    """

    def __init__(self, terms: Sequence[RiskTerm], n_columns: int, excluded: Array | None = None) -> None:
        by_ball: dict[int, dict[int, RiskTerm]] = defaultdict(dict)
        for number, term in enumerate(terms):
            if _is_affine(term) and (excluded is None or not excluded[term.entries.columns].any()):
                by_ball[id(term.ambiguity_set)][number] = term
        self._families = [_Family(members, n_columns) for members in by_ball.values() if len(members) > 1]

    def worst_cases(self, x: Array) -> dict[int, AffineWorstCase]:
        return {number: found for family in self._families for number, found in family.worst_cases(x)}


def _is_affine(term: RiskTerm) -> bool:
    ambiguity_set = term.ambiguity_set
    has_closed_form = ambiguity_set.wasserstein_order is not None and ambiguity_set.support is None
    is_one_piece = isinstance(term.numbered_loss, MaxAffineLoss) and term.numbered_loss.n_pieces == 1
    return has_closed_form and is_one_piece and term.has_free_threshold


class _Family:
    """Each term's slopes and then its intercept are `constants`, plus the `combinations` with these numbers."""

    def __init__(self, terms: dict[int, RiskTerm], n_columns: int) -> None:
        self.numbers = list(terms)
        self.ambiguity_set = terms[self.numbers[0]].ambiguity_set
        self.tail_masses = np.array([1 / term.steepness for term in terms.values()])
        all_entries = [term.entries for term in terms.values()]
        firsts = np.cumsum([0, *(len(entries.lengths) for entries in all_entries)])
        owners = np.concatenate([first + entries.owners for first, entries in zip(firsts, all_entries, strict=False)])
        columns = np.concatenate([entries.columns for entries in all_entries])
        coefficients = np.concatenate([entries.coefficients for entries in all_entries])
        self.combinations = sparse.coo_array((coefficients, (owners, columns)), (firsts[-1], n_columns))
        used = [(term.entries, _entry_numbers(term)) for term in terms.values()]
        self.constants = np.array([entries.constants[numbers] for entries, numbers in used])
        self.combination_of = firsts[:-1, None] + [entries.combination_of[numbers] for entries, numbers in used]

    def worst_cases(self, x: Array) -> Iterator[tuple[int, AffineWorstCase]]:
        coefficients = self.constants + (self.combinations @ x[: self.combinations.shape[1]])[self.combination_of]
        for some in blocks(len(self.numbers), len(self.ambiguity_set.samples)):
            slopes = coefficients[some, :-1]
            losses = slopes @ self.ambiguity_set.samples.T + coefficients[some, -1:]
            values, thresholds = self._closed_form(slopes, losses, self.tail_masses[some])
            found = map(AffineWorstCase, values.tolist(), thresholds.tolist(), slopes, losses)
            yield from zip(self.numbers[some], found, strict=True)

    def _closed_form(self, slopes: Array, losses: Array, tail_masses: Array) -> tuple[Array, Array]:
        ambiguity_set = self.ambiguity_set
        order = ambiguity_set.wasserstein_order
        assert order is not None and ambiguity_set.transport is not None
        rises = ambiguity_set.transport.norm.dual(slopes) * ambiguity_set.budget / tail_masses ** (1 / order)
        losses = losses[:, ambiguity_set.active]
        weights = ambiguity_set.weights[ambiguity_set.active]
        at_risk = _values_at_risk(losses, weights, tail_masses)
        cvars = at_risk + np.maximum(losses - at_risk[:, None], 0) @ weights / tail_masses
        # An expectation is summed directly, or a sample far below the others would round them away.
        unmoved = np.where(tail_masses == 1, losses @ weights, cvars)
        return unmoved + rises, at_risk + rises * (1 - 1 / order)


def _entry_numbers(term: RiskTerm) -> Array:
    """Of the slope on each coordinate, and then of the intercept."""
    piece = term.numbered_loss.epigraph().terms[0]
    numbers = np.zeros(term.ambiguity_set.samples.shape[1] + 1, np.intp)
    numbers[piece.columns] = piece.directions[0]
    numbers[-1] = piece.constants[0]
    return numbers


def _values_at_risk(losses: Array, weights: Array, tail_masses: Array) -> Array:
    """In each row, the highest loss that has the tail's mass at or above it."""
    falling = np.argsort(-losses, axis=1)
    n_above = (weights[falling].cumsum(axis=1)[:, :-1] < tail_masses[:, None]).sum(axis=1)
    rows = np.arange(len(losses))
    return losses[rows, falling[rows, n_above]]
