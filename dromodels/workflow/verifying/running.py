"""Runs checks one after another, and compares their values with the certified one."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.interfaces import Request
from dromodels.models.compiling import Compiled
from dromodels.models.statement import Statement
from dromodels.progress import announce
from dromodels.results.solution import TOLERANCE, Solution, relative_gap
from dromodels.solvers.conic import ipopt
from dromodels.solvers.conic.program import Program
from dromodels.workflow.verifying.confirming import confirmed_value
from dromodels.workflow.verifying.formulas import closed_form
from dromodels.workflow.verifying.verification import Check, Verification

# From this many coefficients Ipopt takes ten times as long as Clarabel, and a good part of a second.
_MOST_FOR_IPOPT = 5_000
# Beside the heaviest. Down to this share, a miss in a sample's multipliers is far above what counts as noise.
_LIGHT_SAMPLE = 1e-3

_OUT_OF_TIME = "The time limit left some of the explicit programs unsolved. Raise time_limit."
WRONG_SPLIT = "The loss was split into terms that this ball does not keep apart, so no check was run. Report this."
_NO_IPOPT = "Ipopt is not installed, so Clarabel solved the nonlinear programs."
_STOOD_IN = "The first solver did not converge on every program, so Clarabel stood in."
_REMEDY = "Try another solver, or data without wild values and with columns of similar size."
_OUTSIDE = "The worst case lies outside the ball or the support that you gave. Report this."


def unchecked(solution: Solution, *notes: str) -> Verification:
    return Verification(**vars(replace(solution, notes=(*solution.notes, *notes))))


def unfinished(solution: Solution) -> Verification:
    return replace(unchecked(solution, _OUT_OF_TIME), unfinished=True)


class Checks:
    """The checks of one value, in the order in which they are shown. Their spread is measured against `size`."""

    def __init__(self, request: Request, size: float) -> None:
        self.solver = request.solver
        self.deadline = request.deadline
        self.gap = request.gap
        # Two values may each be a wide gap from the optimum, but on the same side of it.
        self.tolerance = TOLERANCE + self.gap if self.gap > TOLERANCE else TOLERANCE
        self.size = size
        self.done: list[Check] = []
        self.notes: list[str] = []
        self.components: dict[str, tuple[tuple[str, str], ...]] = {}

    def solve_primal(self, primal: Any, statement: Statement, constant: float = 0.0) -> None:
        self.components["primal"] = components_of(primal)
        self.solve("primal", lambda: _compiled_primal(primal, statement), constant)

    def try_closed_form(self, statement: Statement) -> None:
        formula = closed_form(statement)
        if formula is not None:
            self.done.append(Check("closed_form", "numpy", formula))

    def solve(self, name: str, build: Callable[[], Compiled], constant: float = 0.0, is_extra: bool = False) -> None:
        """A large program that `is_extra` goes to the faster solver first, so that it adds little time."""
        if self.deadline.passed:
            self.done.append(Check(name, self.solver, math.nan))
            return
        announce(f"checking the {Check(name, self.solver, math.nan).title}")
        compiled = build()
        backends = self._backends_for(compiled.program, is_extra)
        for backend in backends:
            value, solver = confirmed_value(compiled, backend, self.deadline, self.size, self.gap)
            if solver is not None or self.deadline.passed:
                break
        self.done.append(Check(name, solver or self.solver, value + constant))
        if backends == ["check"] and solver == "clarabel":
            self.notes.append(_STOOD_IN if ipopt.is_installed() else _NO_IPOPT)

    def _backends_for(self, program: Program, is_extra: bool) -> list[str]:
        """Each gets all its attempts before the next is tried."""
        if self.solver != "auto":
            return [self.solver]
        if program.is_large:
            return ["clarabel", "check"]
        return ["auto" if is_extra and program.n_coefficients > _MOST_FOR_IPOPT else "check"]

    def verdict(
        self, solution: Solution, *, is_in_ball: bool = True, required: Sequence[str] = ("primal", "dual")
    ) -> Verification:
        values = {check.program: check.value for check in self.done if check.has_value}
        every = [solution.value, *values.values()]
        spread = relative_gap(min(every), max(every), self.size)
        notes = [*solution.notes, *self.notes, *self._missing_values()]
        has_failed = spread > self.tolerance or not is_in_ball
        lacks_values = not values.keys() >= set(required)
        if spread > self.tolerance:
            notes.append(f"The checks disagree. {_REMEDY}")
        if not is_in_ball:
            notes.append(_OUTSIDE)
        if lacks_values or not is_in_ball:
            spread = math.inf
        fields = vars(replace(solution, notes=tuple(notes)))
        return Verification(
            **fields,
            checks=tuple(self.done),
            spread=spread,
            tolerance=self.tolerance,
            unfinished=lacks_values and self.deadline.passed and not has_failed,
            components=self.components,
        )

    def _missing_values(self) -> list[str]:
        missing = " or the ".join(check.title for check in self.done if not check.has_value)
        if not missing:
            return []
        if self.deadline.passed:
            return [_OUT_OF_TIME]
        return [f"No solver found a value for the {missing} that its own bound confirms. {_REMEDY}"]


def _compiled_primal(primal: Any, statement: Statement) -> Compiled:
    """A sample of weight w can get a ratio of up to 1 / w. So a light sample's variables are sized on their own."""
    compiled = Compiled(primal, [primal])
    weights = statement.weights[statement.samples]
    if statement.divergence is not None and weights.min() < _LIGHT_SAMPLE * weights.max():
        compiled.program = replace(compiled.program, groups=np.arange(compiled.program.n_columns))
    return compiled


def components_of(model: Any) -> tuple[tuple[str, str], ...]:
    """The names and sizes of a model's variables and constraints."""
    rows = []
    for heading, kind in (("variables", pyo.Var), ("constraints", pyo.Constraint)):
        sizes = Counter[str]()
        for component in model.component_objects(kind, active=True):
            sizes[component.local_name] += len(component)
        rows.append((heading, ", ".join(f"{name} ({size:,})" for name, size in sizes.items())))
    return tuple(rows)
