"""An optimum of exactly 0, as where it is best to buy no risky asset at all.

The objective then has no size against which a solver's error would be small, so both bounds must be exact. A curved
loss is flat at such an optimum, and an interior-point method stops well short of it. So the decision is taken to be the
one that does nothing, and the bound comes from the pieces that the samples take there. Those have no curvature. Leaving
out the others, or the ball, relaxes any model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import WassersteinBall
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.loss import Loss
from dromodels.losses.max_affine import MaxAffineLoss, SampledMaxAffine
from dromodels.losses.pieces import Pieces
from dromodels.losses.squared import SquaredLoss
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.rounds import Rounds
from dromodels.solvers.conic.implied_bounds import implied_bounds
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.residuals import is_objective_noise

# These programs close at once if they close at all: in the quick rounds, or else in the first careful one.
_MOST_SOLUTIONS = 2


class ZeroOptimum:
    def __init__(self, program: Program, terms: Sequence[RiskTerm], deadline: Deadline) -> None:
        self.program = program
        self.terms = terms
        self.deadline = deadline
        self.was_tried = False

    def outcomes_if_near(self, found: Outcome) -> Iterator[Outcome]:
        """Decisions and lower bounds, the first time that an outcome's objective is no more than noise."""
        if self.was_tried or found.x is None or not is_objective_noise(self.program, found.x, found.sizes):
            return
        self.was_tried = True
        program = self.program
        if program.integer.any():
            # Where a loss is 0 on a whole region, an interior-point method ends well inside it.
            yield replace(found, x=np.where(program.integer, found.x.round(), found.x), bound=-np.inf, row_duals=None)
        origin = np.clip(0.0, *implied_bounds(program))
        at_origin = [_without_idle_parts(term, origin) for term in self.terms]
        as_observed = list(map(_without_ball, at_origin))
        for outcome in self._outcomes(program.fixing(self._in_losses(), origin), as_observed):
            yield replace(outcome, bound=-np.inf, row_duals=None)
        at_found = [_without_idle_parts(term, found.x) for term in self.terms]
        for terms in (as_observed, at_origin, at_found):
            for outcome in self._outcomes(program.continuous(), terms):
                yield replace(outcome, x=None) if program.integer.any() else outcome

    def _in_losses(self) -> Array:
        """Which of the user's own columns some loss holds."""
        is_held = np.zeros(self.program.n_columns, bool)
        for term in self.terms:
            is_held[term.entries.columns] = True
        is_held[[term.bound for term in self.terms]] = False
        return is_held

    def _outcomes(self, program: Program, terms: Sequence[RiskTerm]) -> Iterator[Outcome]:
        """Only those with a point, since this program may have no optimum although the user's has one."""
        rounds = Rounds(program, terms, self.deadline)
        for master, outcome in islice(rounds.solutions(), _MOST_SOLUTIONS):
            if outcome.x is None:
                return
            yield master.for_user(outcome)


def _without_ball(term: RiskTerm) -> RiskTerm:
    """The block on the samples as they are. Its program is linear, so the simplex method's multipliers are exact."""
    ambiguity_set = term.ambiguity_set
    return replace(
        term, ambiguity_set=AmbiguitySet(WassersteinBall(0), ambiguity_set.samples, ambiguity_set.point_weights)
    )


def _without_idle_parts(term: RiskTerm, x: Array) -> RiskTerm:
    """The block without its squares, and without the pieces that no sample takes at x."""
    loss: Loss = term.numbered_loss
    if isinstance(loss, SquaredLoss):
        loss = loss.without_squares()
    elif isinstance(loss, MaxAffineLoss):
        sampled = term.loss_at(x).on(term.ambiguity_set)
        assert isinstance(sampled, SampledMaxAffine)
        loss = MaxAffineLoss(tuple(map(_taken_pieces, loss.terms, sampled.piece_values)))
    return replace(term, numbered_loss=loss)


def _taken_pieces(pieces: Pieces, values: Array) -> Pieces:
    """In a block, each piece has a score of its own. `values` has a row for each, and a column for each sample."""
    is_taken = (values == values.max(axis=0)).any(axis=1)
    taken = Pieces.affine(pieces.directions[is_taken], pieces.constants[is_taken], pieces.columns)
    return replace(taken, offsets=pieces.offsets[is_taken])
