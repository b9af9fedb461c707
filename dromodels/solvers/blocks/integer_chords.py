"""A block that depends on one integer alone, as an item's cost does on its stock, by its chords.

The worst case is convex in the decision. So the line through its values at k and k + 1 lies below it at every whole
number, and above it in between. These rows are linear under any ball, and tighter than the dual with fractions. Under
a shared capacity, the master often needs no branching at all.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import TransportPlan, mixture
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.loss import SampledLoss
from dromodels.losses.tail import tail_of, tail_probabilities
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.integer_ties import Tie
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.blocks.tail_search import best_dual_point, exact_c_transform
from dromodels.solvers.conic.program import Program
from dromodels.solvers.structured.attack import worst_plan

# As a share of the losses' distance from the threshold. The searches are exact enough to tell such sides apart.
_THRESHOLD_STEP = 1e-6
# A tangent from far out must not cut off the optimum by the last digits of its large value.
_ROUNDING = 1e-13
# The first search goes downhill by these steps.
_STEPS = 30 ** np.arange(1, 6)


class _Line(NamedTuple):
    """It has this value at the whole number `start`."""

    start: int
    value: float
    slope: float

    def at(self, decision: float) -> float:
        return self.value + self.slope * (decision - self.start)


class IntegerChords(Relaxation):
    """`tie` says how the integer decides the loss's one column."""

    def __init__(self, term: RiskTerm, tie: Tie, program: Program, deadline: Deadline) -> None:
        super().__init__(term, program.n_columns)
        self.deadline = deadline
        self.column = tie.integer
        is_in_loss = np.arange(program.n_columns) == term.entries.columns[0]
        self.origin = tie.start * is_in_loss
        self.unit_step = tie.step * is_in_loss
        # Its pieces are the changes of the loss's pieces in a unit step.
        self.changes = term.loss_with(term.entries.along(self.unit_step)).on(term.ambiguity_set)
        self.tangents: dict[int, _Line] = {}
        self.chords: dict[int, _Line] = {}
        self.first_lines = self._bracket(program.lower[self.column], program.upper[self.column])

    @classmethod
    def of(
        cls, term: RiskTerm, ties: Mapping[int, Tie], program: Program, deadline: Deadline
    ) -> "IntegerChords | None":
        columns = np.unique(term.entries.columns).tolist()
        if not (len(columns) == 1 and columns[0] in ties and term.has_free_threshold):
            return None
        sampled_loss = term.loss_with(term.entries.constants).on(term.ambiguity_set)
        return None if exact_c_transform(sampled_loss) is None else cls(term, ties[columns[0]], program, deadline)

    def _bracket(self, lower: float, upper: float) -> list[_Line]:
        """Tangents on both sides of the least value. With one alone, a master spends all on one block a round."""
        near = far = self._tangent_at(math.floor(np.clip(0.0, lower, upper)))
        for step in _STEPS:
            decision = math.floor(np.clip(far.start - step * np.sign(far.slope), lower, upper))
            near, far = far, self._tangent_at(decision)
            if far is near or far.slope * near.slope <= 0:
                break
        return [near, far]

    def _tangent_at(self, decision: int) -> _Line:
        """The mean of fixed pieces under one distribution, which is below the worst case however exact that is."""
        if decision in self.tangents:
            return self.tangents[decision]
        sampled_loss = self.term.loss_at(self.origin + decision * self.unit_step).on(self.term.ambiguity_set)
        level = self.term.cvar_level
        if level is None:
            plan = worst_plan(sampled_loss, self.deadline)
        else:
            plan = _worst_tail_plan(sampled_loss, level, self.deadline)
        plan = sampled_loss.with_tangent_cuts(plan)
        losses = sampled_loss.cut_values(plan)
        mass = plan.mass if level is None else tail_probabilities(losses, plan.mass, level)
        value = float(mass @ losses)
        slope = float(mass @ sampled_loss.cut_rates(plan, self.changes))
        self.tangents[decision] = _Line(decision, value - _ROUNDING * abs(value), slope)
        return self.tangents[decision]

    def _chord_from(self, start: int) -> _Line:
        """Far out, a difference of values is mostly rounding. The tangents' slopes are exact, and enclose it."""
        first = self._tangent_at(start)
        second = self._tangent_at(start + 1)
        return first._replace(slope=max(first.slope, min(second.value - first.value, second.slope)))

    def state(self, statement: Statement) -> None:
        starts, values, slopes = np.array([*self.first_lines, *self.chords.values()], float).T
        decision = Forms.of_columns(np.full(len(starts), self.column))
        statement.at_most("chord", (decision - starts) * slopes + values, self.bound)

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        decision = float(x[self.column])
        start = math.floor(decision)
        chord = self._chord_from(start)
        self.last_worst_case = chord.at(decision)
        if start in self.chords or not self.last_worst_case - x[self.term.bound] > tolerance * abs(chord.slope):
            return None
        self.chords[start] = chord
        return self.changed()


def _worst_tail_plan(sampled_loss: SampledLoss, level: float, deadline: Deadline) -> TransportPlan:
    """The tail's mass can jump at the best threshold, so the worst cases on its two sides are mixed."""
    ambiguity_set = sampled_loss.ambiguity_set
    transform = exact_c_transform(sampled_loss)
    assert transform is not None
    threshold = best_dual_point(sampled_loss, transform, level, deadline).threshold
    step = _THRESHOLD_STEP * np.abs(sampled_loss.losses[ambiguity_set.active] - threshold).mean()
    plans = []
    tail_masses = []
    for side in (threshold - step, threshold + step):
        plan = worst_plan(tail_of(sampled_loss.loss, ambiguity_set, side, level).on(ambiguity_set), deadline)
        plans.append(plan)
        tail_masses.append(plan.mass @ (sampled_loss.losses_at(plan) > side))
    share = np.clip((1 - level - tail_masses[1]) / max(tail_masses[0] - tail_masses[1], TINY), 0, 1)
    return mixture(plans, np.array([share, 1 - share]))
