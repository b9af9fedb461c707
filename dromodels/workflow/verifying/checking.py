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
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.models.compiling import Compiled
from dromodels.models.statement import Statement
from dromodels.models.vector_primal import Atoms, vector_primal
from dromodels.problems.base import Decision, Problem
from dromodels.problems.presolve.offsets import centring
from dromodels.problems.programs import stated_dual
from dromodels.results.distribution import Distribution
from dromodels.results.solution import Solution, relative_gap
from dromodels.solvers.conic import ipopt
from dromodels.solvers.conic.backends import require_installed
from dromodels.workflow.solving import SOLVERS, require_problem, solve_problem
from dromodels.workflow.verifying.confirming import confirmed_check
from dromodels.workflow.verifying.formulas import closed_form
from dromodels.workflow.verifying.papers import paper_programs
from dromodels.workflow.verifying.reading import statement_of
from dromodels.workflow.verifying.verification import Check, Verification

_WRONG_SPLIT = "The loss was split into terms that this ball does not keep apart, so no check was run. Report this."


@np.errstate(all="ignore")
def verify(problem: Problem, solver: str = "auto", time_limit: float | None = None) -> Verification:
    """Solve the problem, then a primal at the optimal decision, the dual, any closed form, and the papers' programs.

    Linear programs go to HiGHS and the others to Ipopt, or to Clarabel if Ipopt is absent or fails.
    `solver` names one back end for all the programs instead. `time_limit` covers all the solves together.
    """
    require_problem(problem)
    as_choice("solver", solver, [name for name in SOLVERS if name != "structured"])
    require_installed(solver)
    deadline = Deadline.after(time_limit)
    solution = solve_problem(problem, "auto", deadline)
    if solution.distribution is None or deadline.passed:
        return Verification(**vars(solution))
    decision = problem.as_decision(solution)
    statement = statement_of(problem, decision)
    if not statement.has_separate_terms:
        return Verification(**vars(replace(solution, notes=(*solution.notes, _WRONG_SPLIT))))

    checks = _Checks(solver, deadline, SampledLoss(problem.loss_of(decision), problem.ambiguity_set).size)
    checks.run(problem, decision, statement, solution.distribution)
    return checks.verdict(solution)


class _Checks:
    """The checks that have been run, in the order in which they are shown. `size` is the size of the loss."""

    def __init__(self, solver: str, deadline: Deadline, size: float) -> None:
        self.solver = solver
        self.deadline = deadline
        self.size = size
        self.done: list[Check] = []
        self.notes: list[str] = []
        self.components: dict[str, tuple[tuple[str, str], ...]] = {}

    def run(self, problem: Problem, decision: Decision, statement: Statement, worst_case: Distribution) -> None:
        centred, centred_decision, constant = _without_offsets(problem, decision)
        # The dual is built first because it refuses a problem whose programs would be too large.
        dual = stated_dual(centred, centred_decision, worst_case.plan, self.deadline)
        if dual.model.doc:
            self.notes.append(dual.model.doc)
        tangent_points = Atoms(worst_case.points, worst_case.origins) if statement.is_smooth else None
        primal = vector_primal(statement, tangent_points)
        self.components = {"primal": _components(primal), "dual": _components(dual.model)}

        self._solve("primal", lambda: Compiled(primal, [primal]))
        self._solve("dual", dual.compiled, constant)
        formula = closed_form(statement)
        if formula is not None:
            self.done.append(Check("closed_form", "numpy", formula))
        for name, build in paper_programs(centred, statement):
            self._solve(name, build, constant)

    def _solve(self, name: str, build: Callable[[], Compiled], constant: float = 0.0) -> None:
        check = Check(name, self.solver, math.nan)
        if not self.deadline.passed:
            check = confirmed_check(name, build(), self.solver, self.deadline, self.size)
        if not check.has_value:
            cause = "time ran out" if self.deadline.passed else "no solver found a point that its own bound confirms"
            self.notes.append(f"The {check.title} has no value: {cause}.")
        self.done.append(check._replace(value=check.value + constant))

    def verdict(self, solution: Solution) -> Verification:
        values = {check.program: check.value for check in self.done if check.has_value}
        spread = math.inf
        if "primal" in values and "dual" in values:
            every = [solution.value, *values.values()]
            spread = relative_gap(min(every), max(every), self.size)
        notes = (*solution.notes, *self.notes, *self._stand_in_notes())
        fields = vars(replace(solution, notes=notes))
        return Verification(**fields, checks=tuple(self.done), spread=spread, components=self.components)

    def _stand_in_notes(self) -> list[str]:
        if self.solver != "auto" or all(check.solver != "clarabel" for check in self.done):
            return []
        if not ipopt.is_installed():
            return ["Ipopt is not installed, so Clarabel solved the nonlinear programs."]
        return ["The first solver did not converge on every program, so Clarabel stood in."]


def _without_offsets(problem: Problem, decision: Decision) -> tuple[Problem, Decision, float]:
    """The problem and the decision for centred samples, and what centring takes from the objective.

    Only programs that choose the decision need this. The others see the samples through the values of the pieces.
    """
    shift = centring(problem)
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
