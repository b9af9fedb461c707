"""Solves a user's Pyomo model, and certifies it by recomputing each block's worst case."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.certify.exposure import Exposure
from dromodels.certify.solution import TOLERANCE, FrozenDict, Solution, Status
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array, InputError, is_symbolic
from dromodels.models.blocks import RiskData
from dromodels.models.dual import Dual
from dromodels.problems.base import Labels
from dromodels.problems.fixed_loss import Fixed
from dromodels.problems.programs import candidate_of
from dromodels.problems.solving import solve_problem
from dromodels.solvers import external, ipopt
from dromodels.solvers.backends import outcomes
from dromodels.solvers.checking import cone_violations, dual_bound, row_violations
from dromodels.solvers.compiling import Compiled
from dromodels.solvers.program import Outcome, Program
from dromodels.solvers.pushing import require_pushed_down
from dromodels.solvers.scaling import variable_sizes

_OWN = ("auto", "highs", "ipopt", "clarabel")


@np.errstate(all="ignore")
def solve_model(model: Any, solver: Any, deadline: Deadline) -> Solution:
    if not model.is_constructed():
        raise InputError("This model is abstract. Call create_instance on it, and solve the instance.")
    solver = solver if solver in _OWN else external.require(solver, _OWN)
    blocks = [block for block in model.block_data_objects(active=True) if isinstance(block, RiskData)]
    with ExitStack() as stack:
        run = _Run(model, {block: stack.enter_context(block.stated_exactly()) for block in blocks})
        before = [(variable, variable.value) for variable in run.compiled.variables if variable is not None]
        untouched: tuple[list[Any], list[Solution | None]] = before, [None] * len(blocks)
        best, kept, verdicts = Solution(Status.INACCURATE), untouched, []
        for outcome in run.outcomes(solver, deadline):
            if outcome.x is None:
                verdicts.append(outcome)
                # One verdict can come from bad scaling. The second is reached on another.
                if [each.status for each in verdicts].count(outcome.status) > 1 and outcome.status != Status.INACCURATE:
                    # Ipopt answers an unbounded model with a far point, whose bounds are nowhere near each other.
                    if outcome.status == Status.UNBOUNDED and best.gap > 1e-2:
                        best, kept = Solution(Status.INACCURATE), untouched
                    break
                continue
            solution = run.certified(outcome)
            if solution.status == Status.OPTIMAL:
                return solution
            if math.isfinite(solution.value) and not best.gap < solution.gap:
                best, kept = (
                    solution,
                    ([(each, each.value) for each, _ in before], [each.solution for each in blocks]),
                )
    for variable, value in kept[0]:
        variable.set_value(value, skip_validation=True)
    for block, found in zip(blocks, kept[1], strict=True):
        block.solution = found
    if math.isnan(best.value) and verdicts:
        best = _without_point(verdicts[-1], run.compiled.sign)
    return replace(best, status=Status.TIME_LIMIT) if deadline.passed and best.status == Status.INACCURATE else best


def _without_point(outcome: Outcome, sign: int) -> Solution:
    bounds = sorted([sign * outcome.bound, sign * math.inf])
    proved = outcome.status in (Status.INFEASIBLE, Status.UNBOUNDED)
    note = (
        f"That the model is {outcome.status} rests on the solver's word." if proved else "No feasible point was found."
    )
    return Solution(outcome.status, bounds[0], bounds[1], solver=outcome.solver, notes=(note,))


class _Run:
    """One model, compiled, with its blocks' rows and columns told apart from the user's."""

    def __init__(self, model: Any, duals: dict[RiskData, Dual]) -> None:
        self.model, self.duals = model, duals
        self.compiled = compiled = Compiled(model, list(duals))
        self.program, self.sizes = compiled.program, variable_sizes(compiled.program)
        self.inner = {id(each) for block in duals for each in block.block_data_objects()}
        stated = {id(each) for dual in duals.values() for each in dual.block.block_data_objects()}
        self.own_rows = np.array([id(row.parent_block()) in stated for row in compiled.constraints], bool)
        self.own_columns = np.array(
            [v is not None and id(v.parent_block()) in self.inner for v in compiled.variables], bool
        )
        self.in_losses = abs(self.program.matrix).T @ self.own_rows > 0
        self.bounds: dict[RiskData, int] = {}
        for block in duals:
            if (column := compiled.existing_column(block.bound)) is None or block.bound.has_lb():
                raise InputError(f"{block.bound.name} is fixed or bounded below. Constrain it only from above.")
            self.bounds[block] = column
        self.definitions = [
            step
            for column in self.bounds.values()
            for step in require_pushed_down(compiled, column, self.own_rows, self.in_losses)
        ]

    def outcomes(self, solver: Any, deadline: Deadline) -> Iterator[Outcome]:
        if (
            solver == "auto"
            and self.program.smooth is not None
            and not (ipopt.is_installed() or self.program.integer.any())
        ):
            solver = external.find("ipopt") or solver
        if not isinstance(solver, str):
            yield external.solve(self.model, self.compiled, solver, deadline)
        elif not len(self.program.cost):
            violated = row_violations(self.program, self.program.cost, self.sizes).max(initial=0) > TOLERANCE
            yield (
                Outcome("numpy", Status.INFEASIBLE)
                if violated
                else Outcome("numpy", Status.OPTIMAL, self.sizes, bound=self.program.constant)
            )
        else:
            yield from outcomes(self.program, solver, deadline)

    def _resolved(self, program: Program) -> Outcome | None:
        """A solution of a variant of the program that is known to be feasible."""
        try:
            return next((each for each in outcomes(program, "auto", NEVER) if each.status == Status.OPTIMAL), None)
        except InputError:
            return None

    def _with_best_recourse(self, x: Array) -> Array:
        """Lower the losses of scenarios that the worst case ignores, and make nothing worse."""
        losses = [
            loss for block in self.duals if block.has_recourse for loss in block.scenario_losses if is_symbolic(loss)
        ]
        rows = self.compiled.linear_rows(losses)
        if rows is None or not rows.shape[0]:
            return x
        held = self.own_columns | (self.in_losses & (abs(rows).sum(axis=0) == 0))
        for block, dual in self.duals.items():
            if not block.has_recourse:
                held |= abs(self.program.matrix).T @ self.compiled.rows_in(dual.block) > 0
        program = self.program.fixing(held, x).without_rows(self.own_rows).without_cones_on(self.own_columns)
        program = program.with_rows(rows, np.full(rows.shape[0], -np.inf), rows @ x).bounding_objective(x)
        outcome = self._resolved(replace(program.admitting(x), cost=rows.sum(axis=0), constant=0.0))
        return x if outcome is None or outcome.x is None else outcome.x

    def _tightened(self, x: Array) -> Outcome | None:
        """Every block's own variables at their best for these decisions."""
        cost = np.zeros(len(x))
        cost[list(self.bounds.values())] = 1
        program = (
            self.program.fixing(~self.own_columns, x).without_rows(~self.own_rows).without_cones_on(~self.own_columns)
        )
        return self._resolved(replace(program, cost=cost / self.sizes, constant=0.0))

    def certified(self, outcome: Outcome) -> Solution:
        assert outcome.x is not None
        program, compiled, x = self.program, self.compiled, outcome.x
        lower = (
            outcome.bound
            if outcome.bound > -math.inf or program.integer.any()
            else dual_bound(program, outcome, self.sizes)
        )
        polished = self._with_best_recourse(x)
        is_tight = polished is x and outcome.row_duals is not None and all(program.cost[list(self.bounds.values())])
        multipliers = outcome if is_tight or not self.duals else self._tightened(polished)
        x = (polished if multipliers is None or multipliers.x is None else multipliers.x).copy()
        compiled.load(x)

        floors, size = np.where(program.integer, 0.0, 0.01 * self.sizes), 0.0
        for block, dual in self.duals.items():
            fixed = Fixed(*block.numeric(dual), Labels(block.columns))
            first = multipliers and fixed.adversary.support and candidate_of(dual, compiled, multipliers, {})
            block.solution = solve_problem(fixed, "auto", NEVER, first=first or None)
            column, loss_size = self.bounds[block], Exposure(fixed.terms, fixed.adversary).size
            x[column], floors[column] = block.solution.upper, max(loss_size, floors[column])
            size += abs(program.cost[column]) * loss_size
        for row, column in self.definitions:
            moved = x[column] - (program.activities(x)[row] - program.row_lower[row]) / program.matrix[row, column]
            x[column] = np.clip(moved, program.lower[column], program.upper[column])
        compiled.load(x)

        violations = np.where(self.own_rows, 0, row_violations(program, x, floors))
        cones = cone_violations(program.without_cones_on(self.own_columns), x, floors)
        beyond = (x - program.upper) / np.maximum(floors, 1e-300)
        if not np.r_[violations, cones, beyond].max(initial=0) <= TOLERANCE:
            return Solution(Status.INACCURATE, solver=outcome.solver, notes=("The solver's point is not feasible.",))
        notes = [f"The bound on the best possible objective rests on the word of {outcome.solver}."]
        if program.smooth is not None and (row := program.smooth.nonconvex_row(program, x)) is not None:
            lower, notes = (
                -math.inf,
                [f"{compiled.constraints[row].name} is not convex, so this optimum may be only local."],
            )
        upper, sign = program.objective(x), compiled.sign
        size = max(size, 1e-6 * float(np.abs(program.cost) @ np.maximum(np.abs(x), 100 * floors)))
        only = next(iter(self.duals)).distribution if len(self.duals) == 1 else None
        fields: dict[str, Any] = {
            "decision": self._decision(),
            "distribution": only,
            "solver": outcome.solver,
            "notes": tuple(notes),
        }
        return Solution.between(*(lower, upper) if sign > 0 else (-upper, -lower), size, maximise=sign < 0, **fields)

    def _decision(self) -> dict[str, Any]:
        """The user's variables by name. One that the model does not use keeps the value that it had."""
        decision = {}
        for variable in self.model.component_objects(pyo.Var, active=True):
            if id(variable.parent_block()) not in self.inner:
                values = {index: math.nan if each.value is None else each.value for index, each in variable.items()}
                decision[variable.name] = FrozenDict(values) if variable.is_indexed() else values[None]
        return decision
