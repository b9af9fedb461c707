"""Runs the solvers on a user's model. `infeasible` and `unbounded` come out only if they are proved for it."""

from collections.abc import Iterator

from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models import external
from dromodels.models.compiling import Compiled
from dromodels.models.user_model import UserModel
from dromodels.results.solution import Status
from dromodels.routes.named_outcomes import solver_outcome
from dromodels.solvers.conic import ipopt
from dromodels.solvers.conic.backends import outcomes
from dromodels.solvers.conic.program import Outcome


def conic_outcomes(model: UserModel, solver: str, deadline: Deadline) -> Iterator[Outcome]:
    explicit = model.explicit
    if model.compiled.unproved:
        return map(explicit.for_user, _relaxed_outcomes(explicit.compiled, solver, deadline))
    return map(explicit.for_user, outcomes(explicit.compiled.program, solver, deadline))


def _relaxed_outcomes(compiled: Compiled, solver: str, deadline: Deadline) -> Iterator[Outcome]:
    """The convex relaxation gives a bound, and its solution may well meet the constraints that it left out."""
    if any(owner is compiled.objective for owner, _ in compiled.unproved):
        relaxation = compiled.relaxation.minimising(0 * compiled.program.cost)
        first = next(outcomes(relaxation, "auto", deadline))
        if first.status == Status.INFEASIBLE:
            yield first
        return
    for outcome in outcomes(compiled.relaxation, "auto" if solver == "ipopt" else solver, deadline):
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
    explicit = model.explicit
    explicit.compiled.load(explicit.compiled.program.start)
    if ipopt.is_installed():
        yield from map(explicit.for_user, outcomes(explicit.compiled.program, "ipopt", deadline))
        return
    executable = external.find("ipopt")
    if executable is None:
        raise InputError(f"{cause} These need Ipopt, or another Pyomo solver as solver=. {ipopt.HOW_TO_INSTALL}")
    yield explicit.for_user(solver_outcome(model, executable, Request(deadline=deadline)))
