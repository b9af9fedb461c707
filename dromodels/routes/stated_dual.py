"""A problem's dual as a Pyomo model of its own, and the candidates that solvers find on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.certificate.bounds import closed_gap
from dromodels.certificate.from_multipliers import candidate_of
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, Request, SampledProblem
from dromodels.losses.loss import Approximation
from dromodels.models.compiling import Compiled
from dromodels.models.dual import Dual, state_dual
from dromodels.solvers.conic.backends import outcomes, require_installed
from dromodels.solvers.structured.attack import worst_plan

# A round may only move the worst case to the next chord, so a few instances need dozens.
MOST_REFINEMENTS = 64
# Pieces below a loss only grow in number, so their programs soon get slow.
_MOST_RISES = 15
# An approximation is to blame for an open gap if its error is this many times the solver's.
_DOMINANT = 5


@dataclass(frozen=True, eq=False)
class StatedDual:
    """A problem's dual in a model of its own."""

    model: Any
    variables: Decision
    dual: Dual

    @classmethod
    def of(cls, problem: SampledProblem, approximation: Approximation | None = None) -> "StatedDual":
        problem = problem.densified()
        model = pyo.ConcreteModel("dual")
        variables = problem.declare(model)
        loss = problem.loss_of(variables)
        model.doc = loss.note_on_dual(problem.ambiguity_set) if approximation is None else approximation.note
        if approximation is not None:
            loss = approximation.of(loss)
        model.risk = pyo.Block(doc="the dual of the worst case")
        dual = state_dual(model.risk, loss, problem.ambiguity_set, problem.naming)
        model.worst_case = pyo.Objective(expr=dual.objective, doc=dual.formula)
        return cls(model, variables, dual)

    def compiled(self) -> Compiled:
        return Compiled(self.model, [self.model.risk])

    def candidates(self, solver: str, deadline: Deadline) -> Iterator[Candidate]:
        compiled = self.compiled()
        # The certificate takes its lower bound from the candidate's plan.
        program = replace(compiled.program, needs_bound=False)
        backends = ["clarabel", solver] if solver == "auto" and program.is_linear and program.is_large else [solver]
        for outcome in chain.from_iterable(outcomes(program, backend, deadline) for backend in backends):
            if outcome.x is not None:
                compiled.load(outcome.x)
                yield candidate_of(self.dual, compiled, outcome, values_of(self.variables))


def values_of(variables: Decision) -> Decision:
    values = np.vectorize(pyo.value, otypes=[float])
    return {name: values(_boxed(part))[()] for name, part in variables.items()}


def _boxed(part: Any) -> Array:
    if isinstance(part, np.ndarray):
        return part
    box = np.empty((), object)
    box[()] = part
    return box


def first_approximation(problem: SampledProblem) -> Approximation | None:
    """None if the problem's dual can be stated exactly."""
    return problem.loss_of(problem.zero_decision()).approximation(problem.ambiguity_set)


def dual_candidates(problem: SampledProblem, request: Request) -> Iterator[Candidate]:
    require_installed(request.solver)
    approximation = first_approximation(problem)
    if approximation is None:
        return StatedDual.of(problem).candidates(request.solver, request.deadline)
    earlier = request.earlier
    if earlier is not None and earlier.plan is not None and np.isfinite(earlier.plan.mass.sum()):
        sampled_loss = problem.loss_of(earlier.decision).on(problem.ambiguity_set)
        approximation = approximation.near(sampled_loss, earlier.plan, is_final=False)
    if approximation.is_below:
        return (candidate for _, candidate in rising_duals(problem, approximation, request))
    return _refined_candidates(problem, approximation, request)


def rising_duals(
    problem: SampledProblem, approximation: Approximation, request: Request
) -> Iterator[tuple[StatedDual, Candidate]]:
    """Solve with pieces below the loss, add some at the true worst case of that decision, and repeat."""
    for _ in range(_MOST_RISES):
        stated = StatedDual.of(problem, approximation)
        candidate = next((each for each in stated.candidates(request.solver, request.deadline) if each.plan), None)
        if candidate is None or candidate.plan is None:
            return
        sampled_loss = problem.loss_of(candidate.decision).on(problem.ambiguity_set)
        plan, _ = approximation.true_cuts(sampled_loss, candidate.plan)
        yield stated, replace(candidate, plan=plan, approximation=approximation)

        worst = worst_plan(sampled_loss, request.deadline)
        shortfall = worst.mass @ sampled_loss.losses_at(worst) - pyo.value(stated.dual.objective)
        if not shortfall > closed_gap() * sampled_loss.size or request.deadline.passed:
            return
        approximation = approximation.near(sampled_loss, worst, is_final=False)


def _refined_candidates(problem: SampledProblem, approximation: Approximation, request: Request) -> Iterator[Candidate]:
    """Solve with the approximation in place of the loss, refine it where the worst case lies, and repeat."""
    n_stalls = 0
    for _ in range(MOST_REFINEMENTS):
        stated = StatedDual.of(problem, approximation)
        least_solver_error = np.inf
        refine = None
        for candidate in stated.candidates(request.solver, request.deadline):
            if candidate.plan is None:
                continue
            sampled_loss = problem.loss_of(candidate.decision).on(problem.ambiguity_set)
            plan, errors = approximation.true_cuts(sampled_loss, candidate.plan)
            yield replace(candidate, plan=plan, approximation=approximation)

            approximate = approximation.of(sampled_loss.loss).on(problem.ambiguity_set)
            primal_value = plan.mass @ approximate.cut_values(candidate.plan)
            solver_error = abs(pyo.value(stated.dual.objective) - primal_value)
            if solver_error < least_solver_error:
                least_solver_error = solver_error
                refine = partial(approximation.refined, sampled_loss, candidate.plan, errors)
            # Try no other solver while it is the approximation that keeps the gap open.
            if errors.sum() > max(_DOMINANT * solver_error, closed_gap() * sampled_loss.size):
                break
        else:
            # Every solver fell short. More pieces only make the program harder, so try that once.
            n_stalls += 1
        if n_stalls > 1 or request.deadline.passed or refine is None:
            return
        approximation = refine()
