"""A ready problem's explicit Pyomo programs, and the general route that solves its dual."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.minorant import piece_values
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array, InputError
from dromodels.losses import logistic
from dromodels.losses.logistic_chords import coarse_knots, knots_around, margins_at, refined
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.models.compiling import Compiled
from dromodels.models.dual import Dual, state_dual
from dromodels.models.multipliers import saddle_plan, support_prices
from dromodels.models.primal import state_primal
from dromodels.problems.base import Candidate, Decision, Problem
from dromodels.problems.fixed_loss import Fixed
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.conic.backends import outcomes, require_installed
from dromodels.solvers.conic.program import Outcome
from dromodels.workflow.solving import evaluate, solve, solve_problem

_MOST_ROUNDS = 16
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
    def of(cls, problem: Problem, knots: Array | None = None) -> "Stated":
        model = pyo.ConcreteModel("dual", doc=None if knots is None else CHORDS_NOTE)
        variables = problem.declare(model)
        loss = problem.loss_of(variables)
        model.risk = pyo.Block()
        dual = state_dual(
            model.risk, loss if knots is None else (logistic.chords(loss[0], knots),), problem.ambiguity_set
        )
        model.worst_case = pyo.Objective(expr=dual.objective)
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


def candidate_of(dual: Dual, compiled: Compiled, outcome: Outcome, decision: Decision) -> Candidate:
    """The multipliers of a dual whose model holds the outcome's values."""
    plan = None if outcome.row_duals is None else saddle_plan(dual, partial(compiled.multipliers, outcome))
    price = dual.block.price.value if hasattr(dual.block, "price") else None
    return Candidate(decision, outcome.solver, plan, price, heeds_support=True, support_prices=support_prices(dual))


def _needs_chords(problem: Problem) -> bool:
    nothing = {name: np.zeros(tuple(map(len, axes)))[()] for name, axes in problem.axes.items()}
    return problem.loss_of(nothing)[0].smooth and not logistic.has_finite_program(problem.ambiguity_set)


def general_candidates(
    problem: Problem, solver: str, deadline: Deadline, hint: Candidate | None
) -> Iterator[Candidate]:
    """What the back ends find on the explicit dual. `hint` is a structured solver's attempt."""
    require_installed(solver)
    if _needs_chords(problem):
        yield from _chord_candidates(problem, solver, deadline, hint)
    else:
        yield from Stated.of(problem).candidates(solver, deadline)


def _chord_candidates(problem: Problem, solver: str, deadline: Deadline, hint: Candidate | None) -> Iterator[Candidate]:
    """Solve with chords in place of the loss, add knots where the adversary goes, and repeat."""
    ambiguity_set, knots = problem.ambiguity_set, coarse_knots(len(problem.ambiguity_set.samples))
    if hint is not None and hint.plan is not None and np.isfinite(hint.plan.mass.sum()):
        knots = knots_around(SampledLoss(problem.loss_of(hint.decision), ambiguity_set), hint.plan, 0.1)
    n_stalls = 0
    for _ in range(_MOST_ROUNDS):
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


def stated_dual(
    problem: Problem, decision: Any = None, plan: TransportPlan | None = None, deadline: Deadline = NEVER
) -> Stated:
    """The dual. Chords are refined until they are tight for `decision`, by default the optimal one.

    `plan` is that decision's worst case, if it is known.
    """
    if not _needs_chords(problem):
        return Stated.of(problem)
    sampled_loss, plan = _worst_case_at(problem, *_optimum(problem) if decision is None else (decision, plan))
    knots, worst = knots_around(sampled_loss, plan, 1e-3), plan.mass @ sampled_loss.losses_at(plan)
    for _ in range(_MOST_ROUNDS):
        above = SampledLoss((logistic.chords(sampled_loss.loss[0], knots),), sampled_loss.ambiguity_set)
        found = solve_problem(Fixed(above.loss, above.ambiguity_set), "auto", deadline)
        if found.distribution is None or found.lower - worst <= TOLERANCE / 10 * sampled_loss.size:
            break
        plan, levels = found.distribution.plan, above.levels_at(found.distribution.plan)[0]
        errors = plan.mass * (levels.max(axis=0) - sampled_loss.losses_at(plan))
        if errors.sum() <= TOLERANCE / 10 * sampled_loss.size:
            break
        knots = refined(knots, plan.destinations, levels.argmax(axis=0), margins_at(sampled_loss, plan), errors)
    return Stated.of(problem, knots)


def dual_model(problem: Problem) -> Any:
    return stated_dual(problem).model


def _optimum(problem: Problem) -> tuple[Decision, TransportPlan | None]:
    solution = solve(problem)
    return problem.as_decision(solution), None if solution.distribution is None else solution.distribution.plan


def _worst_case_at(
    problem: Problem, decision: Decision, plan: TransportPlan | None
) -> tuple[SampledLoss, TransportPlan]:
    if plan is None:
        if (distribution := evaluate(problem, decision).distribution) is None:
            raise InputError("No worst case was found for this decision, so it has no tangents. Rescale the data.")
        plan = distribution.plan
    return SampledLoss(problem.loss_of(decision), problem.ambiguity_set), plan


def primal_model(problem: Problem, decision: Any, plan: TransportPlan | None = None) -> Any:
    decision, plan = _optimum(problem) if decision is None and problem.axes else (problem.as_decision(decision), plan)
    if len(decision) < len(problem.axes):
        decision = problem.as_decision(evaluate(problem, decision))
    ambiguity_set, loss = problem.ambiguity_set, problem.loss_of(decision)
    model = pyo.ConcreteModel("primal", doc=CHORDS_NOTE if _needs_chords(problem) else None)
    if loss[0].smooth and ambiguity_set.transport is not None:
        loss = (_linearised(*_worst_case_at(problem, decision, plan)),)
    state_primal(model, SampledLoss(loss, ambiguity_set))
    return model


def _linearised(sampled_loss: SampledLoss, plan: TransportPlan) -> Pieces:
    """A piecewise-linear loss with the same worst case as this decision's logistic loss."""
    term, n_samples = sampled_loss.loss[0], len(sampled_loss.losses)
    if len(term.offered) == 2:
        return logistic.tangents(term, logistic.by_sample(plan.destinations, margins_at(sampled_loss, plan), n_samples))
    # Under a linear cost, mass either stays where it is or runs off along an asymptote.
    own = np.arange(n_samples)
    return replace(
        term,
        score_of=np.r_[term.score_of, 0 * own],
        factors=np.r_[term.factors, 0 * own],
        constants=np.r_[term.constants, sampled_loss.losses],
        offered=np.vstack([term.offered, len(term.factors) + own]),
        smooth=False,
    )


def c_transform_within_support(problem: Problem, price: float) -> Array:
    """The dual's levels s at a fixed price λ."""
    ambiguity_set = replace(problem.ambiguity_set, divergence=None, weights=(problem.ambiguity_set.weights > 0) / 1.0)
    model = pyo.ConcreteModel()
    dual = state_dual(model, problem.loss_of({}), ambiguity_set)
    model.total = pyo.Objective(expr=dual.objective)
    if ambiguity_set.is_priced:
        model.price.fix(price)
    compiled = Compiled(model, [model])
    for outcome in outcomes(compiled.program, "auto", NEVER):
        if outcome.x is not None:
            compiled.load(outcome.x)
            return np.sum([[level.value for level in block.level.values()] for block in dual.term_blocks], axis=0)
    return np.full(len(ambiguity_set.rows), np.inf)
