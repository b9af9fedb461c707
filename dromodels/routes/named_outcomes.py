"""Runs a Pyomo solver on a user's model, and once more in better units if the judge is not content."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models import external
from dromodels.models.user_model import UserModel
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import Outcome

# Beside an objective of this many times the largest variable, a solver's absolute tolerances are negligible.
_AMPLE_OBJECTIVE = 1e3
# More would magnify only the solver's noise.
_MOST_MAGNIFICATION = 1e7
_WITHOUT_SETS = "or state the sets with binary variables, as pyo.Piecewise does with pw_repn='INC'"


def named_outcomes(model: UserModel, request: Request) -> Iterator[Outcome]:
    solver, outcome = _first_outcome(model, request)
    yield outcome
    if outcome.status == Status.OPTIMAL and outcome.x is not None and outcome.bound > -math.inf:
        # The solver measures its gap against the whole objective, which may be far more than a decision can change.
        closer = replace(request, gap=request.gap**2)
        again = solver_outcome(model, solver, closer, _magnification(model, outcome))
        if again.x is not None:
            yield again


def solver_outcome(model: UserModel, solver: Any, request: Request, magnification: float | None = None) -> Outcome:
    """A solver's `infeasible` or `unbounded` is only its word, and may be a local one, so our own routes must prove it.

    They cannot branch on special ordered sets. There we accept a search's finding that no point fits.
    """
    compiled = model.compiled
    outcome = external.model_outcome(model.model, compiled, solver, request, magnification)
    has_searched = bool(compiled.special_sets) and not compiled.unproved and external.SOS in external.takes(solver)
    if outcome.status == Status.UNBOUNDED or (outcome.status == Status.INFEASIBLE and not has_searched):
        return replace(outcome, status=Status.INACCURATE)
    return outcome


def _first_outcome(model: UserModel, request: Request) -> tuple[Any, Outcome]:
    """The solver that takes the model, and what it finds."""
    solver = request.solver
    if solver == "auto":
        return _first_outcome_with_sets(model, request)
    if model.compiled.special_sets and (isinstance(solver, str) or external.refuses_sets(solver)):
        name = solver if isinstance(solver, str) else external.name_of(solver)
        raise InputError(
            f"{model.compiled.special_sets[0].name} is a special ordered set, which {name} cannot take. "
            f"Use a solver that can, such as cbc or gurobi, {_WITHOUT_SETS}."
        )
    return solver, solver_outcome(model, solver, request)


def _first_outcome_with_sets(model: UserModel, request: Request) -> tuple[Any, Outcome]:
    """An installed solver may still refuse the model, for its nonlinear terms or for want of a licence."""
    refusals = []
    for solver in filter(None, map(external.find, external.SOS_SOLVERS)):
        try:
            return solver, solver_outcome(model, solver, request)
        except external.Refusal as refusal:
            refusals.append(f" {external.name_of(solver)} says: {refusal.words}")
    raise InputError(
        f"{model.compiled.special_sets[0].name} is a special ordered set, and no installed solver takes this model "
        "with it. Install one: CBC for a linear model (apt install coinor-cbc, or conda install -c conda-forge "
        f"coin-or-cbc), and Gurobi or SCIP for others; {_WITHOUT_SETS}.{''.join(refusals)}"
    )


def _magnification(model: UserModel, outcome: Outcome) -> float:
    """A power of ten, so that the solver's log stays readable."""
    assert outcome.x is not None
    size = abs(outcome.bound - model.program.constant)
    wanted = _AMPLE_OBJECTIVE * np.abs(outcome.x[model.is_decision]).max(initial=1.0) / size if size else math.inf
    return 10.0 ** math.ceil(math.log10(np.clip(wanted, 1, _MOST_MAGNIFICATION)))
