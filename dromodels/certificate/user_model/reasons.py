"""Why a user's model has the status that it has, and what the user can do about it."""

from collections.abc import Iterable

from dromodels.certificate.user_model.judge import ModelJudge
from dromodels.models.user_model import UserModel
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import Outcome

_MOST_NAMES = 6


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
    compiled = model.compiled
    if outcome.status == Status.UNBOUNDED:
        names = listed(compiled.variables[column].name for column in outcome.culprits if model.is_decision[column])
        along = f" along a ray that changes {names}" if names else ""
        return f"The objective improves without end{along}. Add the missing limit.{_solver_words(outcome)}"
    rows = [row for row in outcome.culprits if row < len(compiled.owners)]
    blocks = [model.blocks[number].block for number in outcome.culprit_blocks]
    names = listed(owner.name for owner in (*(compiled.owners[row] for row in rows), *blocks))
    if names:
        cause = f"Within the variables' bounds, no point meets all of {names}. Relax one of them"
    elif model.program.integer.any():
        cause = "Branch and bound finds no whole numbers that meet the constraints. Relax some"
    else:
        cause = "Within the variables' bounds, no point meets the constraints. Relax some"
    return f"{cause}{', or shrink a radius' if blocks else ''}.{_solver_words(outcome)}"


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


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMES} more" if len(distinct) > _MOST_NAMES else ""
    return ", ".join(distinct[:_MOST_NAMES]) + more
