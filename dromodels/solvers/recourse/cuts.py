"""What stands for a recourse in a master: Benders's cuts, at the points that the samples move to.

Let sample i move to z′ at the cost c, and let π be a vertex of the dual. For any ratio t of its mass to its weight,

    λ f*((sᵢ − ρ) / λ)  ≥  t (piece_π(x, z′) − λ c − ρ) − λ f(t),

which is linear in the decision and in both multipliers. So the master is a linear program under every ball. The cuts of
a group of samples are added up, so that it does not grow with the samples. It also holds one copy of the second stage,
at the samples' mean. That is the whole of the first master, which therefore solves the deterministic model.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dromodels.ambiguity.reweighting_stages import DivergenceReweighting
from dromodels.ambiguity.transport import TINY
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.master import Master
from dromodels.solvers.blocks.relaxation import DualRelaxation, Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.conic.backends import best_outcome
from dromodels.solvers.conic.program import Program
from dromodels.solvers.conic.sparse_rows import indicator, maxima_by, with_same_places
from dromodels.solvers.recourse.cut_rows import STRICTNESS, CutRows
from dromodels.solvers.recourse.cut_store import BASELINE, PRICE, THRESHOLD, CutStore, Rows
from dromodels.solvers.recourse.failures import known_failures, prove_no_other_failures, search_for_failures
from dromodels.solvers.recourse.loss import LEAST_PRICE, SampledRecourse
from dromodels.solvers.recourse.searching import Responses, search, total_levels
from dromodels.solvers.recourse.stating import Sides, StatedCopies

# A round adds at most about this many cuts of each kind.
_MOST_LEVELS = 200
_FEWEST_GROUPS = 4
# The price at which cuts are sought falls by at most this factor a step.
_PRICE_STEP = 8.0
# Moves that cost more than this many budgets give a cut that is needlessly steep.
_MOST_BUDGETS = 1e3
# Cuts cannot resolve a smaller share of the loss.
_LEAST_TOLERANCE = 1e-9


class RecourseCuts(DualRelaxation):
    """Each group has a level; or one for each term, in a plain expectation. `centre` is the point of the last cuts."""

    def __init__(self, term: RiskTerm, users: Program, deadline: Deadline) -> None:
        super().__init__(term, users.n_columns)
        self.rows = CutRows(term, users.n_columns)
        self.loss = self.rows.loss
        self.deadline = deadline
        self.cuts = CutStore(self.rows.columns, forgets=not users.integer.any())
        self.is_reweighted = term.ambiguity_set.reweighting_stage.draws_on_budget
        is_one_sum = self.is_reweighted or term.threshold is not None or self.loss.findings.history is not None
        self.n_parts = 1 if is_one_sum else self.loss.n_terms
        self.centre: Array | None = None
        self.last_point = np.zeros(0)
        self.at_mean = self._stated_at_mean()
        if any(part.cost_slopes is not None for part in self.loss.terms):
            # The recourse is then not convex in the outcome, and the mean gives only a place to start.
            found = best_outcome(Master(users.continuous(), [self.at_mean]).program, deadline)
            self.at_mean = Statement(users.n_columns)
            self._start_at(np.clip(0.0, users.lower, users.upper) if found is None or found.x is None else found.x)

    def _stated_at_mean(self) -> Statement:
        """By Jensen's inequality the worst case is no less."""
        statement = Statement(self.n_user_columns)
        ambiguity_set = self.term.ambiguity_set
        mean = ambiguity_set.weights @ ambiguity_set.samples
        total = Forms.of(0.0)
        for number, part in enumerate(self.loss.terms):
            sides = Sides.at(part.rhs, mean[None, part.columns], self.term.entries, self.n_user_columns)
            costs = part.variable_costs(mean[None, part.columns])
            total += StatedCopies(statement, f"mean {number}", part.program, sides).total_costs(costs)
        statement.at_most("mean", total, self.bound)
        return statement

    def state(self, statement: Statement) -> None:
        statement.start_from(self.at_mean)
        if self.centre is None:
            return
        price = self.state_price(statement)
        baseline = statement.variables("baseline", signed=True) if self.is_reweighted else Forms.of(0.0)
        self.scalars = (price, baseline, Forms.of(0.0) if self.term.threshold is None else self.threshold)
        self.levels = statement.variables("level", len(self.level_weights), signed=True)
        statement.at_most("bound", self.dual_objective(baseline + self.levels.mean(self.level_weights)), self.bound)
        self.cuts.state(statement, self.scalars, self.levels)

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        if self.centre is None:
            self._start_at(x)
            return self.changed()
        # The solver's tolerance can leave x where it was, in spite of the last cuts.
        if np.array_equal(x, self.last_point):
            return None
        point = np.concatenate([x[self.rows.columns], *(scalar.at(x) for scalar in self.scalars), [1.0]])
        levels = self.cuts.heeded(point, self.levels.at(x))
        self.cuts.age(point, levels)
        for is_final in self._approach(point):
            found = Rows.joined(list(self._rows_at(self.centre, is_final=is_final)))
            if self._add_violated(found, point, levels, max(tolerance, _LEAST_TOLERANCE)):
                self.last_point = x
                return self.changed()
        return None

    def _approach(self, point: Array) -> Iterator[bool]:
        """Move the centre to the point in steps, and say of each whether it is the last (Neame's smoothing).

        A master often tries the price 0, whose cuts are so steep that they spoil its scaling. Gentler ones will do.
        """
        assert self.centre is not None
        self.centre = (self.centre + point) / 2
        yield False
        wanted = max(point[PRICE], LEAST_PRICE * self.typical_price)
        while (price := self.centre[PRICE] / _PRICE_STEP) > wanted and self.loss.findings.price <= self.centre[PRICE]:
            self.centre = point.copy()
            self.centre[PRICE] = price
            yield False
        self.centre = point.copy()
        yield True

    def _start_at(self, x: Array) -> None:
        """Group the samples by their losses at x, and cut there."""
        self.centre = np.concatenate([x[self.rows.columns], [0.0, 0.0, -np.inf, 1.0]])
        sampled = self.rows.loss_at(self.centre)
        losses = sampled.rough_losses()
        n_groups = min(max(_MOST_LEVELS // self.n_parts, _FEWEST_GROUPS), len(losses))
        self.groups = indicator(losses.argsort().argsort() * n_groups // len(losses), n_groups).T.tocsr()
        self.level_weights = np.tile(
            self.groups @ self.term.ambiguity_set.reweighting_stage.positive_weights, self.n_parts
        )
        self.typical_price = sampled.typical_price(losses)
        self.centre[PRICE] = self.loss.findings.price or self.typical_price
        # A CVaR's level is at least its threshold too.
        for threshold in (-np.inf,) if self.term.threshold is None else (-np.inf, np.inf):
            self.centre[THRESHOLD] = threshold
            self.cuts.add(Rows.joined(list(self._rows_at(self.centre, is_final=False))))
        self.centre[THRESHOLD] = np.quantile(losses, self.term.cvar_level or 0.0)

    def _add_violated(self, found: Rows, point: Array, levels: Array, tolerance: float) -> bool:
        """Returns whether a limit is broken, or the bound is too low by more than the tolerance."""
        excess = found.excess(point, levels)
        is_limit = found.is_limit
        is_violated = excess > np.where(
            is_limit, _LEAST_TOLERANCE * found.sizes(point), tolerance * self.size / self.n_parts / 2
        )
        shortfall = self.level_weights @ maxima_by(found.levels[~is_limit], excess[~is_limit], len(levels), -np.inf)
        if not (is_violated[is_limit].any() or shortfall > tolerance * self.size):
            return False
        self.cuts.add(found.take(is_violated))
        return True

    def _rows_at(self, point: Array, *, is_final: bool) -> Iterator[Rows]:
        """The cuts that touch the dual's value at this point, and the limits that are known there."""
        sampled = self.rows.loss_at(point)
        price, by_term = self._responses(sampled, point)
        self.loss.findings.price = price
        yield from self._level_cuts(by_term, price, point[THRESHOLD])
        yield from self.rows.price_limits(sampled)
        self._look_for_failures(sampled, by_term, is_final=is_final)
        yield from self.rows.failure_limits(sampled)

    def _responses(self, sampled: SampledRecourse, point: Array) -> tuple[float, list[list[Responses]]]:
        """If they spend far more than the budget, those at a higher price that still overspend give a gentler cut."""
        if self.typical_price <= TINY:
            self.typical_price = sampled.typical_price(sampled.rough_losses())
        price = sampled.usable_price(point[PRICE], self.typical_price)
        by_term = [search(stage, price, is_thorough=False) for stage in sampled.stages]
        while self._budgets_spent(by_term, price, point[THRESHOLD]) > _MOST_BUDGETS:
            dearer = [search(stage, _PRICE_STEP * price, is_thorough=False) for stage in sampled.stages]
            if self._budgets_spent(dearer, _PRICE_STEP * price, point[THRESHOLD]) <= 1:
                break
            price *= _PRICE_STEP
            by_term = dearer
        return price, by_term

    def _budgets_spent(self, by_term: Sequence[Sequence[Responses]], price: float, threshold: float) -> float:
        ambiguity_set = self.term.ambiguity_set
        if not ambiguity_set.transport_stage.draws_on_budget:
            return 0.0
        costs = np.sum([found[0].costs for found in by_term], axis=0)
        is_counted = self._is_counted([found[0] for found in by_term], price, threshold)
        return (
            float(ambiguity_set.reweighting_stage.positive_weights[is_counted] @ costs[is_counted])
            / ambiguity_set.budget
        )

    def _is_counted(self, by_term: Sequence[Responses], price: float, threshold: float) -> Array:
        """In a CVaR, a sample below the threshold has that as its piece."""
        return total_levels(by_term, price) > (-np.inf if self.term.threshold is None else threshold)

    def _look_for_failures(
        self, sampled: SampledRecourse, by_term: Sequence[Sequence[Responses]], *, is_final: bool
    ) -> None:
        for stage, (best, *_) in zip(sampled.stages, by_term, strict=True):
            search_for_failures(stage, best.points[best.breaches > 0])
        may_fail = [stage for stage in sampled.stages if stage.may_fail_by_moves]
        if is_final and may_fail and not any(known_failures(sampled, STRICTNESS)):
            for stage in may_fail:
                prove_no_other_failures(stage, self.deadline)

    def _level_cuts(self, by_term: Sequence[Sequence[Responses]], price: float, threshold: float) -> Iterator[Rows]:
        """One set for the best responses, and one for the samples as they are. Both take the best masses."""
        levels = total_levels([found[0] for found in by_term], price)
        if self.term.threshold is not None and np.isfinite(threshold):
            levels = np.maximum(levels, threshold)
        mass = self.term.ambiguity_set.reweighting_stage.best(levels, price).mass
        self.size = self.changeable_size(levels, price) or float(np.abs(levels).mean())
        for kind in (0, -1)[: max(map(len, by_term))]:
            coefficients = self._summed([found[kind] for found in by_term], mass, price, threshold)
            yield Rows(coefficients / self.level_weights[:, None], np.arange(len(coefficients)))

    def _summed(self, by_term: Sequence[Responses], mass: Array, price: float, threshold: float) -> Array:
        """The cut of each level."""
        if (history := self.loss.findings.history) is not None:
            history.layers.append(by_term)
        is_counted = self._is_counted(by_term, price, threshold)
        totals = with_same_places(self.groups, (mass * is_counted)[self.groups.indices])
        parts = []
        for number, responses in enumerate(by_term):
            outcomes = np.column_stack([responses.points, np.ones(len(mass))])
            parts.append(self.rows.pieces(number, responses.vertices, outcomes, totals))
            parts[-1][:, PRICE] = -(totals @ responses.costs)
        if self.n_parts > 1:
            return np.concatenate(parts)
        coefficients = np.sum(parts, axis=0)
        coefficients[:, THRESHOLD] = self.groups @ (mass * ~is_counted)
        if isinstance(stage := self.term.ambiguity_set.reweighting_stage, DivergenceReweighting):
            weights = stage.positive_weights
            coefficients[:, PRICE] -= self.groups @ (weights * stage.divergence.value(mass / weights))
            coefficients[:, BASELINE] = -(self.groups @ mass)
        return coefficients
