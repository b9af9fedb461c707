"""The checks of a user's Pyomo model: its explicit dual as a whole, and each block's primal at the solution."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.certificate.user_model.tolerances import Tolerances
from dromodels.inputs import Array
from dromodels.interfaces import Request
from dromodels.models.chance.block import ChanceData
from dromodels.models.compiling import Compiled
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.risk import CVaRData, RiskData, risk_blocks
from dromodels.models.special_sets import zero_members
from dromodels.models.statement import Statement
from dromodels.models.suffixes import clear_results
from dromodels.problems.chance.solving import solve_model
from dromodels.results.solution import Solution, Status
from dromodels.workflow.user_models.trial_point import TrialPoint, trial_point
from dromodels.workflow.verifying.chance import verify_chance
from dromodels.workflow.verifying.found_pieces import FoundPieces, keep_pieces, needs_found_pieces
from dromodels.workflow.verifying.membership import lies_in_ball
from dromodels.workflow.verifying.primal_near import primal_near
from dromodels.workflow.verifying.running import WRONG_SPLIT, Checks, components_of, unchecked, unfinished
from dromodels.workflow.verifying.tail import cvar_primal, tail_at
from dromodels.workflow.verifying.verification import Check, Verification
from dromodels.workflow.verifying.whole_loss import WholeLoss

_MOST_BLOCKS_IN_NOTES = 5
_NOT_PROVED = "The decision is not proved optimal, so only the probabilities and worst cases at it were checked."
_WITHIN_SETS = "The dual keeps the zeros of each special ordered set, so it does not check which members were chosen."


def verify_model(model: Any, request: Request) -> Verification:
    with_pieces = list(filter(needs_found_pieces, risk_blocks(model)))
    for block in with_pieces:
        keep_pieces(block)
    clear_results(model)
    solution, standing = solve_model(model, Request(deadline=request.deadline, gap=request.gap))
    if request.deadline.passed:
        return unfinished(solution)
    if math.isnan(solution.value):
        return unchecked(solution)

    blocks = risk_blocks(model)
    with trial_point(model) as point:
        found = {block: FoundPieces(block, is_discrete=point.model.is_discrete) for block in with_pieces}
        readings = {block: found.get(block) or WholeLoss(block) for block in blocks}
        sizes = {block: reading.size for block, reading in readings.items()}
        objective_size, broken = _measured(point, sizes)
        checks = Checks(request, objective_size)
        # The dual comes first because it refuses a model whose programs would be too large.
        has_dual = standing is None or solution.status == Status.OPTIMAL
        if has_dual:
            with nullcontext() if standing is None else standing.variants.stated(standing.proof):
                _solve_dual(model, risk_blocks(model), found, checks)
        else:
            checks.notes.append(_NOT_PROVED)
        results = {block: _verify_block(block, readings[block], request) for block in blocks}
        of_bounds = {block: result for block, result in results.items() if result.quantity == "bound"}
        primal = _objective_by("primal", point, of_bounds)
        closed_form = _objective_by("closed_form", point, of_bounds)

    checks.done.insert(0, primal)
    if of_bounds and closed_form.has_value:
        checks.done.append(closed_form)
    whole = checks.verdict(solution, required=["primal", "dual"] if has_dual else ["primal"])
    return _with_blocks(whole, {block.name: result for block, result in results.items()}, broken)


def _verify_block(block: RiskData, reading: WholeLoss | FoundPieces, request: Request) -> Verification:
    """The value that the model holds as the block's bound, against its worst case at the variables' values."""
    assert block.solution is not None
    held: Solution = replace(block.solution, value=block.bound.value)
    statement = reading.statement()
    checks = Checks(request, reading.size)
    if checks.deadline.passed:
        return unfinished(held)
    if not statement.has_separate_terms:
        return unchecked(held, WRONG_SPLIT)
    if isinstance(block, ChanceData) and block.limits_probability:
        return verify_chance(block, reading.as_one_maximum(), Checks(request, 1.0))
    if isinstance(block, CVaRData):
        statement = reading.as_one_maximum()
        # A chance constraint that binds has the CVaR 0, beside which no solver's bound can be confirmed.
        lift = checks.size - held.value
        checks.solve_primal(cvar_primal(_raised(statement, lift), block.level), statement, -lift)
        checks.try_closed_form(tail_at(statement, block.threshold.value, block.level))
    else:
        checks.solve_primal(primal_near(held.distribution, statement), statement)
        checks.try_closed_form(statement)
    is_in_ball = held.distribution is None or lies_in_ball(held.distribution, reading.ball_as_given)
    return checks.verdict(held, is_in_ball=is_in_ball, required=["primal"])


def _raised(statement: Statement, constant: float) -> Statement:
    first, *others = statement.terms
    return replace(statement, terms=[first._replace(intercepts=first.intercepts + constant), *others])


def _measured(point: TrialPoint, block_sizes: Mapping[RiskData, float]) -> tuple[float, str | None]:
    """What an error in the objective is measured against, and a constraint that the model's values break, if any."""
    model = point.model
    tolerances = Tolerances(model)
    x = np.nan_to_num(model.compiled.values())
    sizes = tolerances.changeable_sizes(x, {each.column: block_sizes[each.block] for each in model.blocks})
    return tolerances.gap_scale(x, sizes), tolerances.broken_constraint(x, sizes, with_bounds=False)


def _objective_by(program: str, point: TrialPoint, results: Mapping[RiskData, Verification]) -> Check:
    """The objective with each block's value by this program in place of its bound. NaN if some block has none."""
    found = {block: check for block, result in results.items() for check in result.checks if check.program == program}
    solvers = ", ".join(sorted({check.solver for check in found.values()})) or "numpy"
    values = {block: check.value for block, check in found.items() if check.has_value}
    held = {block: block.bound.value for block in point.blocks}
    return Check(program, solvers, point.objective(held | values) if len(values) == len(results) else math.nan)


def _solve_dual(model: Any, blocks: list[RiskData], found: Mapping[RiskData, FoundPieces], checks: Checks) -> None:
    """The model as any Pyomo solver sees it. Its variables keep their values."""

    def explicit_dual() -> Compiled:
        with ExitStack() as stack:
            duals = [stack.enter_context(found.get(block, block).stated_exactly()).block for block in blocks]
            stack.enter_context(duals_unseen())
            compiled = Compiled(model, duals, [variable for block in blocks for variable in block.own_variables])
            checks.components["dual"] = components_of(model)
        if compiled.unproved:
            name = compiled.unproved[0][0].name
            checks.notes.append(f"{name} is not proved convex, so the dual leaves it out, and is only a bound.")
            compiled.program = compiled.relaxation
        if compiled.special_sets:
            checks.notes.append(_WITHIN_SETS)
            x = np.nan_to_num(compiled.values())
            compiled.program = compiled.program.fixing(_idle_members(compiled, x), x)
        return compiled

    checks.solve("dual", explicit_dual)


def _idle_members(compiled: Compiled, x: Array) -> Array:
    """The members of special ordered sets that are 0 at x. A fixed one has a column with bounds, and no value."""
    return zero_members(compiled.special_sets, x) & (compiled.program.lower < compiled.program.upper)


def _with_blocks(whole: Verification, blocks: Mapping[str, Verification], broken: str | None) -> Verification:
    """A block that fails its checks fails the model, even if the objective does not depend on it."""
    failed = [name for name, result in blocks.items() if result.spread > whole.tolerance]
    notes = [note for result in blocks.values() if result.spread <= whole.tolerance for note in result.notes]
    notes += [f"In {name}: {note}" for name in failed[:_MOST_BLOCKS_IN_NOTES] for note in blocks[name].notes]
    spread = max(result.spread for result in (whole, *blocks.values()))
    misses = [result for result in (whole, *blocks.values()) if result.spread > whole.tolerance]
    is_unfinished = bool(misses) and all(result.unfinished for result in misses)
    if broken is not None:
        is_unfinished = False
        notes.append(f"The values that the model holds break {broken}. Report this.")
        spread = math.inf
    return replace(whole, blocks=blocks, spread=spread, unfinished=is_unfinished, notes=(*whole.notes, *notes))
