"""One run of a solver, and the bound that follows from what it says."""

import io
import logging
import math
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyomo.common.log import LoggingIntercept
from pyomo.common.tempfiles import TempfileManager

from dromodels.inputs import InputError
from dromodels.models.external.calling import Answer, Interface, interface_of
from dromodels.models.external.dialects import CBC, GLPK, GUROBI, Dialect, name_of
from dromodels.models.external.editing import minimising, objective_of
from dromodels.models.external.options import Controls, Options
from dromodels.results.solution import Status

# `feasible` stands for a stop at a limit that the user set.
_STATUS = {
    "optimal": Status.OPTIMAL,
    "globallyOptimal": Status.OPTIMAL,
    "locallyOptimal": Status.OPTIMAL,
    "infeasible": Status.INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
    "maxTimeLimit": Status.TIME_LIMIT,
    "feasible": Status.FEASIBLE,
    "intermediateNonInteger": Status.FEASIBLE,
    "maxEvaluations": Status.FEASIBLE,
    "maxIterations": Status.FEASIBLE,
    "minFunctionValue": Status.FEASIBLE,
}
# Until its search is complete, CBC prints its bound with as few as six digits.
_CBC_ROUNDING = 5e-6
# A line of GLPK's progress, such as "+ 512: mip = 1.2e+02 >= 1.1e+02 8.3% (40; 9)".
_GLPK_BOUND = re.compile(r"^\+ *\d+: .* [<>]= +(-?\d\.\d+e[+-]\d+)", re.MULTILINE)
_LONGEST_COMPLAINT = 200


class Refusal(InputError):
    """A solver failed before it had an answer. `words` are its own."""

    words = ""


@dataclass(frozen=True, eq=False)
class Run:
    """A solver's answer, for the minimisation: a maximised objective counts as negated, in `duals` too.

    `claim` is the bound if the solver's tolerances were 0. `error` is the loosest of them.
    """

    status: Status
    message: str
    has_point: bool = False
    claim: float = -math.inf
    error: float = 0.0
    duals: Mapping[Any, float] | None = None

    def bound(self, reach: float) -> float:
        """A solver takes slopes below its tolerance for 0, and variables can move about as far as `reach`."""
        return self.claim - self.error * (abs(self.claim) + reach) if math.isfinite(self.claim) else -math.inf


def run(model: Any, solver: Any, controls: Controls, *, is_discrete: bool, with_duals: bool) -> Run:
    """The solver's point, if it has one, is left in the model. For duals the model needs an import Suffix `dual`."""
    interface = interface_of(solver)
    dialect = interface.dialect
    options = Options.of(dialect, interface.own_options, controls)
    if controls.deadline.passed:
        return Run(Status.TIME_LIMIT, "")
    answer = _answer(interface, model, options, with_duals)
    if answer.condition == "infeasibleOrUnbounded":
        answer = _infeasible_or_unbounded(interface, model, options)
    if dialect is GLPK:
        answer = _with_glpk_log(answer)
    status = _STATUS.get(answer.condition, Status.INACCURATE)
    if dialect is CBC and controls.deadline.passed and status in (Status.OPTIMAL, Status.INFEASIBLE):
        # It takes a linear program that the time limit cut short for an infeasible one.
        return Run(Status.TIME_LIMIT, "maxTimeLimit", answer.has_point)
    if status in (Status.INFEASIBLE, Status.UNBOUNDED):
        return Run(status, answer.condition)

    sign = 1 if objective_of(model).is_minimizing() else -1
    value = _minimised(answer.value, sign)
    bound = _minimised(answer.bound, sign)
    if is_discrete:
        claim = _search_claim(dialect, options, status, value, bound)
    else:
        claim = _continuous_claim(status, value, bound)
    message = answer.condition
    if is_discrete and status == Status.OPTIMAL and options.is_loosened:
        status = Status.FEASIBLE
        message = "optimal within the gap that your options allow"
    duals = answer.duals and {constraint: sign * dual for constraint, dual in answer.duals.items()}
    return Run(status, message, answer.has_point, claim, options.error, duals if status == Status.OPTIMAL else None)


def _answer(interface: Interface, model: Any, options: Options, with_duals: bool) -> Answer:
    passed = {"QCPDual": 1, **options.passed} if with_duals and interface.dialect is GUROBI else options.passed
    complaints = io.StringIO()
    try:
        with LoggingIntercept(complaints, "pyomo", logging.ERROR), TempfileManager:
            return interface.solve(model, replace(options, passed=passed), with_duals=with_duals)
    except subprocess.TimeoutExpired:
        return Answer("maxTimeLimit")
    # Each interface and each solver has exceptions of its own.
    except Exception as error:
        if with_duals:
            # Interfaces raise if the solver could not compute the duals.
            return _answer(interface, model, options, with_duals=False)
        raise _refusal(interface.solver, error, complaints.getvalue()) from None


def _infeasible_or_unbounded(interface: Interface, model: Any, options: Options) -> Answer:
    """A presolve may not tell which. Without an objective, the model cannot be unbounded."""
    with minimising(model, 0):
        condition = _answer(interface, model, options, with_duals=False).condition
    return Answer({"optimal": "unbounded", "infeasibleOrUnbounded": "infeasible"}.get(condition, condition))


def _refusal(solver: Any, error: Exception, log: str) -> Refusal:
    words = " ".join(f"{str(error)[:_LONGEST_COMPLAINT]} {log[-_LONGEST_COMPLAINT:]}".split())
    refusal = Refusal(
        f"The solver {name_of(solver)} cannot take this model or these options ({words}). "
        "Correct the options, or use solver='auto'."
    )
    refusal.words = words
    return refusal


def _with_glpk_log(answer: Answer) -> Answer:
    """Pyomo reads neither the bound of a search that GLPK ends early, nor why it ended."""
    bounds = _GLPK_BOUND.findall(answer.log)
    if answer.condition == "optimal" or not bounds:
        return answer
    condition = "optimal" if "MIP GAP TOLERANCE REACHED" in answer.log else answer.condition
    return replace(answer, condition=condition, bound=float(bounds[-1]))


def _minimised(reported: Any, sign: int) -> float | None:
    is_number = isinstance(reported, float | int) and math.isfinite(reported)
    return sign * reported if is_number else None


def _continuous_claim(status: Status, value: float | None, bound: float | None) -> float:
    """Short of the optimum, several interfaces report the point's own objective as the bound."""
    known = [number for number in (value, bound) if number is not None]
    return min(known) if known and status == Status.OPTIMAL else -math.inf


def _search_claim(
    dialect: Dialect, options: Options, status: Status, value: float | None, bound: float | None
) -> float:
    """The bound of branch and bound."""
    claim = -math.inf if bound is None or status == Status.INACCURATE else bound
    if dialect is not CBC or (status == Status.OPTIMAL and bound == value):
        return claim
    claim -= _CBC_ROUNDING * abs(claim)
    if status != Status.OPTIMAL or value is None or options.gap >= 1:
        return claim
    # It stopped at its gap, which it measures against the larger of the value and the bound.
    return max(claim, value - max(options.absolute_gap, options.gap / (1 - options.gap) * abs(value)))
