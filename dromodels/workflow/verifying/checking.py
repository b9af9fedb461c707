"""The public call."""

from typing import Any

import numpy as np

from dromodels.controls import DEFAULT_GAP
from dromodels.inputs import as_choice
from dromodels.progress import shown_progress
from dromodels.solvers.conic.backends import require_installed
from dromodels.workflow.composite import Composite
from dromodels.workflow.solving import SOLVERS, as_request, is_pyomo_model, require_problem
from dromodels.workflow.verifying.ready_problem import verify_problem
from dromodels.workflow.verifying.user_model import verify_model
from dromodels.workflow.verifying.verification import Verification


@np.errstate(all="ignore")
def verify(
    problem: Any, solver: str = "auto", time_limit: float | None = None, *, gap: float = DEFAULT_GAP
) -> Verification:
    """Solve the problem, then a primal at the optimal decision, the dual, any closed form, and the papers' programs.

    `problem` may be a Pyomo model, which ends holding the solution. Each of its blocks gets a primal of its own.
    Linear programs go to HiGHS and the others to Ipopt, or to Clarabel if Ipopt is absent or fails.
    Large programs of either kind go to Clarabel first, whose time grows only in proportion to the samples.
    `solver` names one back end for all the programs instead. `time_limit` covers all the solves together.
    `gap` is that of `solve`. If it is wider than the default, the checks need agree only to that gap.
    """
    as_choice("solver", solver, [name for name in SOLVERS if name != "structured"])
    require_installed(solver)
    request = as_request(solver, time_limit, gap)
    with shown_progress(tee=False, is_nested=False):
        if isinstance(problem, Composite):
            return problem._verify(request)
        if is_pyomo_model(problem):
            return verify_model(problem, request)
        require_problem(problem)
        return verify_problem(problem, request)
