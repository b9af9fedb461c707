"""The c-transform s_i = sup over z of L(z) − λ c(z_i, z), and the moves that attain it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import Transport
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses import logistic
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.losses.sampling import blocks


@dataclass(frozen=True, eq=False)
class CTransformValue:
    """Each sample's best move at one price: s_i, the move's cost, and a number for it in each term."""

    price: float
    levels: Array
    costs: Array | None = None
    choices: list[Array] = field(default_factory=list)


class CTransform(ABC):
    """Arrays have one entry for each sample of positive weight."""

    # Below this price the c-transform is infinite.
    lowest_price = 0.0
    # The steepest rise of any piece that nothing stops.
    steepest = 0.0

    def __init__(self, sampled_loss: SampledLoss) -> None:
        self.sampled_loss = sampled_loss
        self.ambiguity_set = sampled_loss.ambiguity_set

    @abstractmethod
    def reply(self, price: float) -> CTransformValue: ...

    def levels(self, term: int, samples: slice) -> Array:
        """The piece in each slot of a term, at these of the samples of positive weight."""
        active = self.ambiguity_set.active
        return self.sampled_loss.levels[term][:, samples if isinstance(active, slice) else active[samples]]

    def blocks(self, term: int) -> Iterator[slice]:
        """Slices of the samples, short enough to work on all pieces of the term at once."""
        return blocks(len(self.ambiguity_set.rows), len(self.sampled_loss.loss[term].offered))

    def transport_price(self) -> float:
        """A price at which moving alone would spend about the budget."""
        return 0.0

    def differ(self, one: CTransformValue, other: CTransformValue) -> Array:
        """The samples whose two moves cannot be averaged into one."""
        differs = np.zeros(len(one.levels), bool)
        for first, second in zip(one.choices, other.choices, strict=True):
            differs |= first != second
        return differs

    def steps(self, reply: CTransformValue) -> Array:
        """How far each term moves each sample."""
        return np.zeros((len(reply.choices), len(reply.levels)))

    def plan(self, samples: Array, mass: Array, choices: Array, steps: Array) -> TransportPlan:
        """The atoms that start at these samples. Their slots are not meant for a lower bound."""
        rows = self.ambiguity_set.rows[samples]
        return TransportPlan(rows, rows, mass, choices)

    def rays(self, price: float, term: int, samples: slice) -> tuple[Array, Array]:
        """Under a linear cost: each slot's level at these samples, and its steepest rise that nothing stops."""
        raise NotImplementedError

    def steps_on_ray(self, price: float, term: int, choices: Array, samples: Array, length: float) -> Array:
        """The steps of these samples with these choices, if the one in `term` also goes `length` along its ray."""
        raise NotImplementedError


class _Still(CTransform):
    def reply(self, price: float) -> CTransformValue:
        return CTransformValue(price, self.sampled_loss.losses[self.ambiguity_set.active])


class _AlongArcs(CTransform):
    def __init__(self, sampled_loss: SampledLoss) -> None:
        super().__init__(sampled_loss)
        assert self.ambiguity_set.arcs is not None
        self.arcs = self.ambiguity_set.arcs
        self.losses = sampled_loss.losses[self.arcs.destinations]
        self.starts = np.searchsorted(self.arcs.origins, self.ambiguity_set.rows)
        self.counts = np.diff(self.starts, append=len(self.losses))

    def reply(self, price: float) -> CTransformValue:
        net = self.losses - price * self.arcs.costs
        levels = np.maximum.reduceat(net, self.starts)
        best = np.flatnonzero(net == np.repeat(levels, self.counts))
        chosen = best[np.searchsorted(best, self.starts)]
        return CTransformValue(price, levels, self.arcs.costs[chosen], [chosen])

    def transport_price(self) -> float:
        paid = self.arcs.costs[self.arcs.costs > 0]
        return float(np.ptp(self.losses) / np.median(paid)) if len(paid) else 0.0

    def plan(self, samples: Array, mass: Array, choices: Array, steps: Array) -> TransportPlan:
        origins, destinations, costs = self.arcs.where(choices[0])
        return TransportPlan(origins, destinations, mass, 0 * choices, costs=costs)


class AlongSlopes(CTransform):
    """Each piece moves a sample along its steepest direction, and the best piece wins.

    With multipliers γ ≥ 0 for the support Cz ≤ d, the pieces become a·z + b + γ·(d − Cz).
    These lie above the loss on the support, so the result is still an upper bound.
    """

    def __init__(self, sampled_loss: SampledLoss, support_prices: Sequence[Array | None] = ()) -> None:
        super().__init__(sampled_loss)
        ambiguity_set = self.ambiguity_set
        assert ambiguity_set.transport is not None
        self.transport: Transport = ambiguity_set.transport
        self.gains = []
        # For each term with multipliers, γ·(d − Cz).
        self.support_values: dict[int, Array] = {}
        for number, term in enumerate(sampled_loss.loss):
            norm, offered = self.transport.norm, term.offered_at(ambiguity_set.active)
            prices = support_prices[number] if support_prices else None
            if prices is None or ambiguity_set.support is None:
                gains = np.abs(term.factors) * norm.on(term.columns).dual(term.directions)[term.score_of]
                self.gains.append(gains[offered])
                continue
            matrix, bound, columns = ambiguity_set.facets_for(term.columns)
            prices = np.maximum(prices, 0)
            room = np.maximum(bound - ambiguity_set.samples[ambiguity_set.active][:, columns] @ matrix.T, 0)
            self.support_values[number] = (prices * room).sum(axis=-1)
            self.gains.append(norm.on(columns).dual(term.slopes_on(columns)[offered] - prices @ matrix))
        self.steepest = max(float(gains.max()) for gains in self.gains)
        if rate := self.transport.penalty.linear_rate:
            self.lowest_price = self.steepest / rate * (1 + 1e-15)

    def levels(self, term: int, samples: slice) -> Array:
        levels = super().levels(term, samples)
        return levels + self.support_values[term][:, samples] if term in self.support_values else levels

    def reply(self, price: float) -> CTransformValue:
        n_samples = len(self.ambiguity_set.rows)
        totals = np.zeros(n_samples)
        costs = np.zeros(n_samples)
        choices = []
        for number, gains in enumerate(self.gains):
            conjugates = self.transport.conjugate(gains, price)
            slots = empty_slots(len(gains), n_samples)
            for block in self.blocks(number):
                best, slots[block] = self._best_pieces(number, block, _columns_of(conjugates, block))
                totals[block] += best
            costs += _chosen(self.transport.cost(self._steps(gains, price)), slots)
            choices.append(slots)
        return CTransformValue(price, totals, costs, choices)

    def _best_pieces(self, number: int, samples: slice, conjugates: Array) -> tuple[Array, Array]:
        """A term's value after the best move, and the slot of the piece that the move follows."""
        term = self.sampled_loss.loss[number]
        levels = self.levels(number, samples)
        if term.smooth:
            return term.combine(levels + conjugates), _columns_of(self.gains[number], samples).argmax(axis=0)
        return best_slots(levels, conjugates)

    def _steps(self, gains: Array, price: float) -> Array:
        return self.transport.step(gains, max(price, 1e-300))

    def transport_price(self) -> float:
        return self.steepest / self.transport.marginal_cost(self.ambiguity_set.budget)

    def steps(self, reply: CTransformValue) -> Array:
        pairs = zip(self.gains, reply.choices, strict=True)
        return np.array([_chosen(self._steps(gains, reply.price), slots) for gains, slots in pairs])

    def rays(self, price: float, term: int, samples: slice) -> tuple[Array, Array]:
        gains = _columns_of(self.gains[term], samples)
        return self.levels(term, samples) + self.transport.delta * gains, gains

    def steps_on_ray(self, price: float, term: int, choices: Array, samples: Array, length: float) -> Array:
        return self.transport.delta + length * (np.arange(len(choices)) == term)[:, None]

    def plan(self, samples: Array, mass: Array, choices: Array, steps: Array) -> TransportPlan:
        rows, loss = self.ambiguity_set.rows[samples], self.sampled_loss.loss
        n_columns = self.ambiguity_set.samples.shape[1]
        if len(loss) == 1:
            moves = self._moves(loss[0], choices[0], steps[0], rows)
            directions = np.zeros((len(moves.directions), n_columns))
            directions[:, loss[0].columns] = moves.directions
            return TransportPlan(rows, rows, mass, choices, replace(moves, directions=directions))
        vectors = np.zeros((len(rows), n_columns))
        for term, slots, step in zip(loss, choices, steps, strict=True):
            vectors[:, term.columns] += self._moves(term, slots, step, rows).vectors()
        return TransportPlan(rows, rows, mass, choices, Moves.dense(vectors))

    def _moves(self, term: Pieces, slots: Array, steps: Array, rows: Array) -> Moves:
        """The moves up the pieces in these slots, in the term's own columns."""
        pieces = term.piece_in(slots, rows)
        directions = self.transport.norm.on(term.columns).steepest(term.directions)
        return Moves(steps * np.sign(term.factors)[pieces], term.score_of[pieces], directions)


class LogisticChords(AlongSlopes):
    """Logistic loss under a curved penalty, through `count` chords that lie just above it.

    A sample's best move can be either of two local maxima. The chords find the global one.
    """

    def __init__(self, sampled_loss: SampledLoss, count: int | None = None) -> None:
        super().__init__(sampled_loss)
        self.margins = sampled_loss.levels[0][1, self.ambiguity_set.active]
        # The chords' error falls as count⁻². Keep it near 1e-8 of the loss.
        count = count or 2 ** int(np.clip(np.ceil(14.5 - np.log2(sampled_loss.size + 1e-300) / 2), 15, 20))
        self.slopes, self.intercepts = logistic.fine_chords(count)

    def reply(self, price: float) -> CTransformValue:
        from scipy.optimize import isotonic_regression

        gains = self.steepest * self.slopes
        heights = self.intercepts + self.transport.conjugate(gains, price)
        if not np.isfinite(heights[-1]):
            return CTransformValue(
                price, self.margins + np.inf, self.margins + np.inf, [np.zeros(len(self.margins), int)]
            )
        # The margins at which the best chord changes are the slopes of the heights' concave hull.
        widths = np.diff(self.slopes)
        changes = isotonic_regression(-np.diff(heights) / widths, weights=widths).x
        best = np.searchsorted(changes, self.margins)
        costs = self.transport.cost(self._steps(gains[best], price))
        return CTransformValue(price, self.slopes[best] * self.margins + heights[best], costs, [best])

    def differ(self, one: CTransformValue, other: CTransformValue) -> Array:
        return np.abs(one.choices[0] - other.choices[0]) > 2

    def steps(self, reply: CTransformValue) -> Array:
        return self._steps(self.steepest * self.slopes[reply.choices[0]], reply.price)[None, :]

    def plan(self, samples: Array, mass: Array, choices: Array, steps: Array) -> TransportPlan:
        return super().plan(samples, mass, np.ones_like(choices), steps)


def _columns_of(values: Array, samples: slice) -> Array:
    """The entries of these samples along the second axis, or the one entry that all samples share."""
    return values if values.shape[1] == 1 else values[:, samples]


def empty_slots(n_slots: int, n_samples: int) -> Array:
    """Room for each sample's slot, in the smallest type that holds it."""
    return np.empty(n_samples, np.min_scalar_type(-n_slots))


def best_slots(levels: Array, conjugates: Array) -> tuple[Array, Array]:
    """The maximum of levels + boosts over slots, and where it is."""
    if len(levels) > 100 or levels.shape[1] < 500:
        boosted = levels + conjugates
        return boosted.max(axis=0), boosted.argmax(axis=0)
    # On many samples, argmax along a short first axis is several times slower than this.
    best, slots = levels[0] + conjugates[0], np.zeros(levels.shape[1], np.int8)
    rival = np.empty_like(best)
    for slot in range(1, len(levels)):
        np.add(levels[slot], conjugates[slot], out=rival)
        np.maximum(slots, (rival > best).view(np.int8) * np.int8(slot), out=slots)
        np.maximum(best, rival, out=best)
    return best, slots


def _chosen(values: Array, slots: Array) -> Array:
    return values[:, 0].take(slots) if values.shape[1] == 1 else values[slots, np.arange(len(slots))]


def c_transform_of(sampled_loss: SampledLoss, support_prices: Sequence[Array | None] = ()) -> CTransform:
    """The c-transform. Without multipliers for the support it ignores the support: an upper bound."""
    ambiguity_set = sampled_loss.ambiguity_set
    if ambiguity_set.arcs is not None:
        return _AlongArcs(sampled_loss)
    if ambiguity_set.transport is None:
        return _Still(sampled_loss)
    if sampled_loss.loss[0].smooth and not logistic.has_finite_program(ambiguity_set.without_support()):
        return LogisticChords(sampled_loss)
    return AlongSlopes(sampled_loss, support_prices)
