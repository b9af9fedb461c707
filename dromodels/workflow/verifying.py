"""Solves the explicit primal and dual apart from each other, and compares them with the certified answer."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo

from dromodels.deadline import Deadline
from dromodels.inputs import as_choice
from dromodels.interfaces import Request
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.models.compiling import Compiled
from dromodels.problems.base import ReadyProblem
from dromodels.problems.closed_forms import general_closed_form
from dromodels.problems.explicit import primal_model, stated_dual
from dromodels.results.solution import TOLERANCE, Solution, Status, aligned, html_table, relative_gap
from dromodels.routes.driver import solve_problem
from dromodels.solvers.conic import ipopt
from dromodels.solvers.conic.backends import outcomes, require_installed
from dromodels.solvers.conic.residuals import largest_violation
from dromodels.workflow.solving import SOLVERS, require_problem

_OUT_OF_TIME = "The time limit left the explicit programs unsolved. Raise time_limit."


class Check(NamedTuple):
    """`program` is primal, dual or closed_form. The value is NaN if no solver found a feasible point."""

    program: str
    solver: str
    value: float


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Solution):
    """A solution with its checks. `spread` is the relative gap between the highest and lowest value.

    `components` lists what each program held.
    """

    checks: tuple[Check, ...] = ()
    spread: float = math.inf
    components: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)

    @property
    def verified(self) -> bool:
        return self.status == Status.OPTIMAL and self.spread <= TOLERANCE

    def check_rows(self) -> list[tuple[str, str]]:
        rows = [(check.program.replace("_", " "), f"{check.value:<18.12g}({check.solver})") for check in self.checks]
        return [*rows, ("verified", f"{'yes' if self.verified else 'NO'}, gap {self.spread:.1e}")]

    def __repr__(self) -> str:
        return aligned(self.summary() + self.check_rows())

    def _repr_html_(self) -> str:
        return html_table(self.summary() + self.check_rows())


@np.errstate(all="ignore")
def verify(problem: ReadyProblem, solver: str = "auto", time_limit: float | None = None) -> Verification:
    """Solve the problem, then its explicit dual, its primal at the optimal decision, and any closed form.

    Linear programs go to HiGHS and the others to Ipopt, or to Clarabel if Ipopt is absent or fails.
    `solver` names one back end for both programs instead.
    """
    require_problem(problem)
    as_choice("solver", solver, [name for name in SOLVERS if name != "structured"])
    require_installed(solver)
    deadline = Deadline.after(time_limit)
    solution = solve_problem(problem, Request(deadline=deadline))
    if deadline.passed:
        return Verification(**vars(replace(solution, notes=(*solution.notes, _OUT_OF_TIME))))
    if solution.distribution is None:
        return Verification(**vars(solution))
    decision = problem.as_decision(solution)
    size = SampledLoss(problem.loss_of(decision), problem.ambiguity_set).size
    inner = problem
    constant = 0.0
    shift = problem.centring()
    if shift is not None and shift.holds(shift.centred(decision)):
        inner = shift.problem
        constant = shift.constant
        decision = shift.centred(decision)

    plan = solution.distribution.plan
    stated, primal = stated_dual(inner, decision, plan, deadline), primal_model(inner, decision, plan)
    programs = {"primal": Compiled(primal, [primal]), "dual": stated.compiled()}
    checks = [_solved(name, compiled, solver, deadline, size) for name, compiled in programs.items()]
    formula = inner.closed_form(decision)
    formula = (
        general_closed_form(SampledLoss(inner.loss_of(decision), inner.ambiguity_set)) if formula is None else formula
    )
    if formula is not None:
        checks.append(Check("closed_form", "numpy", float(formula)))
    checks = [check._replace(value=check.value + constant) for check in checks]

    notes = [*solution.notes, *filter(None, [stated.model.doc])]
    if solver == "auto" and any(check.solver == "clarabel" for check in checks):
        if not ipopt.is_installed():
            notes.append("Ipopt is not installed, so Clarabel solved the nonlinear programs.")
        else:
            notes.append("The first solver did not converge on every program, so Clarabel stood in.")
    values = [solution.value, *(check.value for check in checks)]
    spread = relative_gap(float(np.min(values)), float(np.max(values)), size)
    if not spread <= TOLERANCE:
        notes.append(_OUT_OF_TIME if deadline.passed else _why_unverified(checks))
    fields = vars(replace(solution, notes=tuple(notes)))
    components = {"primal": _components(primal), "dual": _components(stated.model)}
    return Verification(**fields, checks=tuple(checks), spread=spread, components=components)


def _why_unverified(checks: list[Check]) -> str:
    unsolved = [check.program for check in checks if math.isnan(check.value)]
    cause = f"No solver solved the explicit {' or '.join(unsolved)}" if unsolved else "The checks disagree"
    return f"{cause}. Try another solver, or data without wild values and with columns of similar size."


def _components(model: Any) -> tuple[tuple[str, str], ...]:
    """The names and sizes of a model's variables and constraints."""
    rows = []
    for heading, kind in (("variables", pyo.Var), ("constraints", pyo.Constraint)):
        sizes = Counter[str]()
        for component in model.component_objects(kind):
            sizes[component.local_name] += len(component)
        rows.append((heading, ", ".join(f"{name} ({size:,})" for name, size in sizes.items())))
    return tuple(rows)


def _solved(name: str, compiled: Compiled, solver: Any, deadline: Deadline, size: float) -> Check:
    """The value at the feasible point whose own multipliers bound it best. Other checks play no part."""
    program = compiled.program
    best, least = Check(name, solver, math.nan), math.inf
    for outcome in outcomes(program, "check" if solver == "auto" else solver, deadline):
        if (x := outcome.x) is None:
            continue
        gap = abs(relative_gap(outcome.bound, program.objective(x), size))
        # When Clarabel stalls, its multipliers can close the gap only near its point.
        gap += TOLERANCE * (outcome.solver == "clarabel" and outcome.status != Status.OPTIMAL)
        if largest_violation(program, x, outcome.sizes) <= TOLERANCE and (gap < least or math.isnan(best.value)):
            best, least = Check(name, outcome.solver, compiled.sign * program.objective(x)), gap
        if least <= TOLERANCE / 3:
            break
    return best
