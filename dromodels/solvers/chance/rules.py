"""Which samples may fail, as a rule on one binary y for each. `binary_form.py` joins a rule with a loss's pieces."""

import math
from dataclasses import dataclass

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box
from dromodels.inputs import Array
from dromodels.losses.limits import MOST_CELLS
from dromodels.solvers.chance.event import (
    free_distance,
    highest_kept,
    only_counts,
    paid_distances,
    pays_by_distance,
    tolerated_share,
    with_rounding,
)
from dromodels.solvers.chance.pieces import AffinePieces
from dromodels.solvers.chance.region import Region

# Weights are whole multiples of a unit if they are that near to it. The least weight may hold this many units.
_WHOLE = 1e-9
_MOST_UNITS = 12
# If nothing else limits the margin, the samples that fail must leave this share of the risk unused.
_LEAST_SPARE_SHARE = 1e-4


@dataclass(frozen=True)
class Count:
    """Samples of at most the mass `tolerated` fail, once each has moved by up to `reach`.

    If `is_confined`, those moves stay within the support, which is a box.
    """

    tolerated: float
    reach: float = 0.0
    is_confined: bool = False


@dataclass(frozen=True)
class Margin(Count):
    """The distances to failure beyond `reach` have an integral of at least `required` over their lowest mass ε.

    That integral is the most that ε t − Σ w (t − distance)₊ can be (Chen, Kuhn and Wiesemann). If some margin t makes
    it large enough, then one up to `longest` does. That is infinite if only the ranges of the slopes can say.
    """

    required: float = 0.0
    longest: float = 0.0


@dataclass(frozen=True)
class AlongArcs(Count):
    """The worst-case mean of y, over moves between finitely many points, is at most `tolerated`."""


@dataclass(frozen=True)
class Rules:
    """Every decision that meets the chance constraint meets `necessary`, and any that meets `sufficient` meets it."""

    necessary: Count
    sufficient: Count | None = None

    @property
    def is_exact(self) -> bool:
        return self.necessary is self.sufficient


def rules_for(pieces: AffinePieces, region: Region) -> Rules:
    ambiguity_set = pieces.term.ambiguity_set
    risk = pieces.term.risk
    unmoved = Count(tolerated_share(ambiguity_set, risk))
    if ambiguity_set.arcs is not None:
        along_arcs = AlongArcs(risk)
        return Rules(along_arcs, along_arcs) if ambiguity_set.divergence is None else Rules(unmoved)
    if ambiguity_set.transport is None:
        return Rules(unmoved, unmoved)

    moved = Count(unmoved.tolerated, free_distance(ambiguity_set))
    if only_counts(ambiguity_set) or not movable(pieces).any():
        if _has_room(pieces, moved.tolerated, moved.reach, region):
            return Rules(moved, moved)
        confined = Count(moved.tolerated, moved.reach, is_confined=True)
        is_known = isinstance(ambiguity_set.support, Box) and ambiguity_set.samples.size <= MOST_CELLS
        return Rules(confined, confined) if is_known and pieces.is_fixed.all() else Rules(unmoved, moved)

    margin, is_necessary = _margin(pieces)
    if margin is not None and is_necessary and _has_room(pieces, risk, margin.reach + margin.longest, region):
        return Rules(margin, margin)
    if ambiguity_set.divergence is None:
        # The budget can move any mass ε this far, so no more than that may lie nearer to failure.
        moved = Count(risk, moved.reach + paid_distances(ambiguity_set, np.array([risk]))[0])
    return Rules(moved if _has_room(pieces, moved.tolerated, moved.reach, region) else unmoved, margin)


def movable(pieces: AffinePieces) -> Array:
    """Which pieces a move can change."""
    return (pieces.slopes[:, pieces.term.ambiguity_set.units > 0] != 0).any(axis=1)


def common_unit(weights: Array) -> float | None:
    """A mass of which all weights are whole multiples, if there is a plain one."""
    weights = weights[weights > 0]
    for n_units in range(1, _MOST_UNITS + 1):
        multiples = weights / weights.min() * n_units
        if np.abs(multiples - multiples.round()).max() <= _WHOLE * n_units and multiples.max() < 1 / math.sqrt(_WHOLE):
            return float(weights.min() / n_units)
    return None


def _margin(pieces: AffinePieces) -> tuple[Margin | None, bool]:
    """The rule, if distances are linear in the decision up to a common factor; and whether it shuts nothing out."""
    ambiguity_set = pieces.term.ambiguity_set
    risk = pieces.term.risk
    moving = np.flatnonzero(movable(pieces))
    is_fixed = bool(pieces.is_fixed[moving].all())
    if not (pays_by_distance(ambiguity_set) and (is_fixed or pieces.have_one_norm(moving))):
        return None, False
    required = risk * paid_distances(ambiguity_set, np.array([risk]))[0]
    spare = _least_spare_mass(ambiguity_set, risk)
    # The integral rises with t at least as fast as the spare mass, and t need not pass the farthest sample.
    longest = min(required / spare if spare else math.inf, required / risk + _spread_of_distances(pieces, moving))
    has_only_moving = np.count_nonzero(~pieces.is_certain) == len(moving)
    is_necessary = longest < math.inf or (has_only_moving and ambiguity_set.support is None)
    if not is_necessary:
        longest = required / (_LEAST_SPARE_SHARE * risk)
    # Where any sample can be moved to fail, those that fail unmoved must leave some of the risk for that.
    tolerated = risk - spare if is_fixed else risk
    return Margin(tolerated, free_distance(ambiguity_set), required=required, longest=longest), is_necessary


def _least_spare_mass(ambiguity_set: AmbiguitySet, risk: float) -> float:
    """Samples of less mass than ε have at least this much less. It is 0 if that is not known."""
    unit = common_unit(ambiguity_set.weights)
    if unit is None:
        return 0.0
    spare = risk - unit * math.floor(risk / unit)
    return spare if spare > with_rounding(risk) - risk else spare + unit


def _spread_of_distances(pieces: AffinePieces, moving: Array) -> float:
    """By how much two samples' distances to failure can differ."""
    ambiguity_set = pieces.term.ambiguity_set
    assert ambiguity_set.transport is not None
    if np.count_nonzero(~pieces.is_certain) > len(moving):
        return math.inf
    if pieces.is_fixed[moving].all():
        whole = pieces.constant_part
        return float((np.ptp(whole.values[moving][:, ambiguity_set.active], axis=1) / whole.gains[moving]).max())
    widths = np.ptp(ambiguity_set.samples[ambiguity_set.active], axis=0) * pieces.slopes[moving].any(axis=0)
    return float(ambiguity_set.transport.norm.value(widths))


def _has_room(pieces: AffinePieces, tolerated: float, distance: float, region: Region) -> bool:
    """Whether the support lets every sample that matters go this far up each piece, whatever the decision."""
    if pieces.term.ambiguity_set.support is None or distance == 0:
        return True
    return all(
        _has_room_along_slope(pieces, piece, tolerated, distance)
        if pieces.is_fixed[piece]
        else _has_room_all_around(pieces, piece, distance, region)
        for piece in np.flatnonzero(movable(pieces)).tolist()
    )


def _has_room_along_slope(pieces: AffinePieces, piece: int, tolerated: float, distance: float) -> bool:
    """Only the highest samples matter, since some of those must hold."""
    whole = pieces.constant_part
    ambiguity_set = whole.ambiguity_set
    assert ambiguity_set.transport is not None and ambiguity_set.support is not None
    values = whole.values[piece]
    matters = (values >= highest_kept(values, ambiguity_set.weights, tolerated)) & (ambiguity_set.weights > 0)
    ends = ambiguity_set.samples[matters] + distance * ambiguity_set.transport.norm.steepest(whole.slopes[piece])
    return not ambiguity_set.support.excess(ends).any()


def _has_room_all_around(pieces: AffinePieces, piece: int, distance: float, region: Region) -> bool:
    """A facet is harmless if it is far, or if no slope with the signs that the region allows leads towards it."""
    ambiguity_set = pieces.term.ambiguity_set
    normals, limits, _ = ambiguity_set.facets_for(np.arange(pieces.slopes.shape[1]))
    is_near = (limits - ambiguity_set.samples[ambiguity_set.active] @ normals.T).min(axis=0) < distance
    if not is_near.any():
        return True
    low, high = region.ranges(pieces.rows_of_entries(pieces.slopes[piece]))
    normals = normals[is_near] * ambiguity_set.units
    return not ((normals > 0) & (high > 0) | (normals < 0) & (low < 0)).any()
