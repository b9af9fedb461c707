"""Finds good moves for the samples at one price λ, by turns: the best move up a piece, and the best piece there.

Each response is a point with a piece that touches the loss, so it gives a cut and an atom. None is proved best.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import representatives
from dromodels.solvers.recourse.program import Vertices
from dromodels.solvers.recourse.stage import Stage, Values
from dromodels.solvers.recourse.term import Seen
from dromodels.solvers.recourse.uncertain_costs import with_moved_costs

_MOST_TURNS = 6
# A turn that gains less than this share of the typical value is not worth a solve.
_LEAST_GAIN = 1e-11
# Trying a shared piece on every sample costs a pass over the samples. So with many samples, fewer are kept.
_SHARED_CELLS = 400_000
_FEWEST_SHARED = 16
_MOST_SHARED = 96
_MOST_SPREADS = 1e6


class Responses(NamedTuple):
    """For each sample: a point, the cost of moving there, and a vertex with the value of its piece there.

    Where `breaches` are positive, the point has no recourse.
    """

    points: Array
    costs: Array
    vertices: Vertices
    losses: Array
    breaches: Array

    @classmethod
    def joined(cls, parts: Sequence["Responses"]) -> "Responses":
        points, costs, vertices, losses, breaches = zip(*parts, strict=True)
        join = np.concatenate
        return cls(join(points), join(costs), Vertices.joined(vertices), join(losses), join(breaches))

    def levels(self, price: float) -> Array:
        return self.losses - price * self.costs

    def take(self, samples: Array) -> "Responses":
        vertices = self.vertices.take(samples)
        return Responses(self.points[samples], self.costs[samples], vertices, *(each[samples] for each in self[3:]))

    def put(self, samples: Array, others: "Responses") -> None:
        self.vertices.put(samples, others.vertices)
        for own, new in zip(self, others, strict=True):
            if isinstance(own, np.ndarray):
                own[samples] = new

    def improve(self, samples: Array, others: "Responses", price: float) -> Array:
        """Take over those of `others` that are better, and return their samples. They belong to distinct samples."""
        levels = self.levels(price)[samples]
        noise = _LEAST_GAIN * np.abs(np.nan_to_num(others.losses, neginf=0.0))
        better = np.flatnonzero((others.levels(price) > levels + noise) | (others.breaches > self.breaches[samples]))
        self.put(samples[better], others.take(better))
        return samples[better]


def total_levels(by_term: Sequence[Responses], price: float) -> Array:
    return np.sum([responses.levels(price) for responses in by_term], axis=0)


def from_values(stage: Stage, samples: Array, values: Values) -> Responses:
    costs = stage.mover.costs(values.points - stage.mover.starts[samples])
    losses = stage.piece_values(values.vertices, values.points)
    return Responses(values.points, costs, values.vertices, losses, values.breaches)


def up_pieces(
    stage: Stage, samples: Array, vertices: Vertices, price: float, found_at: Array | None = None
) -> Responses:
    """Each of these samples makes its best move up its own vertex's piece. Costs stay as they are in `found_at`."""
    starts = stage.mover.starts[samples]
    points = starts + stage.memory.side_mover.best(stage.slopes(vertices), samples, price).vectors
    if found_at is not None and stage.memory.cost_mover.transport is not None:
        points = np.where(stage.memory.cost_mover.units > 0, found_at, points)
    losses = stage.piece_values(vertices, points)
    return Responses(points, stage.mover.costs(points - starts), vertices, losses, np.zeros(len(samples)))


def best_offered(stage: Stage, vertices: Vertices, price: float) -> Vertices:
    """For each sample, the one of these vertices whose piece is highest after its move. A polyhedron is widened."""
    mover = stage.mover.in_box
    chosen = np.empty(len(mover.starts), np.intp)
    for block, levels in mover.levels(stage.slopes(vertices), stage.intercepts(vertices), price, chosen):
        chosen[block] = levels.argmax(axis=0)
    return vertices.take(chosen)


def search(stage: Stage, price: float, *, is_thorough: bool = True) -> list[Responses]:
    """The best responses that were found; and, if moves cost something, the samples as they are.

    Unless the search `is_thorough`, most of many samples get no solve if the known pieces serve some of them.
    """
    mover = stage.mover
    samples = np.arange(len(mover.starts))
    if not (stage.memory.shared.size or stage.memory.worst):
        _seed(stage, price)
    if not is_thorough and _known_pieces_serve(stage, price):
        return [_from_memory(stage, price)]
    if mover.transport is None:
        stayed = from_values(stage, samples, stage.at_samples)
        remember(stage, stayed)
        return [stayed]
    best = _from_memory(stage, price)
    found = [best]
    if not mover.transport.is_hard:
        found.append(from_values(stage, samples, stage.at_samples))
        best.improve(samples, found[1], price)
        best.improve(samples, up_pieces(stage, samples, found[1].vertices, price), price)
    has_stayed = (best.points == mover.starts).all(axis=1) & (len(found) > 1) & (stage.term.cost_slopes is None)
    ascend(stage, samples[~has_stayed], best, price)
    remember(stage, best)
    return found


def rough_values(stage: Stage) -> Array:
    """The value at each sample of the best piece that a solve of some of them finds."""
    starts = stage.mover.starts
    tried = representatives(np.arange(len(starts)))
    if 2 * len(tried) >= len(starts) or stage.term.cost_slopes is not None:
        return stage.piece_values(stage.at_samples.vertices, starts)
    vertices = stage.solve(starts[tried], stage.memory.at_samples).vertices.commonest(_FEWEST_SHARED)
    return (starts @ stage.slopes(vertices).T + stage.intercepts(vertices)).max(axis=1)


def ascend(stage: Stage, samples: Array, best: Responses, price: float) -> None:
    """Improve these samples' responses, by turns."""
    memory = stage.memory
    for _ in range(_MOST_TURNS):
        if not len(samples):
            break
        points = best.points[samples]
        if memory.cost_mover.transport is not None:
            points = with_moved_costs(stage, samples, points, price)
        samples = best.improve(
            samples, from_values(stage, samples, stage.solve(points, memory.at_moved_samples)), price
        )
        samples = samples[best.breaches[samples] == 0]
        moved = up_pieces(stage, samples, best.vertices.take(samples), price, best.points[samples])
        samples = best.improve(samples, moved, price)


def far_out(stage: Stage, price: float, distances: Array) -> Responses:
    """Each sample's best move up the steepest piece, and then this far along its endless move."""
    vertices, rays = stage.endless_moves
    samples = np.arange(len(distances))
    steepest = np.full(len(samples), rays.gains.argmax())
    near = up_pieces(stage, samples, vertices.take(steepest), price)
    points = near.points + distances[:, None] * rays.directions[steepest]
    costs = stage.mover.costs(points - stage.mover.starts)
    far = near._replace(points=points, costs=costs, losses=stage.piece_values(near.vertices, points))
    # Among pieces that are as steep there may be a higher one, which only a point of ordinary size can tell.
    ordinary = samples[np.abs((points - stage.mover.starts) / stage.mover.spreads).max(axis=1) < _MOST_SPREADS]
    if len(ordinary):
        far.improve(
            ordinary, from_values(stage, ordinary, stage.solve(points[ordinary], stage.memory.at_moved_samples)), price
        )
    return far


def remember(stage: Stage, responses: Responses) -> None:
    """Offer each sample its own vertex in later searches, and the commonest to all."""
    stage.memory.own.append(Seen(responses.vertices, responses.points))
    _share(stage, responses.vertices)


def _share(stage: Stage, vertices: Vertices) -> None:
    if stage.term.cost_slopes is None:
        most = int(np.clip(_SHARED_CELLS // max(stage.mover.starts.size, 1), _FEWEST_SHARED, _MOST_SHARED))
        stage.memory.shared = Vertices.joined([vertices, stage.memory.shared]).commonest(most)


def _seed(stage: Stage, price: float) -> None:
    """Turns stop at a local optimum, and the best move often raises every coordinate at once. So try those corners.

    The steepest pieces are kept for good: at a low price they pay, however far from the samples they begin.
    """
    memory = stage.memory
    samples = np.arange(len(stage.mover.starts))
    shares_pieces = stage.term.cost_slopes is None
    samples = representatives(samples) if shares_pieces else samples
    starts = stage.mover.starts[samples]
    corners = np.zeros((1, starts.shape[1]))
    if memory.side_mover.transport is not None:
        corners = np.concatenate([corners, stage.corner_slopes])
        if shares_pieces:
            memory.keep(stage.along(memory.side_mover.units * np.sign(stage.corner_slopes)).vertices)
            memory.keep(stage.slope_range.vertices)
    for corner in corners:
        points = starts + memory.side_mover.best(np.tile(corner, (len(samples), 1)), samples, price).vectors
        vertices = stage.solve(points, memory.at_moved_samples).vertices
        _share(stage, vertices)
        if not shares_pieces:
            memory.worst.append(Seen(vertices, points))


def _from_memory(stage: Stage, price: float) -> Responses:
    memory = stage.memory
    samples = np.arange(len(stage.mover.starts))
    seen = [*memory.own, *memory.worst]
    if memory.offered.size:
        seen.insert(0, Seen(best_offered(stage, memory.offered, price), stage.mover.starts))
    vertices = Vertices.joined([each.vertices for each in seen])
    found = up_pieces(
        stage, np.tile(samples, len(seen)), vertices, price, np.concatenate([each.points for each in seen])
    )
    levels = np.nan_to_num(found.levels(price), nan=-np.inf).reshape(len(seen), -1)
    return found.take(levels.argmax(axis=0) * len(samples) + samples)


def _known_pieces_serve(stage: Stage, price: float) -> bool:
    """Whether the samples are many; and after some have been solved, their neighbours gain nothing from a solve."""
    every = np.arange(len(stage.mover.starts) - 1)
    tried = representatives(every)
    if 2 * len(tried) >= len(every) or stage.term.cost_slopes is not None:
        return False
    for samples in (tried, tried + 1):
        known = _from_memory(stage, price)
        values = stage.solve(known.points[samples], stage.memory.at_moved_samples)
        if not len(known.improve(samples, from_values(stage, samples, values), price)):
            return True
        _share(stage, values.vertices)
    return False
