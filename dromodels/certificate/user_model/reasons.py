"""Why a user's model has the status that it has, and what the user can do about it."""

from collections.abc import Mapping
from typing import Any

from dromodels.certificate.user_model.judge import ModelJudge
from dromodels.models.chance.block import ChanceData
from dromodels.models.user_model import UserModel
from dromodels.results.printing import listed
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import Outcome


def reasons(judge: ModelJudge, status: Status) -> list[str]:
    """The notes for any status but `optimal`."""
    if judge.verdict is not None:
        return [judge.contradiction or _why_no_optimum(judge.model, judge.verdict)]
    obstacle = _obstacle(judge)
    if status == Status.FEASIBLE:
        notes = [f"{obstacle}{_solver_words(judge.last)}"]
    else:
        notes = [_why_stopped(status, judge.last, judge.broken, judge.has_answer), *filter(None, [obstacle])]
    if judge.best is not None and judge.best.solver == "start":
        notes.append("No solver improved on the values that the model held, so they stay.")
    return notes


def _solver_words(outcome: Outcome | None) -> str:
    if outcome is None or not outcome.message:
        return ""
    return f" {outcome.solver} says: {outcome.message.rstrip('.')}."


def _why_no_optimum(model: UserModel, outcome: Outcome) -> str:
    """For a proved `infeasible` or `unbounded`."""
    if outcome.status == Status.UNBOUNDED:
        compiled = model.compiled
        names = listed(compiled.variables[column].name for column in outcome.culprits if model.is_decision[column])
        along = f" along a ray that changes {names}" if names else ""
        return f"The objective improves without end{along}. Add the missing limit.{_solver_words(outcome)}"
    return why_infeasible(model, outcome, {})


def why_infeasible(model: UserModel, outcome: Outcome, forms: Mapping[Any, ChanceData]) -> str:
    """`forms` are blocks of ours, each with the chance constraint that it stands for."""
    owners = model.compiled.owners
    blocks = [model.blocks[number].block for number in outcome.culprit_blocks]
    culprits = [*(owners[row] for row in outcome.culprits if row < len(owners)), *blocks]
    suspects = [_as_written(each, forms) for each in culprits or (*forms, *(each.block for each in model.blocks))]
    if chances := [each for each in suspects if isinstance(each, ChanceData) and each.holds.active]:
        others = listed(each.name for each in suspects if not any(each is chance for chance in chances))
        return _why_chances_fail(chances, others if culprits else "the other constraints") + _solver_words(outcome)
    if culprits:
        names = listed(each.name for each in culprits)
        cause = f"Within the variables' bounds, no point meets all of {names}. Relax one of them"
    elif model.program.integer.any():
        cause = "Branch and bound finds no whole numbers that meet the constraints. Relax some"
    else:
        cause = "Within the variables' bounds, no point meets the constraints. Relax some"
    return f"{cause}{', or shrink a radius' if blocks else ''}.{_solver_words(outcome)}"


def _as_written(component: Any, forms: Mapping[Any, ChanceData]) -> Any:
    """The chance constraint that the component is a part of, or else the component itself."""
    block = component
    while block is not None:
        if block in forms or isinstance(block, ChanceData):
            return forms.get(block, block)
        block = block.parent_block()
    return component


def _why_chances_fail(chances: list[ChanceData], others: str) -> str:
    """`others` names the rest of the conflict, if there is any."""
    limits = f"the variables' bounds and {others}" if others else "the variables' bounds"
    names = listed(chance.name for chance in chances)
    if by_cvar := listed(chance.name for chance in chances if chance.method == "cvar"):
        return (
            f"Within {limits}, no point meets {names} as stated. Under method='cvar', {by_cvar} is a CVaR condition, "
            "which is stricter than the chance constraint. So that may still hold: try method='auto'."
        )
    if len(set(chances)) == 1:
        failure = "cannot hold with its probability at this radius. Shrink the radius, lower the probability"
    else:
        failure = "cannot all hold with their probabilities at these radii. Shrink a radius, lower a probability"
    return f"Within {limits}, {names} {failure}, or relax those limits."


def _obstacle(judge: ModelJudge) -> str | None:
    """What in the model keeps our methods from closing the gap, if anything does."""
    if judge.model.compiled.unproved:
        owner, reason = judge.model.compiled.unproved[0]
        return (
            f"{owner.name} is not proved convex: {reason}. So a better decision may exist. Restate it in a form that "
            "is proved convex, or try other starting values."
        )
    if judge.big_m_names:
        names = listed(judge.big_m_names)
        return f"The coefficient of a binary in {names} is too large for a solver's tolerances. Use a smaller one."
    return judge.why_inexact()


def _why_stopped(status: Status, last: Outcome | None, broken: str | None, has_point: bool) -> str:
    """For `time_limit` and `inaccurate`."""
    found = "the gap closed" if has_point else "a feasible point was found"
    if status == Status.TIME_LIMIT:
        return f"The time limit passed before {found}. Allow more time{', or a wider gap' if has_point else ''}."
    point = f" The last point breaks {broken}." if broken and not has_point else ""
    return (
        f"The solvers stopped before {found}.{point} Check that the model has an optimum, bring coefficients of "
        f"very different sizes closer together, or name another solver.{_solver_words(last)}"
    )
