"""The shadow prices of a user's constraints: how fast the optimal value rises with each one's limit.

Multipliers that prove a lower bound within ε of the optimum are an ε-subgradient of the optimal value as a function of
the limits. That holds for the multipliers of a relaxation too, whose optimal value is nowhere higher.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from dromodels.certificate.user_model.assessing import Assessment
from dromodels.controls import DEFAULT_GAP, current_controls
from dromodels.models.compiling import Compiled
from dromodels.models.user_model import UserModel
from dromodels.results.solution import Solution, Status
from dromodels.solvers.conic.implied_bounds import least_activities
from dromodels.solvers.conic.program import Outcome, Program

# Points that agree to this share of their largest value are one local optimum.
_SAME_POINT = 1e-5


@dataclass
class Pricing:
    """Keeps the outcomes that have multipliers, and finds the one that belongs to an answer."""

    model: UserModel
    _bounding: list[Outcome] = field(default_factory=list)
    _local: list[tuple[Outcome, Assessment]] = field(default_factory=list)

    def add(self, outcome: Outcome, found: Assessment | None) -> None:
        """`found` is the assessment of the outcome's point, if it was assessed."""
        if outcome.x is None or (outcome.row_duals is None and outcome.constraint_duals is None):
            return
        has_converged = outcome.status == Status.OPTIMAL
        if has_converged or outcome.bound > _bound_without_rows(self.model.program):
            self._bounding.append(outcome)
        if has_converged and self.model.compiled.unproved and found is not None and outcome.bound == -np.inf:
            self._local.append((outcome, found))

    def outcome_for(self, best: Assessment) -> Outcome | None:
        """The one with the best bound that closes the gap, or else the local optimum at this point."""
        gap = max(current_controls().gap, DEFAULT_GAP)
        closing = [each for each in self._bounding if Solution.on_scale(each.bound, best.upper, best.scale).gap <= gap]
        if closing:
            return max(closing, key=lambda outcome: outcome.bound)
        return next((outcome for outcome, found in self._local if self._is_same_point(found, best)), None)

    def _is_same_point(self, found: Assessment, best: Assessment) -> bool:
        is_decision = self.model.is_decision
        distance = np.abs(found.x - best.x)[is_decision].max(initial=0)
        return distance <= _SAME_POINT * np.abs(best.x[is_decision]).max(initial=0)


def _bound_without_rows(program: Program) -> float:
    """A bound that is no better than this says nothing about the multipliers that came with it."""
    return program.constant + least_activities(sparse.csr_array([program.cost]), program.lower, program.upper)[0]


def shadow_prices(compiled: Compiled, outcome: Outcome) -> dict[Any, float]:
    """By constraint, and in the sense of the user's objective."""
    duals = _duals_of_rows(compiled, outcome) if outcome.constraint_duals is None else outcome.constraint_duals
    constraints = [*compiled.owners, *compiled.nonlinear_constraints]
    # Adding 0 turns −0 into 0.
    return {each: compiled.sign * duals.get(each, 0.0) + 0.0 for each in constraints if each.ctype is pyo.Constraint}


def _duals_of_rows(compiled: Compiled, outcome: Outcome) -> dict[Any, float]:
    assert outcome.x is not None and outcome.row_duals is not None
    row_duals = outcome.row_duals[: compiled.program.n_rows]
    side_duals = outcome.row_duals[compiled.program.n_rows :]
    duals = dict(zip(compiled.owners, row_duals.tolist(), strict=True))
    for constraint, limit in compiled.restated_limits:
        duals[constraint] = limit.price(row_duals, outcome.x)
    if len(side_duals):
        for constraint, limit in compiled.convex_side_limits:
            duals[constraint] += limit.price(side_duals, outcome.x)
    return duals
