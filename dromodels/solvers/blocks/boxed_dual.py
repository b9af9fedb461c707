"""Newton's method for a box that stops each sample's move at a point of its own.

It starts as the merged dual does, with one move for all samples. If that falls short, each group gets the tangents of
its samples' c-transforms at the last point, and the master's objective gets their curvature. Tangents are dropped while
the rounds make progress, and pile up while they do not, as in a bundle method. If they get too many, cuts take over.
"""

import math
from functools import partial

import numpy as np

from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.solvers.blocks.box_curvature import BoxCurvature, Moved
from dromodels.solvers.blocks.box_moves import MOST_CELLS, BoxMoves, n_confined_cells
from dromodels.solvers.blocks.linearised_dual import MOST_ENTRIES
from dromodels.solvers.blocks.merged_dual import MergedDual
from dromodels.solvers.blocks.merged_sum import Evaluation
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.reweighting_cuts import ReweightingCuts
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Curvature, Statement
from dromodels.solvers.blocks.tail_search import best_dual_point
from dromodels.solvers.blocks.tangent_term import TangentTerm

# A kink needs a tangent on each side.
_FEWEST_TANGENTS = 2
# With more tangents than this, cuts are quicker. There is room for the second number even if the samples are many.
_MOST_TANGENTS = 8
_ROOM_FOR_TANGENTS = 4
# Under the 1-norm all samples have a kink wherever two slopes tie. Beyond this many coordinates, cuts are quicker.
_FEW_COORDINATES = 3
# A round makes progress if it cuts the least error so far to this share.
_PROGRESS = 0.7
# While the curvature pulls, a master's multipliers prove little. So no tolerance counts as rougher than this.
_ROUGHEST = 1e-6
# The solver's own error can keep the curvature's pull at this many times the tolerance. Then the judge is asked.
_NOISE = 100
# Tangents mislead at a price at which the moves spend this many budgets.
_OVERSPENDING = 30
# The kink of a linear cost can look the same, so the price is corrected only if the bound falls short by this share.
_FAR = 1e-3
# The first cut is made at this many times the best price. It then spends less than the budget, and bounds the price.
_FIRST_CUT_PRICE = 2.0


class BoxedDual(MergedDual):
    """It has a `curvature` from the round on in which the shared move falls short."""

    def __init__(self, term: RiskTerm, n_user_columns: int, *, is_continuous: bool) -> None:
        super().__init__(term, n_user_columns, merges=True, is_continuous=is_continuous)
        self.by_pair = partial(MergedDual, term, n_user_columns, merges=True, is_continuous=is_continuous)
        self.most_tangents = min(max(MOST_CELLS // n_confined_cells(term), _ROOM_FOR_TANGENTS), _MOST_TANGENTS)
        for merged in self.sums:
            merged.terms = [
                TangentTerm(each.pieces, merged.partition) if each.pieces.has_own_slacks else each
                for each in merged.terms
            ]
        # Each maximum that the box confines, with the number of its sum.
        self.confined = {
            each: number
            for number, merged in enumerate(self.sums)
            for each in merged.terms
            if isinstance(each, TangentTerm)
        }
        self.curvature: BoxCurvature | None = None
        self.least_error = math.inf
        self.has_converged = False
        # The first tangents are those at which the rounds converged before, as for another choice of the integers.
        self.n_settled = 0

    def state(self, statement: Statement) -> None:
        super().state(statement)
        if self.curvature is not None:
            root = math.sqrt(self.term.steepness) * self.curvature.root
            statement.curvature = Curvature([self.entries, self.price], root, self.curvature.anchor)

    def with_own_moves(self, x: Array) -> Relaxation | None:
        moves = [each.pieces.moves for each in self.confined]
        has_many_kinks = any(each.transport.norm.order == 1 and len(each.columns) > _FEW_COORDINATES for each in moves)
        if has_many_kinks or len(self.term.entries.constants) > MOST_ENTRIES:
            return self.sturdier(x)
        x = self._with_best_multipliers(x)
        self.curvature = BoxCurvature(self.term, self._arguments(x))
        return self._anchored(x, self._evaluate(x), 0.0)

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        if self.curvature is None:
            return super().tightened(x, tolerance)
        evaluations = self._evaluate(x)
        shortfall, size, maxima, _ = self._assess(x, evaluations)
        allowance = min(tolerance, _ROUGHEST) * size
        if shortfall < -_NOISE * allowance:
            # The bound is slack, so the curvature has no weight.
            return None
        error = max(shortfall, self.curvature.pull_at(self._arguments(x)))
        is_progress = error < _PROGRESS * self.least_error
        if shortfall <= allowance and error <= (allowance if is_progress else _NOISE * allowance):
            self.has_converged = True
            return None

        self._drop_tangents(is_progress)
        self.least_error = error if self.has_converged else min(error, self.least_error)
        self.has_converged = False
        if any(len(each.tangents) >= self.most_tangents for each in self.confined):
            return self.sturdier(x)
        spent = sum(each.moves.spent(each.mass) for each in maxima)
        if not spent <= _OVERSPENDING * self.term.ambiguity_set.budget and shortfall > _FAR * size:
            x = self._with_best_multipliers(x)
            evaluations = self._evaluate(x)
        return self._anchored(x, evaluations, allowance)

    def sturdier(self, x: Array) -> Relaxation | None:
        if not ReweightingCuts.are_short(self.term):
            return self.by_pair()
        x = self._with_best_multipliers(x)
        price = _FIRST_CUT_PRICE * float(self.price.at(x)[0])
        return ReweightingCuts(self.term, self.n_user_columns, x, price, self.by_pair)

    def _anchored(self, x: Array, evaluations: list[Evaluation], allowance: float) -> Relaxation | None:
        """Split the groups, and take the tangents and the curvature at x."""
        assert self.curvature is not None
        if self.is_reweighted and (smoother := self._for_many_weights(x, evaluations[0])) is not None:
            return smoother
        _, size, maxima, mass = self._assess(x, evaluations)
        for merged, evaluation in zip(self.sums, evaluations, strict=True):
            self._split(merged, x, evaluation, mass, allowance / len(self.sums))
        for each, moved in zip(self.confined, maxima, strict=True):
            each.tangents.append(moved.moves)
        self.curvature.move_to(self._arguments(x), maxima, size)
        return self.changed()

    def _drop_tangents(self, is_progress: bool) -> None:
        """Those on the way to a point of convergence, or after progress the oldest."""
        for each in self.confined:
            if self.has_converged:
                del each.tangents[self.n_settled : -1]
            elif is_progress and len(each.tangents) >= self.n_settled + _FEWEST_TANGENTS:
                del each.tangents[self.n_settled]
        if self.has_converged:
            self.n_settled += 1

    def _arguments(self, x: Array) -> Array:
        return np.append(self.term.entries.at(x), self.price.at(x))

    def _evaluate(self, x: Array) -> list[Evaluation]:
        entry_values = self.term.entries.at(x)
        for each in self.confined:
            each.latest = BoxMoves(each.pieces, each.samples, entry_values, float(self.price.at(x)[0]))
        return [merged.evaluate(x, entry_values) for merged in self.sums]

    def _assess(self, x: Array, evaluations: list[Evaluation]) -> tuple[float, float, list[Moved], Array]:
        """As `shortfall`, with each confined maximum's moves."""
        shortfall, size, mass = self.shortfall(x, np.sum([each.sample_levels for each in evaluations], axis=0))
        maxima = []
        for each, number in self.confined.items():
            assert each.latest is not None
            is_taken = each.latest.choices == np.arange(len(each.pieces))[:, None]
            by_piece = np.where(is_taken & self.sums[number].is_sloped(evaluations[number]), mass, 0.0)
            maxima.append(Moved(each.latest, each.tangents[-1] if each.tangents else None, by_piece))
            # A box can make all levels equal, however much the decision changes them.
            size += float(np.vdot(by_piece, each.latest.net_gains))
        return shortfall, size, maxima, mass

    def _with_best_multipliers(self, x: Array) -> Array:
        """x with the price and the threshold that are best for its decision."""
        term = self.term
        sampled_loss = term.loss_at(x).on(term.ambiguity_set)
        transform = sampled_loss.c_transform_within_support()
        assert transform is not None
        best = best_dual_point(sampled_loss, transform, term.cvar_level, NEVER)
        x = x.copy()
        if term.ambiguity_set.is_priced:
            x[self.price.parts[0].columns] = best.prices.of_budget / term.steepness
        if term.threshold is not None:
            x[term.threshold] = best.threshold
        return x
