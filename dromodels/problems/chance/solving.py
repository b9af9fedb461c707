"""Solves a user's model, with or without chance constraints."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dromodels.certificate.user_model.completing import with_best_recourse
from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models.chance.block import chance_blocks
from dromodels.models.chance.reading import Chance, NoExactForm
from dromodels.models.external.editing import deactivated
from dromodels.models.risk import risk_blocks
from dromodels.models.suffixes import load_prices
from dromodels.models.user_model import UserModel
from dromodels.problems.chance.descent import Descent
from dromodels.problems.chance.explaining import explained
from dromodels.problems.chance.proving import Proving
from dromodels.problems.chance.regions import Regions
from dromodels.problems.chance.standing import Standing
from dromodels.problems.chance.variants import Trial, Variants
from dromodels.problems.pyomo_model import model_problem
from dromodels.progress import shown_progress
from dromodels.results.balls_in_use import BallInUse
from dromodels.results.solution import Solution, Status
from dromodels.routes.driver import solve_problem
from dromodels.solvers.chance.verdict import quantile_at, quantile_solution

_NO_PRICES = (
    "The Suffix dual is empty, since a chance constraint that must choose which samples fail has no shadow prices. "
    "Under method='cvar' it has."
)


class Solved(NamedTuple):
    """`standing` says how a model with chance constraints was solved."""

    solution: Solution
    standing: Standing | None = None


def solve_model(model: Any, request: Request) -> Solved:
    solution, standing = _solved(model, request)
    return Solved(replace(solution, balls=balls_of(model)), standing)


def balls_of(model: Any) -> tuple[BallInUse, ...]:
    """Those of its blocks, as they stand."""
    blocks = risk_blocks(model)
    return tuple(BallInUse.of(block.current_ambiguity_set(), block.inputs.columns, block.name) for block in blocks)


def _solved(model: Any, request: Request) -> Solved:
    with model_problem(model) as problem:
        blocks = chance_blocks(model)
        if not blocks or problem.model.contradiction() is not None:
            return Solved(solve_problem(problem, request))
        _require_unused_bounds(problem.model, blocks)
        # Each variant has its own display on a terminal.
        with shown_progress(tee=request.tee, is_nested=True) as progress, np.errstate(all="ignore"):
            progress.sign = problem.sign
            standing = Standing(Variants(problem.model, list(map(Chance.of, blocks))), request, progress)
            _search(standing)
            solution = _loaded_solution(standing)
        problem.holds_decision = not math.isnan(solution.value)
        return Solved(solution if problem.sign > 0 else solution.negated(), standing)


def _require_unused_bounds(model: UserModel, blocks: list[Any]) -> None:
    program = model.program
    n_rows = np.bincount(program.matrix.indices, minlength=program.n_columns)
    is_used = (program.cost != 0) | model.in_losses | np.isfinite(program.upper)
    by_block = {each.block: each.term for each in model.blocks}
    for block in blocks:
        term = by_block[block]
        if is_used[term.bound] or n_rows[term.bound] > 1 or not term.has_free_threshold:
            raise InputError(
                f"The model uses the bound or the threshold of {block.name}. Only those of a CVaR can stand in a "
                "model. Give the block method='cvar', or add a dm.WorstCaseCVaR of the same loss."
            )


def _search(standing: Standing) -> None:
    model = standing.variants.model
    request = standing.request
    model.fill_cancelled_variables()
    for each in model.blocks:
        each.block.keep_solution(None)
    _require_exact_forms(standing)
    with deactivated(model.dual_suffixes if standing.others else []):
        if (held := standing.variants.held_plan(request)) is not None:
            standing.keep(held)
        _give_first_values(model)
        try:
            _descend_and_prove(standing)
        except InputError as refusal:
            # A solver may take one variant and refuse the next, which must not cost the decision that it found.
            has_solved = standing.best is not None and standing.best is not held
            if not has_solved or any(chance.block.method == "exact" for chance in standing.others):
                raise
            standing.obstacles.append(str(refusal))
        _complete_recourse(standing)


def _descend_and_prove(standing: Standing) -> None:
    started = time.monotonic()
    descent = Descent(standing)
    if standing.others:
        descent.run()
    if standing.last is None or not standing.is_finished:
        Proving(standing, descent, started).run()


def _require_exact_forms(standing: Standing) -> None:
    regions = Regions(standing.variants, None, standing.request.deadline)
    for chance in standing.others:
        if chance.block.method == "exact":
            try:
                chance.exact_rules(regions.of(chance))
            except NoExactForm as reason:
                raise InputError(f"{reason} Or use method='auto'.") from None


def _give_first_values(model: UserModel) -> None:
    """A variant may leave out the only constraint that holds some variable, which must still lie in its domain."""
    program = model.program
    lower = np.where(program.integer, np.ceil(program.lower), program.lower)
    upper = np.where(program.integer, np.floor(program.upper), program.upper)
    x = np.nan_to_num(model.compiled.values())
    is_elsewhere = (np.bincount(program.matrix.indices, minlength=len(x)) > 0) | (program.cost != 0)
    inside = np.clip(np.where(program.integer, x.round(), x), lower, upper)
    model.compiled.load(np.where(model.in_losses & ~is_elsewhere, inside, model.compiled.values()))


def _complete_recourse(standing: Standing) -> None:
    """Nothing pushes the recourse down in a scenario that is allowed to fail."""
    best = standing.best
    model = standing.variants.model
    if best is None or best.x is None:
        return
    x = np.where(np.isnan(best.x), np.clip(0.0, model.program.lower, model.program.upper), best.x)
    if model.is_auxiliary.any() or (outcome := with_best_recourse(model, x, standing.request.deadline)) is None:
        return
    assert outcome.x is not None
    model.compiled.load(outcome.x)
    completed = standing.variants.held_plan(standing.request)
    if completed is not None and completed.is_as_good_as(best):
        standing.best = replace(completed, solution=best.solution)


def _loaded_solution(standing: Standing) -> Solution:
    """What is proved, with the objective minimised. The best decision, if there is one, is loaded into the model."""
    model = standing.variants.model
    best = standing.best
    for suffix in model.dual_suffixes:
        suffix.clear()
    for each in model.blocks:
        each.block.keep_solution(None)
    if standing.verdict is not None:
        return standing.verdict.solution
    bounds = standing.bounds()
    status, notes = explained(standing, bounds)
    if best is None:
        return replace(
            bounds, status=status, solver=standing.last.solution.solver if standing.last else "", notes=notes
        )
    _load(standing, best)
    if standing.bounding is not None and standing.bounding.prices is not None and status == Status.OPTIMAL:
        load_prices(model.dual_suffixes, standing.bounding.prices)
    elif model.dual_suffixes and standing.others:
        notes += (_NO_PRICES,)
    distribution = model.blocks[0].block.distribution if len(model.blocks) == 1 else None
    return replace(
        bounds,
        status=status,
        decision=model.decision(),
        distribution=distribution,
        solver=best.solution.solver,
        notes=notes,
    )


def _load(standing: Standing, best: Trial) -> None:
    assert best.x is not None and best.assessment is not None
    variants = standing.variants
    variants.model.compiled.load(best.x)
    for each in variants.model.blocks:
        if each.block in best.assessment.worst_cases:
            each.block.keep_solution(best.assessment.worst_cases[each.block].solution)
    for chance in variants.chances:
        arguments = variants.arguments(chance, best.x)
        # The decision was found to hold, so anything above 0 is within the tolerance.
        quantile = min(quantile_at(chance.term, arguments), 0.0)
        for variable in chance.block.own_variables:
            variable.set_value(quantile, skip_validation=True)
        chance.block.keep_solution(
            partial(quantile_solution, chance.term, arguments, quantile, chance.block.inputs.columns)
        )
