"""Runs a Pyomo solver on a user's model. If the judge is not content, it runs once more in better units."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models import external
from dromodels.models.special_sets import zero_members
from dromodels.models.user_model import UserModel
from dromodels.results.solution import Status
from dromodels.solvers.conic.backends import best_outcome
from dromodels.solvers.conic.program import Outcome
from dromodels.solvers.conic.residuals import snapped

# Beside an objective of this many times the largest variable, a solver's absolute tolerances are negligible.
_AMPLE_OBJECTIVE = 1e3
# More would magnify only the solver's noise.
_MOST_MAGNIFICATION = 1e7
_WITHOUT_SETS = "or state the sets with binary variables, as pyo.Piecewise does with pw_repn='INC'"


def named_outcomes(model: UserModel, request: Request) -> Iterator[Outcome]:
    return map(model.explicit.for_user, _explicit_outcomes(model, request))


def _explicit_outcomes(model: UserModel, request: Request) -> Iterator[Outcome]:
    solver, outcome = _first_outcome(model, request)
    yield from _with_polish(model, outcome, request)
    if outcome.status == Status.OPTIMAL and outcome.x is not None and outcome.bound > -math.inf:
        # The solver measures its gap against the whole objective, which may be far more than a decision can change.
        closer = replace(request, gap=request.gap**2)
        again = solver_outcome(model, solver, closer, _magnification(model, outcome))
        if again.x is not None:
            yield from _with_polish(model, replace(again, status=outcome.status, message=outcome.message), request)


def solver_outcome(model: UserModel, solver: Any, request: Request, magnification: float | None = None) -> Outcome:
    """A solver's `infeasible` or `unbounded` is only its word, and may be a local one, so our own routes must prove it.

    The outcome is for the model with its explicit duals.

    Our routes cannot branch on special ordered sets. There we accept a search's finding that no point fits.
    """
    compiled = model.explicit.compiled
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
    # Some solvers would ignore the sets in silence.
    if model.compiled.special_sets and (isinstance(solver, str) or external.lacks(solver, external.SOS)):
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


def _with_polish(model: UserModel, outcome: Outcome, request: Request) -> Iterator[Outcome]:
    """The outcome, and then the best point with its integers and with the same members of each set at 0.

    A search meets the rows only to its tolerances, and CBC prints only eight digits.
    """
    yield outcome
    if outcome.x is None or model.compiled.unproved:
        return
    program = model.explicit.compiled.program
    x = snapped(program, outcome, 0.0)
    held = program.integer | zero_members(model.explicit.compiled.special_sets, x)
    polished = best_outcome(program.fixing(held, x), request.deadline.with_grace()) if held.any() else None
    if polished is not None:
        yield replace(outcome, x=polished.x, sizes=polished.sizes)


def _magnification(model: UserModel, outcome: Outcome) -> float:
    """A power of ten, so that the solver's log stays readable."""
    size = abs(outcome.bound - model.program.constant)
    x = model.explicit.for_user(outcome).x
    assert x is not None
    wanted = _AMPLE_OBJECTIVE * np.abs(x[model.is_decision]).max(initial=1.0) / size if size else math.inf
    return 10.0 ** math.ceil(math.log10(np.clip(wanted, 1, _MOST_MAGNIFICATION)))
