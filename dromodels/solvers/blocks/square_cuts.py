"""A squared loss, as its means under a few distributions in the ball.

Under one distribution the mean of a square is a convex quadratic in the decision. Its size does not depend on the
samples'. Each round adds the worst case at the master's solution.

Each cut is a dense cone, and cuts that nearly agree cost the solver its last digits. So while the rounds converge
fast, a new cut takes the place of the old ones. And once they have converged, only the tight cuts stay.
"""

from dataclasses import dataclass

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.squared import SampledSquared
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.square_curvature import reweighting_root
from dromodels.solvers.blocks.stated_square import Moments, StatedSquare, state_balanced_squares, state_sum_of_squares
from dromodels.solvers.blocks.statement import Curvature, Statement
from dromodels.solvers.structured.attack import worst_plan

# Cuts converge in about ten rounds where the loss is smooth. Beyond this many, the explicit dual is the better way.
_MOST_CUTS = 150
# A round is fast if it leaves at most this share of the least shortfall so far. That rules out cycles.
_FAST = 0.25
# A cut is tight within this share of what the decision and the ball can change.
_TIGHT = 1e-6
# A score that vanishes at one decision need not at the next, so none is taken for less than this share of the largest.
_LEAST_LENGTH = 1e-3


@dataclass
class _Cut:
    """The moments of each term. It `was_tight` at some point that needed no further cut."""

    moments: list[Moments]
    was_tight: bool = False


class SquareCuts(Relaxation):
    """A search over integers comes back to far points, so it `keeps_cuts`, and has no use for curvature."""

    def __init__(
        self, term: RiskTerm, n_user_columns: int, squares: list[StatedSquare], deadline: Deadline, *, keeps_cuts: bool
    ) -> None:
        super().__init__(term, n_user_columns)
        self.squares = squares
        self.deadline = deadline
        self.keeps_cuts = keeps_cuts
        self.cuts = [_Cut([square.as_observed() for square in squares])]
        self.has_converged = False
        self.least_shortfall = np.inf
        # The root mean square of each term's score at the last point, or 0 before there is one.
        self.lengths = np.zeros(len(squares))
        # The curvature, and the entries' values at which it was taken.
        self.root: Array | None = None
        self.anchor = np.zeros(0)

    def state(self, statement: Statement) -> None:
        entries = self.term.stated_entries(statement)
        gains = [each.state_gain(statement, f"square {number}", entries) for number, each in enumerate(self.squares)]
        worst = self.bound if self.root is None else self._state_curvature(statement, entries, self.root)
        for count, cut in enumerate(self.cuts):
            total = Forms.of(0.0)
            for number, (stated, gain, moments) in enumerate(zip(self.squares, gains, cut.moments, strict=True)):
                total += stated.affine_mean(entries, moments, gain)
                if stated.square.has_score:
                    scores = stated.scores(entries, moments, gain)
                    total += _state_square(statement, f"square {number} in cut {count}", scores, self.lengths[number])
            statement.at_most(f"cut {count}", total, worst)

    def _state_curvature(self, statement: Statement, entries: Forms, root: Array) -> Forms:
        """The curvature is weighted by the price of one row, so all cuts pass through the column that this returns."""
        statement.curvature = Curvature([entries], root, self.anchor)
        worst = statement.variables("worst", signed=True)
        statement.at_most("bound", worst, self.bound)
        return worst

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        ambiguity_set = self.term.ambiguity_set
        sampled_loss = self.term.loss_at(x).on(ambiguity_set)
        assert isinstance(sampled_loss, SampledSquared)
        plan = worst_plan(sampled_loss, self.deadline)
        losses = sampled_loss.losses_at(plan)
        self.last_worst_case = worst = float(plan.mass @ losses)
        gains = np.zeros(len(self.squares))
        if ambiguity_set.transport is not None:
            gains = ambiguity_set.transport.norm.dual(sampled_loss.slopes[:, 0])
        terms = sampled_loss.loss.squares
        means = np.array([sum(map(Moments.mean_of, cut.moments, terms, gains)) for cut in self.cuts])
        # The solver's tolerance can leave a cut slightly violated, so only the gain over the known ones counts.
        shortfall = worst - max(means.max(), x[self.term.bound])
        premium = worst - float(ambiguity_set.point_weights @ sampled_loss.losses)
        size = float(plan.mass @ np.abs(losses - worst)) + premium
        if not shortfall > tolerance * size or len(self.cuts) > _MOST_CUTS:
            self._note_convergence(means >= means.max() - _TIGHT * size)
            return None

        if not self.keeps_cuts:
            self.root = reweighting_root(self.term, sampled_loss, plan)
            self.anchor = self.term.entries.at(x)
        self._forget_cuts(shortfall)
        changes = sampled_loss.scores_at(plan) - sampled_loss.values[:, 0, plan.destinations]
        moves = zip(self.squares, changes, gains, strict=True)
        moments = [square.under(plan, change, gain) for square, change, gain in moves]
        self.cuts.append(_Cut(moments))
        lengths = np.array(list(map(Moments.root_mean_square, moments, terms, gains)))
        self.lengths = np.maximum(lengths, _LEAST_LENGTH * max(lengths.max(), self.lengths.max()))
        return self.changed()

    def _note_convergence(self, is_tight: Array) -> None:
        self.has_converged = True
        for number in np.flatnonzero(is_tight):
            self.cuts[number].was_tight = True

    def _forget_cuts(self, shortfall: float) -> None:
        is_fast = shortfall <= _FAST * self.least_shortfall and not self.keeps_cuts
        # Without curvature, several cuts may be what describes a kink.
        if is_fast and (self.root is not None or len(self.cuts) == 1):
            self.cuts = []
        elif self.has_converged:
            self.cuts = [cut for cut in self.cuts if cut.was_tight]
        self.has_converged = False
        self.least_shortfall = min(self.least_shortfall, shortfall)

    def sturdier(self, x: Array) -> Relaxation | None:
        if self.root is None:
            return None
        self.root = None
        self.keeps_cuts = True
        return self.changed()


def _state_square(statement: Statement, name: str, scores: Forms, length: float) -> Forms:
    if length > 0:
        return state_balanced_squares(statement, f"balanced {name}", scores, length)
    return state_sum_of_squares(statement, name, scores)
