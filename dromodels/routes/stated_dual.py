"""A problem's dual as a Pyomo model of its own, and the candidates that solvers find on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.certificate.from_multipliers import candidate_of
from dromodels.certificate.minorant import piece_values
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, Request, SampledProblem
from dromodels.losses import logistic
from dromodels.losses.logistic_chords import coarse_knots, knots_around, margins_at, refined
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.models.compiling import Compiled
from dromodels.models.dual import Dual, state_dual
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.conic.backends import outcomes, require_installed

MOST_CHORD_ROUNDS = 16
CHORDS_NOTE = (
    "Logistic loss has no finite program under this ball. The dual holds chords above it and the primal "
    "tangents below it, both refined where the worst case lies, so their values bracket the optimum."
)


@dataclass(frozen=True, eq=False)
class Stated:
    """A problem's dual in a model of its own."""

    model: Any
    variables: Decision
    dual: Dual

    @classmethod
    def of(cls, problem: SampledProblem, knots: Array | None = None) -> "Stated":
        model = pyo.ConcreteModel("dual", doc=None if knots is None else CHORDS_NOTE)
        variables = problem.declare(model)
        loss = problem.loss_of(variables)
        if knots is not None:
            loss = (logistic.chords(loss[0], knots),)
        model.risk = pyo.Block(doc="the dual of the worst case")
        dual = state_dual(model.risk, loss, problem.ambiguity_set, problem.naming)
        model.worst_case = pyo.Objective(expr=dual.objective, doc="λr + ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ)")
        return cls(model, variables, dual)

    def compiled(self) -> Compiled:
        return Compiled(self.model, [self.model.risk])

    def candidates(self, solver: str, deadline: Deadline) -> Iterator[Candidate]:
        compiled = self.compiled()
        for outcome in outcomes(compiled.program, solver, deadline):
            if outcome.x is not None:
                compiled.load(outcome.x)
                values = np.vectorize(pyo.value, otypes=[float])
                decision = {name: values(_boxed(part))[()] for name, part in self.variables.items()}
                yield candidate_of(self.dual, compiled, outcome, decision)


def _boxed(part: Any) -> Array:
    if isinstance(part, np.ndarray):
        return part
    box = np.empty((), object)
    box[()] = part
    return box


def needs_chords(problem: SampledProblem) -> bool:
    return problem.loss_of(problem.zero_decision())[0].smooth and not logistic.has_finite_program(problem.ambiguity_set)


def dual_candidates(problem: SampledProblem, request: Request) -> Iterator[Candidate]:
    require_installed(request.solver)
    if needs_chords(problem):
        return _chord_candidates(problem, request.solver, request.deadline, request.earlier)
    return Stated.of(problem).candidates(request.solver, request.deadline)


def _chord_candidates(
    problem: SampledProblem, solver: str, deadline: Deadline, hint: Candidate | None
) -> Iterator[Candidate]:
    """Solve with chords in place of the loss, add knots where the adversary goes, and repeat."""
    ambiguity_set, knots = problem.ambiguity_set, coarse_knots(len(problem.ambiguity_set.samples))
    if hint is not None and hint.plan is not None and np.isfinite(hint.plan.mass.sum()):
        knots = knots_around(SampledLoss(problem.loss_of(hint.decision), ambiguity_set), hint.plan, 0.1)
    n_stalls = 0
    for _ in range(MOST_CHORD_ROUNDS):
        stated, closest, refine = Stated.of(problem, knots), np.inf, None
        lines = stated.dual.layouts[0].term
        for candidate in stated.candidates(solver, deadline):
            if (plan := candidate.plan) is None:
                continue
            # A chord lies above the tangent of the same slope, which is what the lower bound uses.
            pieces = lines.piece_in(plan.slots[0], plan.destinations)
            shares = np.array([1 - np.abs(lines.factors[pieces]), np.abs(lines.factors[pieces])])
            errors, plan = (
                plan.mass * (lines.constants[pieces] - logistic.entropy(shares)),
                replace(plan, shares=shares),
            )
            yield replace(candidate, plan=plan, knots=knots)
            sampled_loss = SampledLoss(problem.loss_of(candidate.decision), ambiguity_set)
            value = plan.mass @ piece_values(sampled_loss, plan) + errors.sum()
            if (slip := abs(pyo.value(stated.dual.objective) - value)) < closest:
                closest, refine = (
                    slip,
                    partial(refined, knots, plan.destinations, plan.slots[0], margins_at(sampled_loss, plan), errors),
                )
            # Try no other solver while it is the chords that keep the gap open.
            if errors.sum() > max(5 * slip, TOLERANCE / 10 * sampled_loss.size):
                break
        else:
            # Every solver fell short. More chords only make the program harder, so try that once.
            n_stalls += 1
            if n_stalls > 1:
                return
        if deadline.passed or refine is None:
            return
        knots = refine()
