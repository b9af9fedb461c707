"""The numbers of a chance constraint's mixed-integer form: which rows and binaries it needs, and each big-M.

A row says that piece k at point p, moved by the rule's reach, is at most M y_p. For a fixed piece the quantile row
limits the amount. So only points beyond that quantile need a binary, and their excess over it is the M (Ho-Nguyen,
Kılınç-Karzan, Küçükyavuz and Lee). For any other piece, M is its highest value in the model's region.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.solvers.chance.event import highest_kept
from dromodels.solvers.chance.pieces import AffinePieces, AffineRows
from dromodels.solvers.chance.quantile_rows import quantile_rows
from dromodels.solvers.chance.region import Region
from dromodels.solvers.chance.rules import Count, Margin, movable

# A sample is an outlier if it lies this many spreads beyond the quantile.
_WILD = 1e3


@dataclass(frozen=True, eq=False)
class BinaryForm:
    """Row r is that of the piece `row_pieces[r]` at the point `row_points[r]`.

    `rows` hold the reach of fixed pieces. The pieces in `with_gain` need a variable for ‖a‖_*, up to `highest_gain`.
    Under a margin t, piece k must stay `rates[k]` · t below 0. The `floors` are rows that must do so without fail.
    """

    pieces: AffinePieces
    rule: Count
    necessary_rows: AffineRows
    row_pieces: Array
    row_points: Array
    rows: AffineRows
    big_m: Array
    with_gain: Array
    highest_gain: float
    longest_margin: float
    rates: Array
    floors: AffineRows

    @property
    def failing_points(self) -> Array:
        """The points that need a binary."""
        return np.unique(self.row_points[self.big_m > 0])

    @cached_property
    def chains(self) -> list[Array]:
        """For each fixed piece, its rows that have a binary, from the highest down.

        The amount can pass a sample only if all above it fail too. Saying so gives the convex hull of one piece's rows
        (Luedtke, Ahmed and Nemhauser). Beside the rows of a margin, that pays only if the chains are few and long.
        """
        rows = np.flatnonzero(self.pieces.is_fixed[self.row_pieces] & (self.big_m > 0))
        rows = rows[np.lexsort((-self.big_m[rows], self.row_pieces[rows]))]
        chains = np.split(rows, 1 + np.flatnonzero(np.diff(self.row_pieces[rows]))) if len(rows) else []
        return [] if isinstance(self.rule, Margin) and len(rows) <= len(chains) ** 2 else chains

    def thinned(self, most_rows: int) -> "BinaryForm | None":
        """A relaxation with this many rows, if that leaves one for each binary.

        Each point keeps the rows of the pieces in which it ranks highest, since it is mostly those that make it fail.
        """
        if len(self.failing_points) > most_rows:
            return None
        ranks = _ranks_within(self.row_pieces, -self.big_m)
        kept = np.sort(np.lexsort((ranks, _ranks_within(self.row_points, ranks)))[:most_rows])
        return replace(
            self,
            row_pieces=self.row_pieces[kept],
            row_points=self.row_points[kept],
            rows=self.rows.take(kept),
            big_m=self.big_m[kept],
        )


def _ranks_within(labels: Array, values: Array) -> Array:
    """How many with the same label come before each, by rising value."""
    order = np.lexsort((values, labels))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return ranks


class Size(NamedTuple):
    n_binaries: int
    n_rows: int


def size_of(pieces: AffinePieces, rule: Count, quantiles: Array) -> Size:
    """About how large the form is. It takes no solver to say so."""
    heights = _fixed_heights(pieces, rule)
    points = pieces.term.ambiguity_set.destinations
    can_fail = heights[:, points] > np.where(pieces.is_fixed, quantiles, -np.inf)[:, None]
    has_row = heights[:, points] > _thresholds(pieces, rule, heights, quantiles)[:, None]
    return Size(int(can_fail.any(axis=0).sum()), int(has_row.sum()))


def binary_form(pieces: AffinePieces, rule: Count, quantiles: Array, region: Region) -> BinaryForm:
    """Raises MissingBound if the region leaves some big-M infinite."""
    ambiguity_set = pieces.term.ambiguity_set
    is_margin = isinstance(rule, Margin)
    with_gain = np.flatnonzero(movable(pieces) & ~pieces.is_fixed & (is_margin or rule.reach > 0))
    highest_gains = np.zeros(len(pieces))
    highest_gains[with_gain] = [_highest_gain(pieces, piece, region) for piece in with_gain.tolist()]
    rates = np.where(pieces.is_fixed, pieces.constant_part.gains, movable(pieces)) * is_margin

    heights = _with_outliers_pulled_in(_fixed_heights(pieces, rule), pieces, quantiles, region)
    thresholds = _thresholds(pieces, rule, heights, quantiles)
    floored = np.flatnonzero(pieces.is_fixed & (rates > 0))
    row_pieces, positions = np.nonzero(heights[:, ambiguity_set.destinations] > thresholds[:, None])
    row_points = ambiguity_set.destinations[positions]

    rows = pieces.rows_at(row_pieces, row_points)._replace(constants=heights[row_pieces, row_points])
    big_m = rows.constants - quantiles[row_pieces]
    varying = np.flatnonzero(~pieces.is_fixed[row_pieces])
    big_m[varying] = region.finite_highest(rows.take(varying))
    big_m += rule.reach * highest_gains[row_pieces]
    return BinaryForm(
        pieces,
        rule,
        quantile_rows(pieces, quantiles, region),
        row_pieces,
        row_points,
        rows,
        np.maximum(big_m, 0),
        with_gain,
        float(highest_gains.max()),
        _longest_margin(pieces, rule, with_gain, highest_gains.max(), region),
        rates,
        AffineRows(pieces.amounts(floored), thresholds[floored]).scaled(1 / rates[floored]),
    )


def _thresholds(pieces: AffinePieces, rule: Count, heights: Array, quantiles: Array) -> Array:
    """For each piece, the height above which a point needs a row. One that cannot fail may still be within a margin."""
    thresholds = np.where(pieces.is_fixed, quantiles, -np.inf)
    if isinstance(rule, Margin):
        weights = pieces.term.ambiguity_set.weights
        floored = np.flatnonzero(pieces.is_fixed & (pieces.constant_part.gains > 0))
        thresholds[floored] = [highest_kept(heights[piece], weights, rule.tolerated) for piece in floored]
    return thresholds


def _fixed_heights(pieces: AffinePieces, rule: Count) -> Array:
    """Each piece at each point where all arguments are 0. A fixed one has risen by what the reach allows."""
    whole = pieces.constant_part
    if not rule.is_confined:
        return whole.values + (rule.reach * whole.gains * pieces.is_fixed)[:, None]
    ambiguity_set = whole.ambiguity_set
    heights = whole.values.copy()
    for piece in np.flatnonzero(movable(pieces)):
        alone = Pieces.affine(whole.slopes[[piece]], pieces.entries.constants[pieces.intercepts[piece, :1]])
        transform = MaxAffineLoss((alone,)).on(ambiguity_set).c_transform_within_support()
        assert transform is not None
        heights[piece, ambiguity_set.active] = transform.at(0.0).values
    return heights


def _with_outliers_pulled_in(heights: Array, pieces: AffinePieces, quantiles: Array, region: Region) -> Array:
    """A sample that no decision can save may as well fail by less. Its own excess would be too large an M."""
    excesses = heights.max(axis=1) - quantiles
    spreads = pieces.constant_part.spreads
    wild = np.flatnonzero((excesses > _WILD * spreads) & (spreads > 0))
    amounts = AffineRows(-pieces.amounts(wild), np.zeros(len(wild)))
    savable = np.maximum(region.highest(amounts), quantiles[wild])
    heights[wild] = np.minimum(heights[wild], (savable + np.maximum(savable - quantiles[wild], spreads[wild]))[:, None])
    return heights


def _highest_gain(pieces: AffinePieces, piece: int, region: Region) -> float:
    transport = pieces.term.ambiguity_set.transport
    assert transport is not None
    columns = np.flatnonzero(transport.norm.units)
    return float(transport.norm.on(columns).dual(_largest_slopes(pieces, piece, columns, region)))


def _longest_margin(pieces: AffinePieces, rule: Count, with_gain: Array, highest_gain: float, region: Region) -> float:
    """A bound on t. With a gain, t counts in the units of the loss, and need not pass the lowest sample."""
    if not isinstance(rule, Margin):
        return 0.0
    if not len(with_gain):
        return rule.longest
    if rule.longest < np.inf:
        return rule.longest * highest_gain
    ambiguity_set = pieces.term.ambiguity_set
    widths = np.ptp(ambiguity_set.samples[ambiguity_set.active], axis=0)
    spread = _largest_slopes(pieces, with_gain[0], np.arange(len(widths)), region) @ widths
    return float(rule.required / pieces.term.risk * highest_gain + spread)


def _largest_slopes(pieces: AffinePieces, piece: int, columns: Array, region: Region) -> Array:
    slopes = pieces.rows_of_entries(pieces.slopes[piece, columns])
    highest, lowest = (region.finite_highest(slopes.scaled(np.full(len(columns), sign))) for sign in (1.0, -1.0))
    return np.maximum(highest, lowest)
