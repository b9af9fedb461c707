"""Runs the checks on a solved problem, and compares their values with the certified one."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.deadline import Deadline
from dromodels.inputs import as_choice
from dromodels.interfaces import Decision, Request
from dromodels.models.compiling import Compiled
from dromodels.models.statement import Statement
from dromodels.models.vector_primal import Atoms, vector_primal
from dromodels.problems.base import ReadyProblem
from dromodels.problems.explicit import tightened_dual
from dromodels.results.distribution import Distribution
from dromodels.results.solution import TOLERANCE, Solution, relative_gap
from dromodels.routes.driver import solve_problem
from dromodels.solvers.conic import ipopt
from dromodels.solvers.conic.backends import require_installed
from dromodels.workflow.solving import SOLVERS, require_problem
from dromodels.workflow.verifying.confirming import confirmed_value
from dromodels.workflow.verifying.formulas import closed_form
from dromodels.workflow.verifying.membership import lies_in_ball
from dromodels.workflow.verifying.papers import paper_programs
from dromodels.workflow.verifying.reading import statement_of
from dromodels.workflow.verifying.verification import Check, Verification

# From this many coefficients Ipopt takes ten times as long as Clarabel, and a good part of a second.
_MOST_FOR_IPOPT = 5_000

_NO_IPOPT = "Ipopt is not installed, so Clarabel solved the nonlinear programs."
_STOOD_IN = "The first solver did not converge on every program, so Clarabel stood in."
# Beside the heaviest. Down to this share, a miss in a sample's multipliers is far above what counts as noise.
_LIGHT_SAMPLE = 1e-3
_OUT_OF_TIME = "The time limit left some of the explicit programs unsolved. Raise time_limit."
_REMEDY = "Try another solver, or data without wild values and with columns of similar size."
_OUTSIDE = "The worst case lies outside the ball or the support that you gave. Report this."
_WRONG_SPLIT = "The loss was split into terms that this ball does not keep apart, so no check was run. Report this."


@np.errstate(all="ignore")
def verify(problem: ReadyProblem, solver: str = "auto", time_limit: float | None = None) -> Verification:
    """Solve the problem, then a primal at the optimal decision, the dual, any closed form, and the papers' programs.

    Linear programs go to HiGHS and the others to Ipopt, or to Clarabel if Ipopt is absent or fails.
    `solver` names one back end for all the programs instead. `time_limit` covers all the solves together.
    """
    require_problem(problem)
    as_choice("solver", solver, [name for name in SOLVERS if name != "structured"])
    require_installed(solver)
    deadline = Deadline.after(time_limit)
    solution = solve_problem(problem, Request(deadline=deadline))
    if deadline.passed:
        return _unchecked(solution, _OUT_OF_TIME)
    if solution.distribution is None:
        return _unchecked(solution)
    decision = problem.as_decision(solution)
    statement = statement_of(problem, decision)
    if not statement.has_separate_terms:
        return _unchecked(solution, _WRONG_SPLIT)

    checks = _Checks(solver, deadline, problem.loss_of(decision).on(problem.ambiguity_set).size)
    checks.run(problem, decision, statement, solution.distribution)
    return checks.verdict(solution, lies_in_ball(solution.distribution, statement))


def _compiled_primal(primal: Any, statement: Statement) -> Compiled:
    """A sample of weight w can get a ratio of up to 1 / w. So a light sample's variables are sized on their own."""
    compiled = Compiled(primal, [primal])
    weights = statement.weights[statement.samples]
    if statement.divergence is not None and weights.min() < _LIGHT_SAMPLE * weights.max():
        compiled.program = replace(compiled.program, groups=np.arange(compiled.program.n_columns))
    return compiled


def _unchecked(solution: Solution, *notes: str) -> Verification:
    return Verification(**vars(replace(solution, notes=(*solution.notes, *notes))))


class _Checks:
    """The checks that have been run, in the order in which they are shown. `size` is the size of the loss."""

    def __init__(self, solver: str, deadline: Deadline, size: float) -> None:
        self.solver = solver
        self.deadline = deadline
        self.size = size
        self.done: list[Check] = []
        self.notes: list[str] = []
        self.components: dict[str, tuple[tuple[str, str], ...]] = {}

    def run(self, problem: ReadyProblem, decision: Decision, statement: Statement, worst_case: Distribution) -> None:
        centred, centred_decision, constant = _without_offsets(problem, decision)
        # The dual is built first because it refuses a problem whose programs would be too large.
        dual = tightened_dual(centred, centred_decision, worst_case.plan, self.deadline)
        if dual.model.doc:
            self.notes.append(dual.model.doc)
        tangent_points = Atoms(worst_case.points, worst_case.origins) if statement.is_smooth else None
        primal = vector_primal(statement, tangent_points)
        self.components = {"primal": _components(primal), "dual": _components(dual.model)}

        self._solve("primal", lambda: _compiled_primal(primal, statement))
        self._solve("dual", dual.compiled, constant)
        formula = closed_form(statement)
        if formula is not None:
            self.done.append(Check("closed_form", "numpy", formula))
        for name, build in paper_programs(centred, statement):
            self._solve(name, build, constant, is_extra=True)

    def _solve(self, name: str, build: Callable[[], Compiled], constant: float = 0.0, is_extra: bool = False) -> None:
        """A large program that `is_extra` goes to the faster solver first, so that it adds little time."""
        if self.deadline.passed:
            self.done.append(Check(name, self.solver, math.nan))
            return
        compiled = build()
        is_large = compiled.program.matrix.nnz + compiled.program.cone_matrix.nnz > _MOST_FOR_IPOPT
        prefers_ipopt = self.solver == "auto" and not (is_extra and is_large)
        value, solver = confirmed_value(compiled, "check" if prefers_ipopt else self.solver, self.deadline, self.size)
        self.done.append(Check(name, solver or self.solver, value + constant))
        if prefers_ipopt and solver == "clarabel":
            self.notes.append(_STOOD_IN if ipopt.is_installed() else _NO_IPOPT)

    def verdict(self, solution: Solution, is_in_ball: bool) -> Verification:
        values = {check.program: check.value for check in self.done if check.has_value}
        every = [solution.value, *values.values()]
        spread = relative_gap(min(every), max(every), self.size)
        notes = [*solution.notes, *dict.fromkeys(self.notes), *self._missing_values()]
        if spread > TOLERANCE:
            notes.append(f"The checks disagree. {_REMEDY}")
        if not is_in_ball:
            notes.append(_OUTSIDE)
        if not (is_in_ball and "primal" in values and "dual" in values):
            spread = math.inf
        fields = vars(replace(solution, notes=tuple(notes)))
        return Verification(**fields, checks=tuple(self.done), spread=spread, components=self.components)

    def _missing_values(self) -> list[str]:
        missing = " or the ".join(check.title for check in self.done if not check.has_value)
        if not missing:
            return []
        if self.deadline.passed:
            return [_OUT_OF_TIME]
        return [f"No solver found a value for the {missing} that its own bound confirms. {_REMEDY}"]


def _without_offsets(problem: ReadyProblem, decision: Decision) -> tuple[ReadyProblem, Decision, float]:
    """The problem and the decision for centred samples, and what centring takes from the objective.

    Only programs that choose the decision need this. The others see the samples through the values of the pieces.
    """
    shift = problem.centring()
    if shift is None or not shift.holds(shift.centred(decision)):
        return problem, decision, 0.0
    return shift.problem, shift.centred(decision), shift.constant


def _components(model: Any) -> tuple[tuple[str, str], ...]:
    """The names and sizes of a model's variables and constraints."""
    rows = []
    for heading, kind in (("variables", pyo.Var), ("constraints", pyo.Constraint)):
        sizes = Counter[str]()
        for component in model.component_objects(kind):
            sizes[component.local_name] += len(component)
        rows.append((heading, ", ".join(f"{name} ({size:,})" for name, size in sizes.items())))
    return tuple(rows)
