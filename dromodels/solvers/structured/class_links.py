"""One sample's level among K classes, as a function of its local coordinates (v, g, λ).

v holds the K scores. gₖ is the most that a move of length 1 adds to class k's lead over the sample's own class y.

    hinge      maxₖ [vₖ + (k ≠ y) + max over t of (gₖ t − λ cost(t))] − v_y
    logistic   max over t of [log Σₖ exp(vₖ + gₖ t) − λ cost(t)] − v_y

The first is the c-transform. The second lets every rival gain its most at once, so where samples move a finite distance
it lies above the c-transform. Arrays have one row a class and one column a sample.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY
from dromodels.solvers.structured.margin_levels import KINK_WIDTH_EXPONENT, best_moves, has_fixed_step
from dromodels.solvers.structured.rounding import Maximum, ShareEstimates, rounded_maximum

# A step towards a best distance that changes no lead by more than this is the last.
_ROOT_TOLERANCE = 1e-6
_MOST_ROOT_STEPS = 25
# A Newton step that changes a lead by more than this could cross to another local maximum.
_LONGEST_NEWTON_STEP = 1.0
# The equation's derivative vanishes where two roots merge. This floor bounds a step and the curvature there.
_LEAST_DERIVATIVE = 0.02
# Two best distances that differ by less than this in every lead are the same.
_DISTINCT_ROOTS = 1e-2


class Branch(NamedTuple):
    """A way for samples to move: the share of their mass on each class's piece, and that piece's move and its cost.

    In the pieces' values, its Hessian is diag(D) − D Dᵀ / ΣD for the `scaling` D.
    """

    shares: Array
    scaling: Array
    steps: Array
    costs: Array


class RankOne(NamedTuple):
    """The part curvature · u uᵀ of each sample's Hessian, with a column u in (v, g, λ) for each."""

    curvatures: Array
    vectors: Array


@dataclass(eq=False)
class LocalLevels:
    """A Hessian also has gain_curvatures[k] · u uᵀ for each class, where u = (1, −gₖ / λ) in (gₖ, λ)."""

    values: Array
    branches: list[Branch]
    rank_ones: list[RankOne] = field(default_factory=list)
    gain_curvatures: Array | None = None
    maximum: Maximum | None = None


def local_gradients(branches: list[Branch]) -> Array:
    """In (v, g, λ), without the term −v_y."""
    by_branch = [[shares, shares * steps, -(shares * costs).sum(axis=0)] for shares, _, steps, costs in branches]
    return np.sum([np.vstack(parts) for parts in by_branch], axis=0)


@dataclass(eq=False)
class ClassLink(ABC):
    """`transport` is None if no move changes the levels."""

    transport: Transport | None
    is_own_class: Array

    @abstractmethod
    def levels(self, leads: Array, gains: Array, price: float, mu: float) -> LocalLevels:
        """`leads` are the scores less that of the sample's own class."""

    def branches_for_hessian(self, levels: LocalLevels) -> list[Branch]:
        return levels.branches

    def update_duals(self, levels: LocalLevels, changes: Array) -> None:
        """`changes` are those of (v, g, λ) in a full Newton step."""
        return

    def with_estimates(self, levels: LocalLevels) -> LocalLevels:
        """The levels with any running estimates in place of their shares."""
        return levels


@dataclass(eq=False)
class HingeLink(ClassLink):
    estimates: ShareEstimates = field(default_factory=ShareEstimates)

    def levels(self, leads: Array, gains: Array, price: float, mu: float) -> LocalLevels:
        moves = best_moves(self.transport, gains, price)
        maximum = rounded_maximum(leads + ~self.is_own_class + moves.conjugates, mu)
        branch = Branch(maximum.shares, maximum.shares / maximum.slacks, moves.steps, moves.costs)
        return LocalLevels(maximum.values, [branch], [], maximum.shares * moves.step_derivatives, maximum)

    def branches_for_hessian(self, levels: LocalLevels) -> list[Branch]:
        assert levels.maximum is not None
        return [levels.branches[0]._replace(scaling=self.estimates.scaling(levels.maximum))]

    def update_duals(self, levels: LocalLevels, changes: Array) -> None:
        assert levels.maximum is not None
        (branch,) = levels.branches
        scores, gains = np.split(changes[:-1], 2)
        self.estimates.update(levels.maximum, scores + branch.steps * gains - branch.costs * changes[-1])

    def with_estimates(self, levels: LocalLevels) -> LocalLevels:
        assert levels.maximum is not None
        shares = self.estimates.applied_to(levels.maximum).shares
        return replace(levels, branches=[levels.branches[0]._replace(shares=shares)])


class SoftmaxLink(ClassLink):
    """Under a curved cost a short and a long move can both be local maxima. The kink where they tie is rounded."""

    def levels(self, leads: Array, gains: Array, price: float, mu: float) -> LocalLevels:
        transport = self.transport
        if transport is None or has_fixed_step(transport):
            distance = 0.0 if transport is None else transport.delta
            values, shares = _softmax(leads + distance * gains)
            return LocalLevels(
                values, [Branch(shares, shares, np.full(shares.shape, distance), np.zeros(shares.shape))]
            )
        steepest = gains.max(axis=0)
        nearest = _best_distances(transport, leads, gains, price, np.full(len(steepest), transport.delta))
        farthest = _best_distances(transport, leads, gains, price, transport.step(steepest, price))
        short = _at_local_maximum(transport, leads, gains, price, nearest)
        has_kink = np.abs(farthest - nearest) * steepest > _DISTINCT_ROOTS
        if not has_kink.any():
            return short
        long = _at_local_maximum(transport, leads, gains, price, np.where(has_kink, farthest, nearest))
        return _rounded_maximum_of(short, long, np.where(has_kink, mu**KINK_WIDTH_EXPONENT, 0.0))


def _softmax(leads: Array) -> tuple[Array, Array]:
    """log Σₖ exp(leadₖ) and its gradient."""
    top = leads.max(axis=0)
    exponentials = np.exp(leads - top)
    totals = exponentials.sum(axis=0)
    return top + np.log(totals), exponentials / totals


def _best_distances(transport: Transport, leads: Array, gains: Array, price: float, starts: Array) -> Array:
    """The root of t = step(mean gain at t) that is nearest to each start. Plain iteration would never overshoot it."""
    distances = starts.copy()
    samples = np.arange(len(starts))
    for _ in range(_MOST_ROOT_STEPS):
        some_gains = gains[:, samples]
        _, shares = _softmax(leads[:, samples] + some_gains * distances[samples])
        mean = (shares * some_gains).sum(axis=0)
        variance = (shares * (some_gains - mean) ** 2).sum(axis=0)
        moves = best_moves(transport, mean, price)
        plain = moves.steps - distances[samples]
        steepest = np.maximum(some_gains.max(axis=0), TINY)
        longest = np.maximum(np.abs(plain), _LONGEST_NEWTON_STEP / steepest)
        change = np.clip(
            plain / np.maximum(1 - variance * moves.step_derivatives, _LEAST_DERIVATIVE), -longest, longest
        )
        distances[samples] = np.maximum(distances[samples] + change, transport.delta)
        samples = samples[np.abs(change) * steepest > _ROOT_TOLERANCE]
        if not len(samples):
            break
    return distances


def _at_local_maximum(transport: Transport, leads: Array, gains: Array, price: float, distances: Array) -> LocalLevels:
    """The rank-one term is the distance's own response, by the implicit function theorem."""
    values, shares = _softmax(leads + gains * distances)
    costs = transport.cost(distances)
    mean = (shares * gains).sum(axis=0)
    covariances = shares * (gains - mean)
    step_derivatives = best_moves(transport, mean, price).step_derivatives
    derivative = np.maximum(1 - (covariances * gains).sum(axis=0) * step_derivatives, _LEAST_DERIVATIVE)
    response = RankOne(
        step_derivatives / derivative, np.vstack([covariances, shares + distances * covariances, -mean / price])
    )
    branch = Branch(shares, shares, np.broadcast_to(distances, shares.shape), np.broadcast_to(costs, shares.shape))
    return LocalLevels(values - price * costs, [branch], [response])


def _rounded_maximum_of(short: LocalLevels, long: LocalLevels, widths: Array) -> LocalLevels:
    """s + (d + √(d² + width²)) / 2, where d is the lead of the long move."""
    lead = long.values - short.values
    size = np.hypot(lead, widths)
    fractions = np.where(widths > 0, (1 + lead / np.maximum(size, TINY)) / 2, 0.0)
    jump = local_gradients(long.branches) - local_gradients(short.branches)
    rank_ones = [RankOne(2 * fractions * (1 - fractions) / np.maximum(size, TINY), jump)]
    branches = []
    for levels, part in ((short, 1 - fractions), (long, fractions)):
        (branch,) = levels.branches
        (response,) = levels.rank_ones
        branches.append(branch._replace(shares=part * branch.shares, scaling=part * branch.scaling))
        rank_ones.append(response._replace(curvatures=part * response.curvatures))
    return LocalLevels(short.values + (lead + size) / 2, branches, rank_ones)
