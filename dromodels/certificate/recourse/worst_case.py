"""Closes the bounds on a recourse's worst case.

From below: the worst case among the atoms found so far, whose price λ says where to look for more (Kelley's method).
From above, once that finds nothing: the dual objective at that price, with a c-transform that is proved.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.reweighting_stages import Prices
from dromodels.certificate.bounds import closed_gap
from dromodels.certificate.recourse.atoms import AtomTable
from dromodels.certificate.recourse.proofs import CELLS_FOR_A_BRACKET, has_proofs, outer_recourse, proved_levels
from dromodels.controls import DEFAULT_GAP, current_controls
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.max_affine import NOT_SEPARABLE
from dromodels.results.solution import ROUNDING, Solution, Status
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.tail_search import best_dual_point, tail_values
from dromodels.solvers.recourse.affine_rules import levels_under
from dromodels.solvers.recourse.cut_rows import recourse_at
from dromodels.solvers.recourse.failures import known_failures, prove_no_other_failures, search_for_failures
from dromodels.solvers.recourse.loss import SampledRecourse
from dromodels.solvers.recourse.searching import far_out, search, total_levels

# The first search is at the master's price, and the next at most this factor away. Each time that stops a step, the
# factor is raised to this power.
_FIRST_FACTOR = 1.001
_FACTOR_POWER = 8
_LARGEST_FACTOR = 16.0
# A conic solver's price is this exact, relatively.
_COST_MARGIN = 3e-8
_MOST_ROUNDS = 200
_WIDE_GAP = 0.1
# A master that is this many of our gaps short of the worst case will be cut off.
_REFUTING_GAPS = 10
# A linear program resolves no less than a gap of this share of its value.
_LEVEL_SHARE = 1e-2
# A supremum that is only approached needs ever less mass, ever farther out.
_FARTHER = 100.0


def _wanted_gap() -> float:
    """The worst case's share of the solve's gap."""
    return max(closed_gap(), (current_controls().gap - DEFAULT_GAP) / 4)


class RecourseBounds:
    """The bounds at one decision. `price` is that of the loss itself, and a CVaR's dual has `steepness` times that.

    `upper` holds at `threshold`. An `obstacle` says why it may stay above the worst case.
    """

    def __init__(
        self, sampled: SampledRecourse, cvar_level: float | None, deadline: Deadline, most_cells: float = math.inf
    ) -> None:
        self.sampled = sampled
        self.ambiguity_set = sampled.ambiguity_set
        self.cvar_level = cvar_level
        self.steepness = 1.0 if cvar_level is None else 1 / (1 - cvar_level)
        self.deadline = deadline
        self.most_cells = most_cells
        self.gap = _wanted_gap()
        self.atoms = AtomTable(sampled, cvar_level)
        self.upper = math.inf
        self.threshold = 0.0
        self.obstacle = ""
        self._factor = _FIRST_FACTOR
        self._distance = 1.0

    @classmethod
    def of(
        cls, sampled: SampledRecourse, cvar_level: float | None, deadline: Deadline, most_cells: float = math.inf
    ) -> "RecourseBounds | None":
        """None if some outcome in reach has no recourse.

        One proof is made. Only if that leaves a wide gap is it closed at once.
        """
        bounds = cls(sampled, cvar_level, deadline, most_cells)
        bounds._start()
        if not bounds._has_recourse_everywhere():
            return None
        bounds._search_until_closed()
        bounds._prove()
        if bounds.upper - bounds.point.attained > _WIDE_GAP * bounds._size:
            bounds.close()
        return bounds

    @classmethod
    def at(cls, term: RiskTerm, x: Array, deadline: Deadline) -> "RecourseBounds | None":
        """Those of a block. They are closed unless they show that x's own bound is too low, so that x will change."""
        sampled = recourse_at(term, x)
        findings = sampled.loss.findings
        entries = term.entries.at(x)
        if findings.bounded_at is None or not np.allclose(entries, findings.bounded_at, ROUNDING, 0):
            findings.bounds = cls.of(sampled, term.cvar_level, deadline)
            findings.bounded_at = entries
        bounds = findings.bounds
        if bounds is not None:
            bounds.deadline = deadline
            bounds.gap = _wanted_gap()
            if bounds.point.attained - x[term.bound] <= _REFUTING_GAPS * bounds.gap * bounds._size:
                bounds.close()
        return bounds

    def close(self) -> None:
        """Search and prove by turns, for as long as a proof finds a worse move."""
        for _ in range(_MOST_ROUNDS):
            if self._is_closed or self.deadline.passed:
                return
            self._heed_steeper_piece()
            if self._seems_closed:
                return
            earlier = self.upper, self.point.attained
            self._search_until_closed()
            self._prove()
            if (self.upper, self.point.attained) == earlier:
                return

    def solution(self, names: Sequence[str] | None) -> Solution:
        self.close()
        distribution = self.atoms.distribution(self.point, self.sampled.losses, names)
        lower = -math.inf if distribution is None else distribution.expected_loss
        scale = max(self._size, abs(self.point.attained))
        found = Solution.on_scale(lower, self.upper, scale, distribution=distribution, solver="recourse")
        is_bracket = self.obstacle and found.status != Status.OPTIMAL
        return replace(found, status=Status.FEASIBLE, notes=(self.obstacle,)) if is_bracket else found

    # From below

    def _start(self) -> None:
        sampled = self.sampled
        self.typical_price = sampled.typical_price(np.nan_to_num(sampled.losses[self.ambiguity_set.active], posinf=0.0))
        self._set_price(sampled.loss.findings.price or self.typical_price)
        by_term = [search(stage, self.price) for stage in sampled.stages]
        self.best = [found[0] for found in by_term]
        self.atoms.add([found[-1] for found in by_term])
        if max(map(len, by_term)) > 1:
            self.atoms.add(self.best)

    def _set_price(self, price: float) -> None:
        """Just below a recourse's own slope, the best move of an uncertain cost is endless."""
        has_costs = any(stage.term.cost_slopes is not None for stage in self.sampled.stages)
        self.price = self.sampled.usable_price(price, self.typical_price) * (1 + _COST_MARGIN * has_costs)

    def _heed_steeper_piece(self) -> None:
        """A proof may have found a piece that makes our price too low. The far atoms then start anew, along that."""
        if self.ambiguity_set.transport_stage.draws_on_budget and self.price < self.sampled.lowest_price:
            self._distance = 1.0
            self._set_price(self.price)
            self._add_best_moves()

    def _add_best_moves(self) -> None:
        self.best = [search(stage, self.price)[0] for stage in self.sampled.stages]
        self.atoms.add(self.best)

    def _has_recourse_everywhere(self) -> bool:
        """False if a failure is found. If none is ruled out either, only an outer ball or rules give an upper bound."""
        stages = self.sampled.stages
        for stage, responses in zip(stages, self.best, strict=True):
            search_for_failures(stage, responses.points[responses.breaches > 0])
        if any(known_failures(self.sampled)) or not np.isfinite(self.sampled.losses).all():
            return False
        self.is_always_served = all(prove_no_other_failures(stage, self.deadline) for stage in stages)
        return not any(known_failures(self.sampled))

    def _search_until_closed(self) -> None:
        """Add atoms until those at the price of their own worst case add nothing, or time is up."""
        transport_stage = self.ambiguity_set.transport_stage
        for _ in range(_MOST_ROUNDS):
            self.point = self.atoms.best_dual_point()
            if not transport_stage.draws_on_budget:
                self.price = self.point.prices.of_budget / self.steepness
            if (
                self._seems_closed
                or self.deadline.passed
                or not (transport_stage.draws_on_budget and self._take_step())
            ):
                return

    def _take_step(self) -> bool:
        """Search nearer to the atoms' price. Returns False if there is nothing more to try."""
        wanted = self.point.prices.of_budget / self.steepness
        lowest = self.sampled.lowest_price
        if wanted <= lowest and self.price <= lowest * (1 + 2 * _COST_MARGIN):
            return self._add_far_atoms()
        earlier = self.price
        self._set_price(float(np.clip(wanted, earlier / self._factor, earlier * self._factor)))
        if not earlier / self._factor <= wanted <= earlier * self._factor:
            self._factor = min(self._factor**_FACTOR_POWER, _LARGEST_FACTOR)
        if math.isclose(self.price, earlier, rel_tol=ROUNDING):
            return False
        self._add_best_moves()
        return True

    def _add_far_atoms(self) -> bool:
        """At the lowest price, moves along the steepest piece spend what is left of the budget."""
        stages = self.sampled.stages
        steepest = int(np.argmax([stage.endless_moves[1].gains.max(initial=0.0) for stage in stages]))
        weights = self.ambiguity_set.reweighting_stage.positive_weights
        distances = 2 * self._distance * self.steepness * self.ambiguity_set.common_distance / weights
        far = far_out(stages[steepest], self.price, distances)
        self.atoms.add([far if number == steepest else responses for number, responses in enumerate(self.best)])
        self._distance *= _FARTHER
        return self._distance < 1 / ROUNDING

    # From above

    def _prove(self) -> None:
        """Lower the upper bound. Worse moves that a proof finds join the atoms."""
        stages = self.sampled.stages
        # That bound is the cheapest, and has a chance only at the lowest price.
        if self.price <= self.sampled.lowest_price * _FIRST_FACTOR:
            self._bound_by_steepest_slope()
        if self._is_closed:
            return
        if not self.obstacle:
            can_prove = self.is_always_served and has_proofs(stages, self.price, self.deadline)
            if can_prove:
                self._bound_by_each_transform()
            if not can_prove or any(stage.memory.has_too_many_cells for stage in stages):
                self.obstacle = NOT_SEPARABLE
                self._bound_by_outer_ball()
                self._bound_by_rules()
        if self.obstacle or self.upper == math.inf or self.deadline.passed:
            self._bound_by_steepest_slope()
        self.atoms.remember_worst(self.point)

    def _bound_by_each_transform(self) -> None:
        stages = self.sampled.stages
        allowance = self.gap * self._size / (2 * self.steepness * len(stages))
        self.best = [responses.take(np.arange(len(responses.costs))) for responses in self.best]
        proofs = zip(stages, self.best, strict=True)
        by_term = [proved_levels(*each, self.price, allowance, self.deadline, self.most_cells) for each in proofs]
        levels = np.sum(by_term, axis=0)
        self._keep(self._dual_value(levels), self.point.threshold)
        self.atoms.add(self.best)
        self.point = self.atoms.best_dual_point()
        # What the proof found can move a CVaR's threshold.
        self._keep(self._dual_value(levels), self.point.threshold)

    def _bound_by_steepest_slope(self) -> None:
        transport = self.ambiguity_set.transport
        if transport is not None and math.isfinite((transform := self.sampled.c_transform_by_norm(transport)).gain):
            found = best_dual_point(self.sampled, transform, self.cvar_level, self.deadline)
            self._keep(self.ambiguity_set.dual_value(found.values, found.prices), found.threshold)

    def _bound_by_outer_ball(self) -> None:
        if self.ambiguity_set.transport is None or self.sampled.stages[0].mover.is_separable:
            return
        most_cells = CELLS_FOR_A_BRACKET * len(self.ambiguity_set.rows)
        outer = RecourseBounds.of(outer_recourse(self.sampled), self.cvar_level, self.deadline, most_cells)
        if outer is not None:
            self._keep(outer.upper, outer.threshold)

    def _bound_by_rules(self) -> None:
        rules = self.sampled.loss.findings.rules
        if rules is not None and (levels := levels_under(rules, self.sampled.stages[0])) is not None:
            self._keep(self._dual_value_at(levels, rules.price, rules.threshold), rules.threshold)

    def _keep(self, upper: float, threshold: float) -> None:
        if upper < self.upper:
            self.upper = upper
            self.threshold = threshold

    # Between the two

    @property
    def _is_closed(self) -> bool:
        return self.upper - self.point.attained <= self.gap * self._size

    @property
    def _seems_closed(self) -> bool:
        """Whether the gap would be closed if the best responses were proved."""
        return self._dual_value(total_levels(self.best, self.price)) - self.point.attained <= self.gap * self._size / 4

    def _dual_value(self, levels: Array) -> float:
        """The dual objective for these c-transforms, at our price and the atoms' threshold."""
        return self._dual_value_at(levels, self.price, self.point.threshold)

    def _dual_value_at(self, levels: Array, price: float, threshold: float) -> float:
        if not levels.max() < math.inf:
            return math.inf
        price *= self.steepness
        values = levels if self.cvar_level is None else tail_values(levels, threshold, self.cvar_level)
        shift = self.ambiguity_set.reweighting_stage.best(values, price).shift
        return self.ambiguity_set.dual_value(values, Prices(price, shift))

    @property
    def _size(self) -> float:
        """How much of the worst case depends on the outcome and on the ball."""
        weights = self.ambiguity_set.weights
        losses = self.sampled.losses
        mean = weights @ losses
        attained = self.point.attained
        return float(weights @ np.abs(losses - mean) + abs(attained - mean)) + _LEVEL_SHARE * abs(attained)
