"""The best sides within a box, if the cost is concave in the p-th power of the length, or the norm is ∞.

The cost is then the least of its tangents, and under each tangent the coordinates choose by themselves. As the tangent
flattens, steps grow. The steep side's advantage rises until the box stops it and the gentle side's step catches up, and
then falls. So a coordinate changes sides at most twice, and the best sides are among those between two changes.
"""

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.convex.norms import lengths
from dromodels.inputs import Array
from dromodels.losses.side_box import Climbs, SidesInBox, best_rows

# Under a lower norm, the gentle sides' steps underflow beside the steepest one's.
LOWEST_NORM = 1.1
# It stands for an endless move, and leaves room to multiply.
_FARTHEST = 1e150
# This many halvings of a range's logarithm find a distance to rounding.
_BISECTIONS = 54


def scanned_sides(box: SidesInBox, samples: Array) -> Climbs:
    """The best climb of each of these samples, which are in order."""
    owners, coordinates, distances = _changes(box, _may_move(box, samples))
    # Each sample has a first row for its own sides, and one more after each change.
    owners = np.append(samples, owners)
    flips = np.vstack(
        [np.zeros(box.regrets[samples].shape, bool), coordinates[:, None] == np.arange(box.gains.shape[1])]
    )
    order = np.lexsort((np.append(np.zeros(len(samples)), distances), owners))
    owners = owners[order]
    flipped = np.logical_xor.accumulate(flips[order])
    is_changed = flipped ^ flipped[owners.searchsorted(owners)]
    climbs, _ = box.climbs(owners, is_changed ^ (box.regrets[owners] <= 0))
    return climbs.take(best_rows(owners, climbs.premiums))


def _may_move(box: SidesInBox, samples: Array) -> Array:
    """Under a linear cost most samples stay, since even the chords to the box's faces are not steep enough."""
    if not box.transport.is_linear:
        return samples
    regrets = box.regrets[samples]
    chords = box.gains[:, None] - np.maximum([-regrets, regrets], 0) / box.rooms[:, samples]
    gains = lengths(np.fmax(np.fmax(*chords), 0), box.transport.norm.dual_order)
    return samples[box.transport.step(gains, box.price) > 0]


def _changes(box: SidesInBox, samples: Array) -> tuple[Array, Array, Array]:
    """The sample and coordinate of each change of sides, and the length of the move at which it comes."""
    regrets = box.regrets[samples]
    rooms = box.rooms[:, samples]
    gains = np.broadcast_to(box.gains[:, None], rooms.shape)
    farthest = np.full(regrets.shape, np.clip(box.longest_step, TINY, _FARTHEST))
    catching_up = rooms[1] * (box.steepest_gain / gains[0]) ** (box.transport.norm.dual_order - 1)
    turns = np.where(rooms[1] < rooms[0], np.clip(catching_up, TINY, farthest), farthest)

    def prefers_steep(gains: Array, rooms: Array, regrets: Array, distances: Array) -> Array:
        gentle, steep = box.lone_gains(gains, rooms, box.steepest_gain, distances)
        return steep - gentle >= regrets

    at_turns = prefers_steep(gains, rooms, regrets, turns) | (regrets <= 0)
    at_ends = prefers_steep(gains, rooms, regrets, farthest)
    is_back, rows, coordinates = np.nonzero([at_turns & (regrets > 0), at_turns & ~at_ends])
    cells = np.s_[..., rows, coordinates]
    changing = gains[cells], rooms[cells], regrets[cells]
    too_short = np.where(is_back, turns[cells], np.maximum(regrets[cells] / box.steepest_gain, TINY))
    long_enough = np.where(is_back, farthest[cells], turns[cells])
    for _ in range(_BISECTIONS if len(rows) else 0):
        middle = np.sqrt(too_short) * np.sqrt(long_enough)
        has_changed = prefers_steep(*changing, middle) != is_back
        too_short = np.where(has_changed, too_short, middle)
        long_enough = np.where(has_changed, middle, long_enough)
    return samples[rows], coordinates, long_enough
