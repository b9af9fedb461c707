"""A ready problem whose loss is a sum of maxima that does not split, solved as a model with one block."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import pyomo.environ as pyo

from dromodels.certificate.user_model.judge import ModelJudge
from dromodels.interfaces import Candidate, Decision, Request, SampledProblem
from dromodels.losses.pieces import Pieces
from dromodels.losses.public import MaxAffine
from dromodels.models.blocks import WorstCaseExpectation
from dromodels.models.user_model import user_model
from dromodels.routes.structured import STRUCTURED
from dromodels.solvers.blocks.solving import block_outcomes


def as_model(problem: SampledProblem, terms_of: Callable[[Decision], Sequence[Pieces]]) -> tuple[Any, Decision]:
    """The model and its variables, from which `terms_of` gives the maxima."""
    ambiguity_set = problem.ambiguity_set
    columns = np.arange(ambiguity_set.samples.shape[1])
    model = pyo.ConcreteModel()
    variables = problem.declare(model)
    model.risk = WorstCaseExpectation(
        loss=sum(MaxAffine(term.slopes_on(columns), term.intercepts()) for term in terms_of(variables)),
        samples=ambiguity_set.samples,
        weights=ambiguity_set.weights,
        ambiguity=ambiguity_set.ball,
        support=ambiguity_set.support,
    )
    model.least = pyo.Objective(expr=model.risk.bound)
    return model, variables


def coupled_candidates(
    problem: SampledProblem, terms_of: Callable[[Decision], Sequence[Pieces]], request: Request
) -> Iterator[Candidate]:
    model, variables = as_model(problem, terms_of)
    with user_model(model) as opened:
        # Its proofs show the rounds which pieces are missing.
        judge = ModelJudge(opened, _never_needed, request.deadline)
        for outcome in block_outcomes(opened.program, [each.term for each in opened.blocks], request.deadline):
            judge.add(outcome)
            if judge.is_settled:
                break
        if judge.best is not None:
            opened.compiled.load(judge.best.x)
            decision = {name: np.array([each.value for each in part]) for name, part in variables.items()}
            yield Candidate(decision, STRUCTURED, bound=judge.standing.lower)


def _never_needed(*_: object) -> NoReturn:
    raise AssertionError("A recourse finds its own worst case.")
