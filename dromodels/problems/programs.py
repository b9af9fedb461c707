"""A ready problem's explicit Pyomo programs, and the general route that solves its dual."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.certify.exposure import Exposure
from dromodels.certify.minorant import piece_values
from dromodels.certify.plan import Plan
from dromodels.certify.solution import TOLERANCE
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array, InputError
from dromodels.losses import logistic
from dromodels.losses.pieces import Pieces
from dromodels.models.dual import Dual, state_dual
from dromodels.models.multipliers import saddle_plan, support_prices
from dromodels.models.primal import state_primal
from dromodels.problems.base import Candidate, Decision, Problem
from dromodels.problems.solving import evaluate, solve
from dromodels.solvers.backends import outcomes, require_installed
from dromodels.solvers.compiling import Compiled
from dromodels.solvers.program import Outcome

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
            model.risk, loss if knots is None else (logistic.chords(loss[0], knots),), problem.adversary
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
    return Candidate(decision, outcome.solver, plan, price, support_prices=support_prices(dual))


def _needs_chords(problem: Problem) -> bool:
    nothing = {name: np.zeros(tuple(map(len, axes)))[()] for name, axes in problem.axes.items()}
    return problem.loss_of(nothing)[0].smooth and not logistic.has_finite_program(problem.adversary)


def general_candidates(
    problem: Problem, solver: str, deadline: Deadline, hint: Candidate | None
) -> Iterator[Candidate]:
    """What the back ends find on the explicit dual. `hint` is a structured solver's attempt."""
    require_installed(solver)
    if _needs_chords(problem):
        yield from _chord_candidates(problem, solver, deadline, hint)
    else:
        yield from Stated.of(problem).candidates(solver, deadline)


def _margins(term: Pieces, exposure: Exposure, plan: Plan) -> Array:
    return exposure.scores_at(plan)[0][0] * logistic.margin_signs(term)[plan.sites]


def _knots_around(exposure: Exposure, plan: Plan, finest: float) -> Array:
    """Knots that crowd geometrically towards each atom's margin, where the chords must be tight."""
    plan = plan.take(plan.mass > 1e-6 * plan.reweighted(exposure.adversary)[plan.origins])
    gaps = finest * 4.0 ** np.arange(np.ceil(np.log(10 / finest) / np.log(4)) + 1)
    margins = _margins(exposure.loss[0], exposure, plan)[:, None] + np.r_[-gaps, 0, gaps]
    return logistic.by_sample(np.repeat(plan.sites, margins.shape[1]), margins.ravel(), len(exposure.losses))


def _chord_candidates(
    problem: Problem, solver: str, deadline: Deadline, hint: Candidate | None
) -> Iterator[Candidate]:
    """Solve with chords in place of the loss, add knots where the adversary goes, and repeat."""
    adversary, n_samples = problem.adversary, len(problem.adversary.samples)
    knots = np.tile([-20.0, -6, -3, -1.5, 0, 1.5, 3, 6, 20], (n_samples, 1)).T
    if hint is not None and hint.plan is not None and np.isfinite(hint.plan.mass.sum()):
        knots = _knots_around(Exposure(problem.loss_of(hint.decision), adversary), hint.plan, 0.05)
    for _ in range(20):
        stated = Stated.of(problem, knots)
        for candidate in stated.candidates(solver, deadline):
            if (plan := candidate.plan) is None:
                return
            # A chord lies above the tangent of the same slope, which is what the lower bound uses.
            lines = stated.dual.layouts[0].term
            pieces = lines.piece_in(plan.slots[0], plan.sites)
            shares = np.array([1 - np.abs(lines.factors[pieces]), np.abs(lines.factors[pieces])])
            errors = plan.mass * (lines.constants[pieces] - logistic.entropy(shares))
            yield replace(candidate, plan=replace(plan, shares=shares), knots=knots)
            exposure = Exposure(problem.loss_of(candidate.decision), adversary)
            # Refine if the chords, and not the solver, are what keeps the gap open.
            below = plan.mass @ piece_values(exposure, replace(plan, shares=shares))
            if (
                max(
                    TOLERANCE / 4 * exposure.size,
                    abs(pyo.value(stated.dual.objective) - below - errors.sum()),
                )
                < errors.sum()
            ):
                break
        else:
            return
        # Split each chord that the adversary uses and that matters, around the margin that it reached.
        used = np.flatnonzero(
            (errors > 0.03 * errors.sum() / n_samples)
            & (plan.mass > 1e-3 * plan.reweighted(adversary)[plan.origins])
        )
        ends = np.vstack([knots[:1] - 10, knots, knots[-1:] + 10])
        left, right = (ends[plan.slots[0, used] + side, plan.sites[used]] for side in (0, 1))
        reached = np.clip(_margins(exposure.loss[0], exposure, plan)[used], left, right)
        added = reached[:, None] + (right - left)[:, None] * np.array([-0.37, -0.09, 0.09, 0.37])
        sites = np.r_[np.tile(np.arange(n_samples), len(knots)), np.repeat(plan.sites[used], added.shape[1])]
        knots = logistic.by_sample(sites, np.r_[knots.ravel(), added.ravel()], n_samples)
        if deadline.passed:
            return


def stated_dual(problem: Problem, decision: Any = None) -> Stated:
    """The dual. Chords are made tight around the worst case of `decision`, by default the optimal one."""
    if not _needs_chords(problem):
        return Stated.of(problem)
    exposure, plan = _worst_case_at(
        problem, problem.as_decision(solve(problem) if decision is None else decision)
    )
    return Stated.of(problem, _knots_around(exposure, plan, 1e-3 * np.sqrt(min(exposure.size, 1) + 1e-6)))


def dual_model(problem: Problem) -> Any:
    return stated_dual(problem).model


def _worst_case_at(problem: Problem, decision: Decision) -> tuple[Exposure, Plan]:
    distribution = evaluate(problem, decision).distribution
    if distribution is None:
        raise InputError(
            "No worst case was found for this decision, so its tangents are unknown. Rescale the data."
        )
    return Exposure(problem.loss_of(decision), problem.adversary), distribution.plan


def primal_model(problem: Problem, decision: Any) -> Any:
    decision = problem.as_decision(solve(problem) if decision is None and problem.axes else decision)
    if len(decision) < len(problem.axes):
        decision = problem.as_decision(evaluate(problem, decision))
    adversary, loss = problem.adversary, problem.loss_of(decision)
    model = pyo.ConcreteModel("primal", doc=CHORDS_NOTE if _needs_chords(problem) else None)
    if loss[0].smooth and adversary.transport is not None:
        loss = (_linearised(problem, decision),)
    state_primal(model, Exposure(loss, adversary))
    return model


def _linearised(problem: Problem, decision: Decision) -> Pieces:
    """A piecewise-linear loss with the same worst case as this decision's logistic loss."""
    exposure, plan = _worst_case_at(problem, decision)
    term, n_samples = exposure.loss[0], len(exposure.losses)
    if len(term.offered) == 2:
        return logistic.tangents(
            term, logistic.by_sample(plan.sites, _margins(term, exposure, plan), n_samples)
        )
    # Under a linear cost, mass either stays where it is or runs off along an asymptote.
    own = np.arange(n_samples)
    return replace(
        term,
        score_of=np.r_[term.score_of, 0 * own],
        factors=np.r_[term.factors, 0 * own],
        constants=np.r_[term.constants, exposure.losses],
        offered=np.vstack([term.offered, len(term.factors) + own]),
        smooth=False,
    )


def c_transform_within_support(problem: Problem, price: float) -> Array:
    """The dual's levels s at a fixed price λ."""
    adversary = replace(problem.adversary, divergence=None, weights=(problem.adversary.weights > 0) / 1.0)
    model = pyo.ConcreteModel()
    dual = state_dual(model, problem.loss_of({}), adversary)
    model.total = pyo.Objective(expr=dual.objective)
    if adversary.is_priced:
        model.price.fix(price)
    compiled = Compiled(model, [model])
    for outcome in outcomes(compiled.program, "auto", NEVER):
        if outcome.x is not None:
            compiled.load(outcome.x)
            return np.sum(
                [[level.value for level in block.level.values()] for block in dual.term_blocks], axis=0
            )
    return np.full(len(adversary.rows), np.inf)
