"""The checks of a ready problem whose sum of maxima has too many pieces to state."""

from collections.abc import Sequence
from dataclasses import replace

from dromodels.interfaces import Decision, Request
from dromodels.losses.max_affine import CoupledMaxima
from dromodels.losses.pieces import Pieces
from dromodels.problems.base import ReadyProblem
from dromodels.results.solution import Solution, relative_gap
from dromodels.routes.coupled_maxima import as_model
from dromodels.workflow.verifying.user_model import verify_model
from dromodels.workflow.verifying.verification import Verification


def verify_as_model(problem: ReadyProblem, solution: Solution, request: Request, size: float) -> Verification:
    """The same problem as a model with one block is checked over the pieces found, and must have the same value."""

    def terms_of(variables: Decision) -> Sequence[Pieces]:
        loss = problem.loss_of(variables)
        assert isinstance(loss, CoupledMaxima)
        return loss.terms

    checked = verify_model(as_model(problem, terms_of)[0], request)
    values = [solution.value, *(check.value for check in checked.checks if check.has_value)]
    spread = max(checked.spread, relative_gap(min(values), max(values), size))
    notes = tuple(dict.fromkeys([*solution.notes, *checked.notes]))
    return replace(checked, **vars(replace(solution, notes=notes)), spread=spread, blocks={})
