"""Many fits of a problem whose worst case is a norm penalty on free coefficients, solved as batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dromodels.convex.two_piece import TwoPiece
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Problem
from dromodels.routes.margins import HasMargins, candidate_of
from dromodels.solvers.structured.batches import solve_path, solve_samplings
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.penalised import FULL_REDUCTION
from dromodels.solvers.structured.saddle import robust_saddle, theorem_for


@dataclass(frozen=True, eq=False)
class MarginBatches:
    """`problem` has a positive radius, so that its ball has all its stages."""

    problem: HasMargins
    margins: Margins
    theorem: TwoPiece

    @classmethod
    def of(cls, problem: Problem) -> "MarginBatches | None":
        """None if batches do not take the problem."""
        if not (isinstance(problem, HasMargins) and problem.has_one_margin and problem.fixed_vector is None):
            return None
        ambiguity_set = problem.ambiguity_set
        if ambiguity_set.wasserstein_order is None or ambiguity_set.support is not None:
            return None
        margins = problem.margins()
        theorem = theorem_for(margins, ambiguity_set)
        return None if theorem is None or not margins.is_free else cls(problem, margins, theorem)

    # Overflow arises in a batch's finished programs, and is harmless there.
    @np.errstate(all="ignore")
    def fits(self, weights: Array, units: Array, radii: Array, deadline: Deadline, gap: float) -> tuple[Array, Array]:
        """θ and its worst case, by sampling and then by radius. Each sampling has a row of `weights` and of `units`.

        They have no certificate. Where the method's own duality gap did not fall to `gap`, they are NaN.
        A regression with many columns has a rougher test of its own.
        """
        margins = self.margins
        penalties = self.theorem.constant * radii
        thetas = solve_samplings(margins, weights, units, penalties, deadline, gap)
        # Each fit is a column, and the fits of one sampling are neighbours.
        columns = thetas.reshape(-1, margins.n_parameters).T
        gains = margins.sampled(weights.T, units.repeat(len(radii), axis=0)).gain(columns).reshape(thetas.shape[:2])
        losses = [
            its_weights @ margins.slopes.at(margins.at(path.T))
            for its_weights, path in zip(weights, thetas, strict=True)
        ]
        values = np.array(losses) + penalties * gains
        if margins.has_intercept:
            thetas[..., -1] += self.theorem.shift * radii * gains
        return thetas, values

    def candidates(self, radii: Array) -> Iterator[Candidate]:
        """One for each of these positive radii. They are found as they are asked for, a stretch at a time."""
        margins = self.margins.take(self.problem.ambiguity_set.active)
        found = solve_path(margins, self.theorem.constant * radii, NEVER, FULL_REDUCTION)
        for radius in radii.tolist():
            with np.errstate(all="ignore"):
                saddle = robust_saddle(next(found), margins, self.theorem, radius)
            yield candidate_of(self.problem, margins, saddle)
