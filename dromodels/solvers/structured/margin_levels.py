"""What the levels of all margin problems share.

A level depends on three numbers: the sample's margin m, the gain g ≥ ‖(β, −1)‖_* and the price λ.

    s(m, g, λ) = max over t ≥ 0 of link(m ± g t) − λ cost(t)

A link supplies s and its derivatives in (m, g, λ). The chain rule to the decision is here.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from dromodels.ambiguity.ambiguity_set import Transport
from dromodels.inputs import Array
from dromodels.solvers.structured.barrier_function import LevelFunction, Levels
from dromodels.solvers.structured.linear_algebra import TINY, weighted_gram
from dromodels.solvers.structured.margin_constraints import trading_costs
from dromodels.solvers.structured.margins import SecondMoves
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.side_constraints import SideConstraints

# The relative step of difference quotients of the best move. Newton's method needs only a fair Hessian, so penalties
# need not supply second derivatives.
DIFFERENCE_STEP = 1e-7
ALL_SAMPLES = slice(None)
# The kink is rounded over μ to this power. It lies where two computed values are equal, so with the width μ their
# rounding errors would decide how the mass splits.
KINK_WIDTH_EXPONENT = 0.7
# Two moves whose slopes differ by less than this are the same move, and have no kink between them.
_DISTINCT_SLOPES = 1e-6


class BestMoves(NamedTuple):
    """For each slope a: the maximum of a t − λ cost(t), the t that attains it, cost(t), and dt/da."""

    conjugates: Array
    steps: Array
    costs: Array
    step_derivatives: Array


def has_fixed_step(transport: Transport) -> bool:
    """Whether the best move is δ at every slope. Under a linear cost, a side constraint on λ sees to that."""
    return transport.is_hard or bool(transport.penalty.linear_rate)


def best_moves(transport: Transport | None, slopes: Array, price: float) -> BestMoves:
    zeros = np.zeros_like(slopes)
    if transport is None:
        return BestMoves(zeros, zeros, zeros, zeros)
    if has_fixed_step(transport):
        return BestMoves(transport.delta * slopes, zeros + transport.delta, zeros, zeros)
    steps = transport.step(slopes, price)
    differences = transport.step(slopes * (1 + DIFFERENCE_STEP), price) - steps
    step_derivatives = differences / np.maximum(DIFFERENCE_STEP * slopes, TINY)
    return BestMoves(transport.conjugate(slopes, price), steps, transport.cost(steps), step_derivatives)


class RankOneTerm(NamedTuple):
    """The part curvature · u uᵀ of the Hessians of the samples `rows`. `vectors` has a column u each, or one in all."""

    rows: Array | slice
    curvatures: Array
    vectors: Array


@dataclass(eq=False)
class MarginLevels(Levels):
    """`gradients` are in (m, g, λ), with one column a sample.

    A sample's Hessian is the sum of its `terms`, plus gain_curvature · u uᵀ for u = (0, 1, −g/λ).
    `shares`, `steps`, `second_moves` and `ray` describe the worst case, as in a `Saddle`.
    """

    gradients: Array
    terms: list[RankOneTerm]
    gain_curvatures: Array
    shares: Array
    steps: Array
    second_moves: SecondMoves | None
    ray: float = field(default=0.0, kw_only=True)


MarginLevelsT = TypeVar("MarginLevelsT", bound=MarginLevels)


class MarginLevelFunction(LevelFunction[MarginLevelsT]):
    """The state is (margins, g, λ). Derivatives are in (the preconditioner's coordinates, g, λ)."""

    def __init__(
        self,
        preconditioner: Preconditioner,
        origin: Array,
        constraints: SideConstraints,
        transport: Transport | None,
        price: float,
    ) -> None:
        margins = preconditioner.margins
        self.design = preconditioner.design
        self.margins = margins
        self.transport = transport
        gain = constraints.norm_bound / preconditioner.distance
        self.initial_state = np.concatenate([margins.at(origin), [gain, price]])
        identity = np.eye(len(constraints.norm_bound_row))
        decision_rows = identity[: preconditioner.n_coordinates]
        gain_row = constraints.norm_bound_row / preconditioner.distance
        self.coordinates = np.vstack([decision_rows, gain_row, identity[-1]])
        self.cost = margins.linear_cost() @ preconditioner.basis @ decision_rows
        self.cost += trading_costs(preconditioner, constraints)

    def state_change(self, step: Array) -> Array:
        return np.concatenate([-step[: len(self.design)] @ self.design, self.coordinates[-2:] @ step])

    def gradient(self, levels: MarginLevelsT, weights: Array) -> Array:
        return np.append(-(self.design @ (weights * levels.gradients[0])), levels.gradients[1:] @ weights)

    def hessian_terms(self, levels: MarginLevelsT) -> list[RankOneTerm]:
        return levels.terms

    def hessian(self, levels: MarginLevelsT, state: Array, mass: Array, outer_weights: Array | None) -> Array:
        terms = [term._replace(curvatures=mass[term.rows] * term.curvatures) for term in self.hessian_terms(levels)]
        if outer_weights is not None:
            terms.append(RankOneTerm(ALL_SAMPLES, outer_weights, levels.gradients))
        # Summing the terms in (m, g, λ) first leaves one pass over the design. Each sample needs its own row for m,
        # but the block for (g, λ) is needed only in total.
        margin_rows = np.zeros((3, len(mass)))
        gain, price = state[-2:]
        gain_vector = np.array([1, -gain / price])
        shared_block = (mass @ levels.gain_curvatures) * np.outer(gain_vector, gain_vector)
        for rows, curvatures, vectors in terms:
            weighted = vectors * curvatures
            margin_rows[:, rows] += weighted * vectors[0]
            shared_block += weighted[1:] @ np.broadcast_to(vectors, weighted.shape)[1:].T

        hessian = np.empty((len(self.coordinates), len(self.coordinates)))
        hessian[:-2, :-2] = weighted_gram(self.design, margin_rows[0])
        hessian[-2:, :-2] = -margin_rows[1:] @ self.design.T
        hessian[:-2, -2:] = hessian[-2:, :-2].T
        hessian[-2:, -2:] = shared_block
        return hessian


def take_rounded_maximum(levels: MarginLevels, long: MarginLevels, rows: Array, width: float) -> None:
    """At `rows`, raise s in place to s + (d + √(d² + width²)) / 2, where d is the lead of the `long` move."""
    lead = long.values - levels.values[rows]
    gradient_jump = long.gradients - levels.gradients[:, rows]
    has_kink = np.abs(gradient_jump[0]) > _DISTINCT_SLOPES
    rounded_size = np.hypot(lead, np.where(has_kink, width, TINY))
    fractions = (1 + lead / rounded_size) / 2

    levels.values[rows] += (lead + rounded_size) / 2
    levels.gradients[:, rows] += fractions * gradient_jump
    levels.gain_curvatures[rows] += fractions * (long.gain_curvatures - levels.gain_curvatures[rows])
    (short_term,) = levels.terms
    (long_term,) = long.terms
    short_term.curvatures[rows] *= 1 - fractions
    kink_curvatures = 2 * fractions * (1 - fractions) / np.maximum(rounded_size, width)
    levels.terms.append(RankOneTerm(rows, fractions * long_term.curvatures, long_term.vectors))
    levels.terms.append(RankOneTerm(rows, kink_curvatures, gradient_jump))
    levels.second_moves = SecondMoves(rows, fractions, long.shares, long.steps)
