"""Linear rows that every decision which meets a chance constraint meets too: each piece must hold often enough alone.

For a fixed piece that is  amount + quantile ≤ 0.  Any other piece is first bounded from below by a fixed one.
For one inequality that is fixed, the rows are the chance constraint.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic
from dromodels.solvers.chance.event import Event
from dromodels.solvers.chance.pieces import AffinePieces, AffineRows
from dromodels.solvers.chance.quantile import worst_quantile
from dromodels.solvers.chance.region import Region

# The ranges of up to this many slopes of a piece are worth two linear programs each.
_MOST_SOLVES = 30
# Scenarios with variables of their own have no common slopes, so beyond this size nothing is lost by giving up.
_MOST_CELLS = 2_000_000


def fixed_quantiles(pieces: AffinePieces) -> Array:
    """For each fixed piece, the worst-case quantile of its group without the amount. NaN for the others."""
    quantiles = np.full(len(pieces), np.nan)
    for group in pieces.groups:
        quantiles[group] = worst_quantile(pieces.constant_part.take(group), pieces.term.risk)
    return quantiles


def fixed_rows(pieces: AffinePieces, quantiles: Array) -> AffineRows:
    firsts = np.array([group[0] for group in pieces.groups], np.intp)
    return AffineRows(pieces.amounts(firsts), quantiles[firsts])


def quantile_rows(pieces: AffinePieces, quantiles: Array, region: Region) -> AffineRows:
    """Each row is at most 0 for all arguments in the region that meet the chance constraint."""
    rows = [fixed_rows(pieces, quantiles)]
    for piece in np.flatnonzero(~pieces.is_fixed).tolist():
        rows += _rows_below(pieces, piece, region)
    matrices, constants = zip(*rows, strict=True)
    return AffineRows(sparse.vstack(matrices, format="csr"), np.concatenate(constants))


def _rows_below(pieces: AffinePieces, piece: int, region: Region) -> Iterator[AffineRows]:
    """The piece at point p is constant_p + m_p · u, for some linear functions u of the arguments.

    That is c · u + constant_p + (m_p − c) · u for any centre c, and the ranges of u bound the last part.
    """
    found = _multiples(pieces, piece)
    if found is None:
        return
    multiples, functions = found
    varies = np.ptp(multiples, axis=0) > 0
    low = np.zeros(len(varies))
    high = np.zeros(len(varies))
    low[varies], high[varies] = region.ranges(AffineRows(functions[varies], low[varies]), _MOST_SOLVES)
    if (np.isinf(low) & np.isinf(high)).any():
        return
    slopes = _least_slopes(pieces, piece, region)
    for centre in _centres(multiples, low, high):
        deviations = multiples - centre
        least = (deviations * np.where(deviations > 0, low, np.where(deviations < 0, high, 0.0))).sum(axis=1)
        heights = pieces.constant_part.values[piece] + least
        quantile = worst_quantile(Event(pieces.term.ambiguity_set, heights[None, :], slopes), pieces.term.risk)
        yield AffineRows(sparse.csr_array(centre[None, :]) @ functions, np.array([quantile]))


def _multiples(pieces: AffinePieces, piece: int) -> tuple[Array, sparse.csr_array] | None:
    """m by point, and u. Those are the combinations in the slopes; or the arguments, if the intercepts differ."""
    n_points = pieces.intercepts.shape[1]
    multiples = pieces.multiples(np.full(n_points, piece), np.arange(n_points))
    functions = pieces.combinations
    if np.ptp(pieces.intercepts[piece]):
        multiples = multiples @ functions
        functions = sparse.eye_array(functions.shape[1], format="csr")
    used = np.unique(multiples.indices)
    return None if n_points * len(used) > _MOST_CELLS else (multiples[:, used].toarray(), functions[used])


def _centres(multiples: Array, low: Array, high: Array) -> Array:
    """One is exact at the end of each range that is nearer to 0. The other is in the middle, where the range allows."""
    at_end = np.where(np.abs(low) <= np.abs(high), multiples.min(axis=0), multiples.max(axis=0))
    in_middle = np.where(np.isfinite(high - low), order_statistic(multiples, 0.5), at_end)
    return np.unique([at_end, in_middle], axis=0)


def _least_slopes(pieces: AffinePieces, piece: int, region: Region) -> Array:
    """A slope that is nowhere steeper than the piece's. Within a support the direction matters too, so none counts."""
    ambiguity_set = pieces.term.ambiguity_set
    if ambiguity_set.transport is None or ambiguity_set.support is not None:
        return np.zeros((1, pieces.slopes.shape[1]))
    low, high = region.ranges(pieces.rows_of_entries(pieces.slopes[piece]), _MOST_SOLVES)
    return np.clip(0.0, low, high)[None, :]
