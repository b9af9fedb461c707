"""A sum of maxima of affine pieces. An atom's cut takes one piece of each term, which the plan's slots name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box, Polyhedron
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array, InputError
from dromodels.losses.box_transform import AlongPaths, WithinBox
from dromodels.losses.c_transform import CTransform
from dromodels.losses.epigraph import Epigraph
from dromodels.losses.limits import MOST_CELLS
from dromodels.losses.loss import Approximation, SupportPrices
from dromodels.losses.pieces import Pieces
from dromodels.losses.piecewise import PiecewiseLoss, SampledPieces
from dromodels.losses.side_transform import AlongSides, AlongSidesInBox, has_sides, has_sides_in_box
from dromodels.losses.slope_transform import AlongSlopes

MOST_PIECES = 4096
# Beyond this many, finding the pieces that matter is quicker than stating them all.
FEW_PIECES = 32
# Up to this many, a recourse's proof under any cost can try them all.
MOST_LISTED = 2**14

NOT_SEPARABLE = (
    "The worst case is only bracketed: the cost of a move does not split by coordinate, and no other proof is in "
    "reach for this loss. It splits under a Wasserstein ball whose order equals its norm, such as order=1, norm=1, "
    "with a Box or no support."
)
_REMEDY = (
    "dm.solve and dm.verify, with solver='auto', need no such program. The sum splits if the maxima share no "
    "coordinate, the support is a box or absent, and the ball is a Wasserstein ball with order equal to norm, or a "
    "DivergenceBall."
)


@dataclass(frozen=True, eq=False)
class MaxAffineLoss(PiecewiseLoss):
    """Each term has a c-transform of its own, so several terms must come from `arrange`."""

    def on(self, ambiguity_set: AmbiguitySet) -> "SampledMaxAffine":
        return SampledMaxAffine(self, ambiguity_set)

    def epigraph(self) -> Epigraph:
        return Epigraph(self.terms)


@dataclass(frozen=True, eq=False)
class SampledMaxAffine(SampledPieces):
    def combine(self, piece_values: Array) -> Array:
        return piece_values.max(axis=0)

    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        return AlongSlopes(self, transport)

    def c_transform_within_support(self) -> CTransform | None:
        match self.ambiguity_set.transport_stage:
            case NormTransport(transport=transport, support=Box() as box):
                cells_per_sample = sum(len(term.offered) * len(term.columns) for term in self.loss.terms)
                if len(self.ambiguity_set.rows) * cells_per_sample <= MOST_CELLS:
                    return (WithinBox if transport.splits_by_coordinate else AlongPaths)(self, transport, box)
        return None

    def c_transform_with(self, support_prices: SupportPrices, approximation: Approximation | None) -> CTransform:
        stage = self.ambiguity_set.transport_stage
        if isinstance(stage, NormTransport) and stage.support is not None:
            return AlongSlopes(self, stage.transport, support_prices)
        return self.c_transform()

    def cut_values(self, plan: TransportPlan) -> Array:
        values = np.zeros(len(plan.mass))
        for term, atoms, piece_values in self.blocks_of(plan):
            # One flat index is several times as quick as `take_along_axis`.
            n_atoms = piece_values.shape[1]
            values[atoms] += piece_values.take(plan.slots[term, atoms] * n_atoms + np.arange(n_atoms))
        return values

    def cut_derivatives(self, plan: TransportPlan, score_derivatives: Array) -> Array:
        derivatives = np.zeros((len(plan.mass), score_derivatives.shape[1]))
        first_score = 0
        for term, slots in zip(self.loss.terms, plan.slots, strict=True):
            piece_derivatives = term.derivatives(score_derivatives[first_score:])
            derivatives += piece_derivatives.take(term.piece_in(slots, plan.destinations), axis=0)
            first_score += len(term.directions)
        return derivatives

    def with_tangent_cuts(self, plan: TransportPlan) -> TransportPlan:
        slots = np.empty((self.loss.n_terms, len(plan.mass)), np.intp)
        for term, atoms, piece_values in self.blocks_of(plan):
            slots[term, atoms] = piece_values.argmax(axis=0)
        return replace(plan, slots=slots)

    def with_other_cuts(self, plan: TransportPlan) -> TransportPlan:
        """One copy for each piece of the first term."""
        n_slots = len(self.loss.terms[0].offered)
        copies = plan.repeated(n_slots)
        copies.slots[0] = np.repeat(np.arange(n_slots), len(plan.mass))
        return copies


@dataclass(frozen=True, eq=False)
class CoupledMaxima(PiecewiseLoss):
    """Maxima that a move raises together, and that are too many to multiply out. They are solved as a recourse."""

    has_epigraph = False

    def on(self, ambiguity_set: AmbiguitySet) -> "SampledCoupledMaxima":
        return SampledCoupledMaxima(self, ambiguity_set)

    def is_worth_a_program(self, ambiguity_set: AmbiguitySet) -> bool:
        return False

    def no_program(self) -> InputError:
        return _too_many_pieces(self.terms, _REMEDY)


@dataclass(frozen=True, eq=False)
class SampledCoupledMaxima(SampledMaxAffine):
    @cached_property
    def has_sides(self) -> bool:
        """Whether it has a c-transform without being stated as a recourse."""
        return has_sides(self.loss.terms, self.ambiguity_set)

    @property
    def is_beyond_recourse(self) -> bool:
        """Whether choosing sides heeds the support, and a recourse has too many pieces to bound it any better."""
        heeds_support = self.ambiguity_set.support is None or has_sides_in_box(self.ambiguity_set)
        return self.has_sides and heeds_support and n_combinations(self.loss.terms) > MOST_LISTED

    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        if not self.has_sides:
            raise self.loss.no_program()
        return AlongSides.of(self)

    def c_transform_within_support(self) -> CTransform | None:
        return AlongSidesInBox.of(self) if self.has_sides and has_sides_in_box(self.ambiguity_set) else None

    def why_inexact(self) -> str | None:
        return None if _splits_by_coordinate(self.ambiguity_set) else NOT_SEPARABLE


def arrange(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet) -> MaxAffineLoss | CoupledMaxima:
    """A sum of maxima as terms whose worst cases are separate, given the budget's multiplier.

    Terms stay apart where that is exact. The others are multiplied out, unless that gives too many pieces.
    """
    groups = _moved_together(terms, ambiguity_set)
    if max(map(n_combinations, groups)) > MOST_PIECES and len(terms) > 1:
        return CoupledMaxima(tuple(terms))
    return MaxAffineLoss(tuple(group[0] if len(group) == 1 else multiplied_out(group) for group in groups))


def n_multiplied(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet, *, is_tail: bool = False) -> int:
    """The most pieces that multiplying out gives any maximum. The tail of a sum never splits, if the samples move."""
    if ambiguity_set.transport is None:
        return 0
    groups = [terms] if is_tail else _moved_together(terms, ambiguity_set)
    return max((n_combinations(group) for group in groups if len(group) > 1), default=0)


def n_combinations(terms: Sequence[Pieces]) -> int:
    return math.prod(len(term.factors) for term in terms)


def _splits_by_coordinate(ambiguity_set: AmbiguitySet) -> bool:
    transport = ambiguity_set.transport
    return transport is None or (transport.splits_by_coordinate and not isinstance(ambiguity_set.support, Polyhedron))


def _moved_together(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet) -> Sequence[Sequence[Pieces]]:
    if len(terms) == 1 or ambiguity_set.transport is None:
        return [[term] for term in terms]
    if not _splits_by_coordinate(ambiguity_set):
        return [terms]
    parts = [part for term in terms for part in _by_coordinate(term.trimmed())]
    return _sharing_columns(parts, set(np.flatnonzero(ambiguity_set.units).tolist()))


def _by_coordinate(term: Pieces) -> list[Pieces]:
    """An affine term is a sum over coordinates, so it need not tie them together."""
    if len(term.factors) > 1 or len(term.columns) < 2:
        return [term]
    slopes = term.slopes_on(term.columns)
    intercepts = [term.intercepts()] + [np.zeros(1)] * (len(term.columns) - 1)
    return [Pieces.affine(slopes[:, [j]], intercept, term.columns[[j]]) for j, intercept in enumerate(intercepts)]


def _sharing_columns(terms: Sequence[Pieces], movable: set[int]) -> list[list[Pieces]]:
    """The smallest groups of terms such that no two groups share a column that can move."""
    groups: list[tuple[set[int], list[Pieces]]] = []
    for term in terms:
        columns = movable & set(term.columns.tolist())
        members = [term]
        for overlapping in [group for group in groups if group[0] & columns]:
            groups.remove(overlapping)
            columns = columns | overlapping[0]
            members = overlapping[1] + members
        groups.append((columns, members))
    return [members for _, members in groups]


def multiplied_out(terms: Sequence[Pieces], remedy: str = _REMEDY) -> Pieces:
    """A sum of maxima as one maximum."""
    if n_combinations(terms) > MOST_PIECES:
        raise _too_many_pieces(terms, remedy)
    columns = np.unique(np.concatenate([term.columns for term in terms]))
    slopes = terms[0].slopes_on(columns)
    intercepts = terms[0].intercepts()
    for term in terms[1:]:
        intercepts = (intercepts[:, None] + term.intercepts()).reshape(-1)
        slopes = (slopes[:, None] + term.slopes_on(columns)).reshape(len(intercepts), len(columns))
    return Pieces.affine(slopes, intercepts, columns)


def _too_many_pieces(terms: Sequence[Pieces], remedy: str) -> InputError:
    return InputError(
        f"An explicit program must multiply out this sum of {len(terms)} maxima, which gives about "
        f"2^{math.log2(n_combinations(terms)):.0f} pieces; the limit is {MOST_PIECES}. {remedy}"
    )
