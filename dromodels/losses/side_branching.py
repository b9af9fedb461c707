"""The best sides within a box, if the cost is convex in the p-th power of the length.

That is a knapsack problem, and all samples go through its branch and bound together. The cost lies above its tangent at
a node's best move, and under that tangent each coordinate chooses by itself. So better sides must differ from the
node's in a coordinate that would rather change. The k-th child changes the k-th keenest, and keeps those before it.
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.inputs import Array
from dromodels.losses.box_paths import Ends
from dromodels.losses.side_box import Climbs, SidesInBox, best_rows, regretted
from dromodels.losses.side_choice import power_of

# A tree whose level has more nodes than this follows only its best, and the others count by their bounds.
_MOST_NODES = 200


class _Nodes(NamedTuple):
    """By node: its tree, its sides, those of them that its descendants may change, and a bound on their premiums."""

    trees: Array
    is_steep: Array
    is_free: Array
    bounds: Array

    def take(self, nodes: Array) -> "_Nodes":
        return _Nodes(*(field[nodes] for field in self))


def branched_sides(box: SidesInBox, samples: Array, start: Array) -> tuple[Climbs, Array]:
    """The best climb found for each sample, from these steep sides; and a bound on the premiums of all others."""
    best = Climbs(start.copy(), np.zeros(len(samples)), np.full(len(samples), -np.inf))
    ceilings = np.full(len(samples), -np.inf)
    nodes = _Nodes(np.arange(len(samples)), start, np.ones(start.shape, bool), np.full(len(samples), np.inf))
    is_cut_short = np.zeros(len(samples), bool)
    while len(nodes.trees):
        climbs, ends = box.climbs(samples[nodes.trees], nodes.is_steep)
        leaders = best_rows(nodes.trees, climbs.premiums)
        leaders = leaders[climbs.premiums[leaders] > best.premiums[nodes.trees[leaders]]]
        best.put(nodes.trees[leaders], climbs.take(leaders))

        bounds, advantages = _under_tangents(box, samples[nodes.trees], nodes.is_steep, ends)
        np.maximum.at(ceilings, nodes.trees, np.fmin(bounds, nodes.bounds))
        nodes = _children(nodes, bounds, advantages, best.premiums[nodes.trees])
        is_cut_short |= np.bincount(nodes.trees, minlength=len(samples)) > _MOST_NODES
        is_dropped = is_cut_short[nodes.trees]
        is_dropped[best_rows(nodes.trees, nodes.bounds)] = False
        np.maximum.at(ceilings, nodes.trees[is_dropped], nodes.bounds[is_dropped])
        nodes = nodes.take(~is_dropped)
    return best, ceilings


def _under_tangents(box: SidesInBox, samples: Array, is_steep: Array, ends: Ends) -> tuple[Array, Array]:
    """Each node's premium, and what changing each side adds to it. Any slope gives true bounds."""
    transport = box.transport
    slopes = _marginal_costs(box, ends)
    distances = transport.step(slopes, box.price)
    rooms = np.minimum(box.rooms[:, samples], box.longest_step)
    gentle, steep = box.lone_gains(box.gains[:, None], rooms, slopes[:, None], distances[:, None])
    intercepts = transport.conjugate(slopes, box.price) - slopes * distances / transport.norm.dual_order
    regrets = box.regrets[samples]
    bounds = intercepts + np.where(is_steep, steep, gentle).sum(axis=1) - regretted(regrets, is_steep)
    return bounds, np.where(is_steep, -1, 1) * (steep - gentle - regrets)


def _marginal_costs(box: SidesInBox, ends: Ends) -> Array:
    """What going on would gain at the end of each move, or what it costs if the box has stopped the move short."""
    transport = box.transport
    gained = ends.free_gains * (ends.distances / np.maximum(ends.free_lengths, TINY)) ** (transport.norm.order - 1)
    if transport.is_hard:
        return np.fmax(gained, 0)
    mean_costs = transport.cost(ends.distances) / np.maximum(ends.distances - transport.delta, TINY)
    return np.fmax(gained, box.price * power_of(transport) * mean_costs)


def _children(nodes: _Nodes, bounds: Array, advantages: Array, to_beat: Array) -> _Nodes:
    """Those that could beat the best premium in their tree."""
    hopes = np.where(nodes.is_free, np.maximum(advantages, 0), 0.0)
    parents = np.flatnonzero(np.minimum(bounds + hopes.sum(axis=1), nodes.bounds) > to_beat)
    order = np.argsort(-hopes[parents], axis=1)
    sorted_hopes = np.take_along_axis(hopes[parents], order, axis=1)
    child_bounds = bounds[parents, None] + sorted_hopes[:, ::-1].cumsum(axis=1)[:, ::-1]
    rows, ranks = np.nonzero((sorted_hopes > 0) & (child_bounds > to_beat[parents, None]))
    child_bounds = child_bounds[rows, ranks]
    parents = parents[rows]

    children = nodes.take(parents)
    children.is_steep[np.arange(len(rows)), order[rows, ranks]] ^= True
    is_later = order.argsort(axis=1)[rows] > ranks[:, None]
    is_affordable = child_bounds[:, None] + advantages[parents] > to_beat[parents, None]
    is_free = children.is_free & is_later & is_affordable
    return children._replace(is_free=is_free, bounds=np.minimum(child_bounds, children.bounds))
