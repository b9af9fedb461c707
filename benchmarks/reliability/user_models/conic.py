"""A small solver for well-scaled Pyomo models with cones and a few integers: branch and bound over Clarabel.

It shares no code with `dromodels.solvers`, whose answers it is there to check.
"""

import math
from dataclasses import dataclass
from typing import Any

import clarabel
import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.repn import generate_standard_repn
from scipy import sparse

from dromodels.models.cones import EXPONENTIAL, POWER, ConeConstraint

# Clarabel aims for the first. It often stalls just short of that, and is believed down to the second.
TARGET_ACCURACY = 1e-10
LEAST_ACCURACY = 3e-8
# Settings to try in turn. Shorter steps and other scaling get past most stalls on power and exponential cones.
ATTEMPTS = [
    {},
    {"max_step_fraction": 0.9},
    {"max_step_fraction": 0.8, "equilibrate_enable": False},
    {"max_step_fraction": 0.6, "static_regularization_constant": 1e-11},
    {"max_step_fraction": 0.5, "equilibrate_enable": False, "min_switch_step_length": 1e-3},
]
# Times the largest big-M of a description, this lets through far less than any amount in one.
INTEGRALITY = 1e-7
MOST_NODES = 5000


class NoReferenceError(Exception):
    """The reference solver reached no verdict."""


@dataclass(frozen=True)
class Optimum:
    """Infeasible and unbounded programs have infinite values and no point."""

    value: float
    point: Any = None


def solve(model: Any) -> Optimum:
    """The optimum of the model's objective, with the variables' values in a ComponentMap."""
    (objective,) = model.component_data_objects(pyo.Objective, active=True)
    sign = 1 if objective.is_minimizing() else -1
    program = _Program(model)
    cost, constant = program.matrix_of([sign * objective.expr])
    optimum = _branch_and_bound(program, cost.toarray()[0])
    point = None if optimum.point is None else ComponentMap(zip(program.variables, optimum.point, strict=True))
    return Optimum(sign * (optimum.value + constant[0]), point)


class _Program:
    """`matrix @ x + offset` lies in `cones`, and x between bounds that branching narrows."""

    def __init__(self, model: Any) -> None:
        self.variables = list(model.component_data_objects(pyo.Var))
        self.column_of = {id(variable): column for column, variable in enumerate(self.variables)}
        self.integers = np.flatnonzero([variable.is_integer() for variable in self.variables])
        self.lower = np.array([-math.inf if each.lb is None else each.lb for each in self.variables], float)
        self.upper = np.array([math.inf if each.ub is None else each.ub for each in self.variables], float)
        self.cones = []
        entries = []
        for constraint in model.component_data_objects(pyo.Constraint, active=True):
            cone, members = _as_cone(constraint)
            self.cones.append(cone)
            entries += members
        self.matrix, self.offset = self.matrix_of(entries)

    def matrix_of(self, expressions: list[Any]) -> tuple[Any, np.ndarray]:
        matrix = sparse.dok_array((len(expressions), len(self.variables)))
        offset = np.zeros(len(expressions))
        for row, expression in enumerate(expressions):
            linear = generate_standard_repn(expression, quadratic=False)
            assert linear.is_linear(), expression
            offset[row] = linear.constant
            for variable, factor in zip(linear.linear_vars, linear.linear_coefs, strict=True):
                matrix[row, self.column_of[id(variable)]] = factor
        return matrix.tocsr(), offset

    def relaxation(self, cost: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Optimum:
        fixed = np.flatnonzero(lower == upper)
        floored = np.flatnonzero(np.isfinite(lower) & (lower != upper))
        capped = np.flatnonzero(np.isfinite(upper) & (lower != upper))
        identity = sparse.eye_array(len(cost), format="csr")
        matrix = sparse.vstack([self.matrix, identity[fixed], identity[floored], -identity[capped]], format="csc")
        offset = np.concatenate([self.offset, -lower[fixed], -lower[floored], upper[capped]])
        cones = [*self.cones, clarabel.ZeroConeT(len(fixed)), clarabel.NonnegativeConeT(len(floored) + len(capped))]
        return _run_clarabel(cost, matrix, offset, cones)


def _as_cone(constraint: Any) -> tuple[Any, list[Any]]:
    """A cone, and the affine expressions that the constraint puts in it."""
    family = constraint.parent_component()
    if isinstance(family, ConeConstraint):
        members = list(family.arguments[constraint.index()])
        if family.kind == POWER:
            return clarabel.PowerConeT(family.exponent), members
        if family.kind == EXPONENTIAL:
            return clarabel.ExponentialConeT(), members
        return clarabel.SecondOrderConeT(len(members)), members
    if constraint.equality:
        return clarabel.ZeroConeT(1), [constraint.body - constraint.ub]
    slacks = []
    if constraint.has_lb():
        slacks.append(constraint.body - constraint.lb)
    if constraint.has_ub():
        slacks.append(constraint.ub - constraint.body)
    return clarabel.NonnegativeConeT(len(slacks)), slacks


def _run_clarabel(cost: np.ndarray, matrix: Any, offset: np.ndarray, cones: list[Any]) -> Optimum:
    no_quadratic = sparse.csc_array((len(cost), len(cost)))
    for attempt in ATTEMPTS:
        result = clarabel.DefaultSolver(no_quadratic, cost, -matrix, offset, cones, _settings(attempt)).solve()
        status = str(result.status)
        if status in ("Solved", "AlmostSolved"):
            return Optimum(result.obj_val, np.array(result.x))
        if status == "PrimalInfeasible":
            return Optimum(math.inf)
        if status == "DualInfeasible":
            return Optimum(-math.inf)
    raise NoReferenceError(f"Clarabel ended with {status}")


def _settings(changes: dict[str, Any]) -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    for name in ("tol_gap_abs", "tol_gap_rel", "tol_feas"):
        setattr(settings, name, TARGET_ACCURACY)
        setattr(settings, f"reduced_{name}", LEAST_ACCURACY)
    for name, value in changes.items():
        setattr(settings, name, value)
    return settings


def _branch_and_bound(program: _Program, cost: np.ndarray) -> Optimum:
    best = Optimum(math.inf)
    cutoff = math.inf
    nodes = [(program.lower, program.upper)]
    for _ in range(MOST_NODES):
        if not nodes:
            return best
        lower, upper = nodes.pop()
        relaxed = program.relaxation(cost, lower, upper)
        if relaxed.value == -math.inf:
            # A ray makes the program unbounded only if there is a point to start from.
            start = _branch_and_bound(program, np.zeros_like(cost))
            return start if start.point is None else relaxed
        if relaxed.value >= cutoff:
            continue
        fractions = np.abs(relaxed.point - np.round(relaxed.point))[program.integers]
        if fractions.max(initial=0) <= INTEGRALITY:
            best = relaxed
            cutoff = best.value - LEAST_ACCURACY * max(abs(best.value), 1)
        else:
            column = program.integers[fractions.argmax()]
            nodes += _branches(lower, upper, column, relaxed.point[column])
    raise NoReferenceError(f"Branch and bound took more than {MOST_NODES} nodes")


def _branches(lower: np.ndarray, upper: np.ndarray, column: int, value: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """The bounds on either side of a fractional value. The nearer side comes last, to be searched first."""
    raised = lower.copy()
    raised[column] = math.ceil(value)
    lowered = upper.copy()
    lowered[column] = math.floor(value)
    branches = [(raised, upper), (lower, lowered)]
    return branches if value % 1 < 0.5 else branches[::-1]
