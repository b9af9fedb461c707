"""The c-transform of a sum of squares, whose terms each move coordinates of their own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransformValue, CurvedTransform
from dromodels.losses.growth import as_quadratic
from dromodels.losses.square_moves import AlongScore, SquareMoves

# Where the supremum is only approached, this mass is sent far away. What that misses falls as its root.
VANISHING_UNDER_SQUARE = 1e-20
# The last moves leave this share of the budget unspent, so that rounding does not take them over it.
_BUDGET_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class _Value(CTransformValue):
    """`steps` are those of each term."""

    steps: Sequence[Array] = ()


class SquaresTransform(CurvedTransform):
    """`losses` are those at the samples of positive weight. The steps are those of each term, one after another."""

    def __init__(
        self, ambiguity_set: AmbiguitySet, transport: Transport, losses: Array, terms: Sequence[SquareMoves]
    ) -> None:
        super().__init__(ambiguity_set)
        self.transport = transport
        self.losses = losses
        self.terms = terms
        self.lowest_price = max(term.lowest_price for term in terms)
        n_columns = ambiguity_set.samples.shape[1]
        self.first_steps = np.cumsum([0] + [1 if isinstance(term, AlongScore) else n_columns for term in terms])

    def at(self, price: float) -> CTransformValue:
        values = self.losses.copy()
        costs = np.zeros(len(values))
        steps = []
        for term in self.terms:
            best = term.best(price)
            if best is None:
                return _Value(
                    price, np.full(len(values), np.inf), steps=[np.zeros((self.first_steps[-1], len(values)))]
                )
            values += best.net_gains
            costs += best.costs
            steps.append(best.steps)
        return _Value(price, values, costs, steps=steps)

    def typical_price(self) -> float:
        """It is exact for one square under a Wasserstein ball of order 2."""
        transport = self.transport
        budget = self.ambiguity_set.budget
        weights = self.ambiguity_set.reweighting_stage.positive_weights
        gain = math.sqrt(sum(weights @ term.gains_at_samples() ** 2 for term in self.terms))
        distance = transport.delta + transport.reach(budget)
        growth = 2 * distance * max(term.score_gain for term in self.terms) ** 2
        return max((gain + growth) / transport.marginal_cost(budget), self.lowest_price)

    def steps(self, value: CTransformValue) -> Array:
        assert isinstance(value, _Value)
        return np.vstack(value.steps)

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        by_term = np.split(atoms.steps, self.first_steps[1:-1])
        moves = [term.moves(steps) for term, steps in zip(self.terms, by_term, strict=True)]
        total = moves[0] if len(moves) == 1 else Moves.dense(sum(each.vectors() for each in moves))  # type: ignore[arg-type]
        return TransportPlan(rows, rows, atoms.mass, np.zeros((1, len(rows)), np.intp), total)

    def plan_at_lowest_price(self, atoms: Atoms, unspent: float) -> TransportPlan:
        """There the steepest square grows just as fast as a quadratic cost, so the budget goes into its moves."""
        quadratic = as_quadratic(self.transport)
        number = max(range(len(self.terms)), key=lambda each: self.terms[each].lowest_price)
        term = self.terms[number]
        if quadratic is None:
            return self.plan(atoms)
        step = self.first_steps[number]
        delta = self.transport.delta
        mean_square = unspent * (1 - _BUDGET_ROUNDING) / quadratic.curvature
        if isinstance(term, AlongScore) and not quadratic.slope:
            beyond = np.sqrt((np.abs(atoms.steps[step]) - delta) ** 2 + mean_square)
            atoms.steps[step] = np.copysign(delta + beyond, atoms.steps[step])
            return self.plan(atoms)
        # The cost's linear part is wasted, as is the climb away from a side. A vanishing mass pays next to none of it.
        order = np.append(np.arange(len(atoms.mass)), atoms.mass.argmax())
        atoms = Atoms(atoms.samples[order], atoms.mass[order], atoms.choices[:, order], atoms.steps[:, order])
        atoms.mass[-1] *= VANISHING_UNDER_SQUARE
        direction = np.ones(1) if isinstance(term, AlongScore) else self.transport.norm.steepest(term.open_slope)[0]
        atoms.steps[step : step + len(direction), -1] = math.sqrt(mean_square / atoms.mass[-1]) * direction
        return replace(self.plan(atoms), attained=False)
