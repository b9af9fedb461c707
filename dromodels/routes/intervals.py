"""Two classes and quantile regression under order and norm ∞ in a box, where each number has an interval of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport_plan import Moves
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Problem, Request
from dromodels.routes.dual_cuts import HasPredictions
from dromodels.routes.margins import candidate_of
from dromodels.routes.structured import StructuredRoute
from dromodels.solvers.structured.intervals import solve_in_intervals
from dromodels.solvers.structured.margins import LogisticLink, Margins, Saddle, TwoPieceLink

# The dense matrix of the Newton systems has two rows for each column.
_MOST_COLUMNS = 1000


class IntervalsRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        if not (isinstance(problem, HasPredictions) and problem.has_one_margin and problem.fixed_vector is None):
            return False
        ambiguity_set = problem.ambiguity_set
        if not _has_intervals(ambiguity_set) or ambiguity_set.samples.shape[1] > _MOST_COLUMNS:
            return False
        margins = problem.margins()
        return isinstance(margins.link, TwoPieceLink) or (isinstance(margins.link, LogisticLink) and margins.is_free)

    def candidates(self, problem: HasPredictions, request: Request) -> Iterator[Candidate]:
        problem = problem.densified()
        ambiguity_set = problem.ambiguity_set
        lowest, highest = _extreme_moves(ambiguity_set)
        to_centres = (highest + lowest) / 2
        half_widths = (highest - lowest) / 2
        if not half_widths.any():
            return
        margins = problem.margins().take(ambiguity_set.active)
        n_features = margins.n_features
        # A classifier's margins hold each sample with the sign of its class.
        signs, numbers = problem.move_directions(np.ones(n_features + 1))
        centres = replace(margins, features=margins.features + (signs[numbers] * to_centres)[:, :n_features])
        with_target = np.pad(half_widths, ((0, 0), (0, n_features + 1 - half_widths.shape[1])))
        saddle = _saddle(centres, with_target, request.deadline)
        if saddle is None:
            return
        candidate = candidate_of(problem, centres, saddle)

        plan = candidate.plan
        assert plan is not None and plan.moves is not None
        samples = np.searchsorted(ambiguity_set.rows, plan.origins)
        moves = Moves.dense(to_centres[samples] + half_widths[samples] * plan.moves.vectors())
        yield replace(candidate, plan=replace(plan, moves=moves), is_tidy=False, heeds_support=True)


def _saddle(centres: Margins, half_widths: Array, deadline: Deadline) -> Saddle | None:
    if isinstance(centres.link, TwoPieceLink):
        return solve_in_intervals(centres, half_widths, deadline)
    # Every solve lists this route, and SciPy's special functions take longer to import than most fits take.
    from dromodels.solvers.structured.logistic_intervals import solve_logistic_in_intervals

    return solve_logistic_in_intervals(centres, half_widths, deadline)


def _has_intervals(ambiguity_set: AmbiguitySet) -> bool:
    transport = ambiguity_set.transport
    if transport is None or ambiguity_set.shifts_mass or not isinstance(ambiguity_set.support, Box):
        return False
    return transport.is_hard and (transport.norm.order == np.inf or np.count_nonzero(transport.norm.units) == 1)


def _extreme_moves(ambiguity_set: AmbiguitySet) -> tuple[Array, Array]:
    """The least and the greatest change of each number."""
    box = ambiguity_set.support
    assert isinstance(box, Box) and ambiguity_set.transport is not None
    samples = ambiguity_set.samples[ambiguity_set.active]
    reach = ambiguity_set.transport.delta * ambiguity_set.units
    return np.clip(box.lower - samples, -reach, 0), np.clip(box.upper - samples, 0, reach)
