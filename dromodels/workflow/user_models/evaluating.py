"""Scores the values that a model holds: under its own balls, under others, or on held-out rows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.transport_stages import NoTransport
from dromodels.inputs import Array, InputError
from dromodels.interfaces import Request
from dromodels.labels import Names, Table
from dromodels.losses.public import ScenarioLoss
from dromodels.losses.sampling import weighted_quantile
from dromodels.losses.tail import tail_of
from dromodels.models.blocks import WorstCaseCVaR
from dromodels.models.chance.block import ChanceData
from dromodels.models.risk import CVaRData, RiskData, risk_blocks
from dromodels.problems.fixed import Fixed
from dromodels.problems.fixed_loss import FixedLoss
from dromodels.results.balls_in_use import BallInUse
from dromodels.results.printing import listed
from dromodels.results.solution import TOLERANCE, Solution, Status
from dromodels.routes.driver import solve_problem
from dromodels.solvers.chance.term import ChanceTerm
from dromodels.solvers.chance.verdict import Verdict, quantile_at, quantile_solution
from dromodels.workflow.solving import solve
from dromodels.workflow.user_models.arguments import Values, by_block, variable_values
from dromodels.workflow.user_models.blocks import BlockLoss
from dromodels.workflow.user_models.breaches import breaches
from dromodels.workflow.user_models.recourse import best_recourse
from dromodels.workflow.user_models.trial_point import TrialPoint, trial_point


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Solution):
    """A model's objective at given values. `blocks` has each block's own solution, by its name.

    `broken` has, by name, how far those values exceed each constraint or bound that they do not meet.
    `probabilities` has each chance constraint's worst probability; on held-out rows, the share in which it holds.
    """

    blocks: Mapping[str, Solution] = field(default_factory=dict)
    broken: Mapping[str, float] = field(default_factory=dict)
    probabilities: Mapping[str, float] = field(default_factory=dict)

    def summary(self, most: int = 40) -> list[tuple[str, str]]:
        rows = [(f"{name}.bound", f"{block.value:.10g}") for name, block in self.blocks.items()]
        shares = [(f"{name}: probability", f"{share:.6g}") for name, share in self.probabilities.items()]
        broken = [("broken", f"{name}, by {excess:.4g}") for name, excess in self.broken.items()]
        of_blocks = _first(rows, most, "blocks") + _first(shares, most, "probabilities")
        return super().summary(most) + of_blocks + _first(broken, most, "broken constraints")


def _first(rows: list[tuple[str, str]], most: int, kind: str) -> list[tuple[str, str]]:
    return rows if len(rows) <= most else [*rows[:most], ("...", f"{len(rows) - most} more {kind}")]


def evaluate_model(model: Any, decision: Any, ambiguity: Any, held_out: Any, request: Request) -> Solution:
    blocks = risk_blocks(model)
    balls = by_block("ambiguity", ambiguity, blocks)
    tables = by_block("held_out", held_out, blocks)
    _require_held_out_rows(tables)
    values = variable_values(model, decision)
    recourse = best_recourse(model, decision, balls, request)
    if recourse is None:
        return _evaluate_at(model, values, balls, tables, request)
    if math.isnan(recourse.value):
        return Evaluation(recourse.status, solver=recourse.solver, notes=recourse.notes, balls=recourse.balls)
    values += variable_values(model, recourse)
    return _with_recourse(_evaluate_at(model, values, balls, tables, request), recourse)


def _require_held_out_rows(blocks: Iterable[RiskData]) -> None:
    for block in blocks:
        if isinstance(block.inputs.loss, ScenarioLoss):
            raise InputError(
                f"The loss of {block.name} is a ScenarioLoss, which is known only in its own scenarios, so it has no "
                "held-out rows. Build the model on the new scenarios, and evaluate the first stage there. To score "
                "only other blocks, give held_out as a dict by block."
            )


def _with_recourse(evaluation: Evaluation, recourse: Solution) -> Evaluation:
    """A recourse that is not proved best leaves the plan's value as uncertain as its own."""
    evaluation = replace(evaluation, notes=(*recourse.notes, *evaluation.notes))
    if recourse.status == Status.OPTIMAL:
        return evaluation
    return replace(
        evaluation,
        status=recourse.status,
        lower=min(evaluation.lower, recourse.lower),
        upper=max(evaluation.upper, recourse.upper),
        gap=max(evaluation.gap, recourse.gap),
    )


def _evaluate_at(
    model: Any, values: Values, balls: Mapping[RiskData, Ball], tables: Mapping[RiskData, Any], request: Request
) -> Evaluation:
    blocks = risk_blocks(model)
    with trial_point(model, values) as point:
        point.clear_bounds()
        found = {}
        in_use = []
        sizes = {}
        probabilities = {}
        for block in point.blocks:
            loss = BlockLoss(block)
            problem = _problem_of(loss, tables.get(block), balls.get(block))
            in_use.append(BallInUse.of(problem.ambiguity_set, problem.columns, block.name))
            found[block] = _worst_case(block, problem, request)
            if not math.isfinite(found[block].value):
                return Evaluation(found[block].status, notes=_notes_of({block: found[block]}), balls=tuple(in_use))
            sizes[block] = loss.size(problem)
            point.set_bound(block, found[block].value)
            if isinstance(block, ChanceData):
                probabilities[block] = Verdict.of(*_chance_term(block, problem)).probability
        evaluation = _evaluation(point, {block: found[block] for block in blocks}, sizes)
    by_name = {block.name: probabilities[block] for block in blocks if block in probabilities}
    evaluation = replace(evaluation, probabilities=by_name, balls=tuple(in_use))
    left_out = [block.name for block in blocks if tables and block not in tables]
    if not left_out:
        return evaluation
    note = f"held_out has no rows for {', '.join(left_out):.200}, so that counts with its own samples."
    return replace(evaluation, notes=(*evaluation.notes, note))


def _problem_of(loss: BlockLoss, held_out: Any, ball: Ball | None) -> FixedLoss:
    """The block's loss at the current values, on the given rows and under the given ball."""
    block = loss.block
    problem = loss.problem()
    try:
        if held_out is not None:
            return problem.on_samples(held_out, ball)
        return problem if ball is None else problem.changed(ambiguity=ball)
    except InputError as error:
        advice = " If the blocks need different data, give a dict by block." if _has_siblings(block) else ""
        raise InputError(f"For {block.name}: {error}{advice}") from None


def _has_siblings(block: RiskData) -> bool:
    return len(risk_blocks(block.model())) > 1


def _worst_case(block: RiskData, problem: FixedLoss, request: Request) -> Solution:
    if not isinstance(block, CVaRData):
        return solve_problem(problem, request)
    if isinstance(block, ChanceData) and block.limits_probability:
        term, x = _chance_term(block, problem)
        return quantile_solution(term, x, quantile_at(term, x), problem.columns)
    ambiguity_set = problem.ambiguity_set
    if isinstance(ambiguity_set.transport_stage, NoTransport) and not ambiguity_set.is_priced:
        return _plain_cvar(problem, block.level, request)
    return _worst_cvar(problem, block.level, request)


def _chance_term(block: ChanceData, problem: FixedLoss) -> tuple[ChanceTerm, Array]:
    """The chance constraint over the problem's rows and ball, and its arguments' values."""
    chance = block.chance_over(problem.ambiguity_set)
    return chance.term, chance.required_values()


def _plain_cvar(problem: FixedLoss, level: float, request: Request) -> Solution:
    """For one distribution, the best threshold is the loss's quantile."""
    ambiguity_set = problem.ambiguity_set
    loss = problem.loss_of({})
    threshold = weighted_quantile(loss.on(ambiguity_set).losses, ambiguity_set.weights, level)
    tail = tail_of(loss, ambiguity_set, threshold, level)
    return solve_problem(Fixed(tail, ambiguity_set, problem.columns), request)


def _worst_cvar(problem: FixedLoss, level: float, request: Request) -> Solution:
    """The threshold must be chosen, and a model of one block does that with a certificate."""
    model = pyo.ConcreteModel()
    model.risk = WorstCaseCVaR(
        loss=problem.loss,
        samples=Table(problem.samples, problem.row_axis, problem.column_axis, Names(problem.dims)),
        ambiguity=problem.ambiguity,
        weights=problem.weights,
        support=problem.support,
        cvar_level=level,
    )
    model.least = pyo.Objective(expr=model.risk.bound)
    solver = "auto" if request.solver == "structured" else request.solver
    return solve(model, solver, request.deadline.remaining)


def _evaluation(point: TrialPoint, found: dict[RiskData, Solution], sizes: dict[RiskData, float]) -> Evaluation:
    # A constraint counts as broken only if no error in the worst cases can account for that.
    excesses = point.excesses({block: each.value - TOLERANCE * sizes[block] for block, each in found.items()})
    at_lower = point.objective({block: each.lower for block, each in found.items()})
    value = point.objective({block: each.value for block, each in found.items()})
    if math.isnan(value):
        raise InputError("The objective is not defined at the variables' values. Give them others.")
    # An infinite bound can meet a factor of 0.
    at_lower = -point.model.compiled.sign * math.inf if math.isnan(at_lower) else at_lower
    solutions = list(found.values())
    broken = {name: excess for name, excess in excesses.items() if excess > 0} | breaches(point)
    return Evaluation(
        status=next((each.status for each in solutions if each.status != Status.OPTIMAL), Status.OPTIMAL),
        lower=min(at_lower, value),
        upper=max(at_lower, value),
        value=value,
        gap=max((each.gap for each in solutions), default=0.0),
        decision=point.model.decision(),
        distribution=solutions[0].distribution if len(solutions) == 1 else None,
        solver=", ".join(sorted({each.solver for each in solutions})) or "numpy",
        notes=(*_notes_on(broken), *_notes_of(found)),
        blocks={block.name: each for block, each in found.items()},
        broken=broken,
    )


def _notes_on(broken: Mapping[str, float]) -> tuple[str, ...]:
    if not broken:
        return ()
    return (f"These values break {listed(broken)}, so this is not the value of a feasible plan. See `broken`.",)


def _notes_of(found: dict[RiskData, Solution]) -> tuple[str, ...]:
    return tuple(f"In {block.name}: {note}" for block, each in found.items() for note in each.notes)
