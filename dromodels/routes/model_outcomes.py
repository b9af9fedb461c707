"""Runs the solvers on a user's model. `infeasible` and `unbounded` come out only if they are proved for it."""

from collections.abc import Iterator

from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models import external
from dromodels.models.user_model import UserModel
from dromodels.results.solution import Status
from dromodels.routes.named_outcomes import solver_outcome
from dromodels.solvers.conic import ipopt
from dromodels.solvers.conic.backends import outcomes
from dromodels.solvers.conic.program import Outcome


def conic_outcomes(model: UserModel, solver: str, deadline: Deadline) -> Iterator[Outcome]:
    if model.compiled.unproved:
        return _relaxed_outcomes(model, solver, deadline)
    return outcomes(model.program, solver, deadline)


def _relaxed_outcomes(model: UserModel, solver: str, deadline: Deadline) -> Iterator[Outcome]:
    """The convex relaxation gives a bound, and its solution may well meet the constraints that it left out."""
    if any(owner is model.compiled.objective for owner, _ in model.compiled.unproved):
        relaxation = model.compiled.relaxation.minimising(0 * model.program.cost)
        first = next(outcomes(relaxation, "auto", deadline))
        if first.status == Status.INFEASIBLE:
            yield first
        return
    for outcome in outcomes(model.compiled.relaxation, "auto" if solver == "ipopt" else solver, deadline):
        if outcome.status != Status.UNBOUNDED:
            yield outcome
        if outcome.status == Status.OPTIMAL:
            return


def local_outcomes(model: UserModel, solver: str, deadline: Deadline) -> Iterator[Outcome]:
    owner, reason = model.compiled.unproved[0]
    cause = f"{owner.name} has nonlinear terms that are not proved convex: {reason}."
    if model.program.integer.any():
        raise InputError(f"{cause} With integer variables, pass a Pyomo solver for such models as solver=.")
    if solver in ("highs", "clarabel"):
        raise InputError(f"{cause} {solver} cannot take them. Use solver='auto'.")
    model.compiled.load(model.program.start)
    if ipopt.is_installed():
        yield from outcomes(model.program, "ipopt", deadline)
        return
    executable = external.find("ipopt")
    if executable is None:
        raise InputError(f"{cause} These need Ipopt, or another Pyomo solver as solver=. {ipopt.HOW_TO_INSTALL}")
    yield solver_outcome(model, executable, Request(deadline=deadline))
