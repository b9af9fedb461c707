"""Mehrotra's method for a smooth convex function under smooth convex limits, from a start that need not meet them.

    min f(v)   s.t.  m(v) ≥ 0

Each iteration takes the quadratic model of the Lagrangian, and the limits' tangents, at its own point. There is no
line search, so this is for functions whose curvature changes slowly.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import Cholesky
from dromodels.solvers.structured.mehrotra.designs import DenseDesign
from dromodels.solvers.structured.mehrotra.method import MehrotraMethod, Program
from dromodels.solvers.structured.mehrotra.terms import Aim, Change, Linearisation, PerProgram, Residuals, Term

# The start's slacks are at least this, and its duals make each product 1.
_LEAST_FIRST_SLACK = 1.0
# The duality gap falls by this factor, since the lower bound pays for what is left of the gradient.
_REDUCTION = 1e-12
# About 15 are usual. Where the limits conflict, the method would go on for ever.
_MOST_ITERATIONS = 40
# Newton's method converges quadratically, so a last step of this share of v leaves only rounding.
_LAST_STEP = 1e-8
# μ aims no lower than this share of what is left of the gradient, but still falls fivefold at each step.
_MU_PER_RESIDUAL = 1e-2
_MOST_FORCED_CENTRING = 0.2


class LocalModel(NamedTuple):
    """∇f, the Lagrangian's Hessian, m, and a column −∇mᵢ for each limit."""

    gradient: Array
    hessian: Array
    limits: Array
    normals: Array


class Minimum(NamedTuple):
    """v, and the limits' duals."""

    v: Array
    duals: Array


# It takes v and the limits' duals.
ModelAt = Callable[[Array, Array], LocalModel]


def minimiser(model_at: ModelAt, n_variables: int, deadline: Deadline) -> Minimum | None:
    """None if the method fails. At v = 0, the slacks and the gradient should be of about size 1."""
    first = model_at(np.zeros(n_variables), np.zeros(1))
    if not len(first.limits):
        return _without_limits(model_at, first, deadline)
    method = _SmoothMethod(model_at, first, deadline)
    v = method.run()
    return Minimum(v, method.limits.duals) if method.has_converged else None


def _without_limits(model_at: ModelAt, model: LocalModel, deadline: Deadline) -> Minimum | None:
    v = np.zeros(len(model.gradient))
    for _ in range(_MOST_ITERATIONS):
        change = -Cholesky(model.hessian).solve(model.gradient)
        v += change
        if np.linalg.norm(change) <= _LAST_STEP * (1 + np.linalg.norm(v)):
            return Minimum(v, np.zeros(0))
        if deadline.passed or not np.isfinite(v).all():
            break
        model = model_at(v, np.zeros(0))
    return None


class _Limits(Term):
    """The slacks s reach the `values` m only in the end. The slopes are minus the duals."""

    def __init__(self, values: Array) -> None:
        slacks = np.maximum(values, _LEAST_FIRST_SLACK)
        super().__init__(slacks, 1 / slacks, np.ones(len(values)))
        self.n_rows = len(values)
        self.values = values

    @property
    def subgradient(self) -> Array:
        return -self.duals

    def linearise(self) -> Linearisation:
        self._scaling = self.duals / self.slacks
        return Linearisation(self.subgradient, self._scaling)

    def residuals(self, aim: Aim | None) -> Residuals:
        pairs = self.pair_residuals(aim)
        return Residuals(pairs, self.values - self.slacks - pairs)

    def change(self, residuals: Residuals, excess: Array, bound_change: PerProgram) -> Change:
        return Change(residuals.pairs + excess, -self._scaling * excess)


class _SmoothMethod(MehrotraMethod):
    max_iterations = _MOST_ITERATIONS

    def __init__(self, model_at: ModelAt, first: LocalModel, deadline: Deadline) -> None:
        self.model_at = model_at
        self.limits = _Limits(first.limits)
        self.residual = np.abs(first.gradient).max()
        super().__init__(self._program_of(first, np.zeros(len(first.gradient))), deadline, _REDUCTION)

    def _program_of(self, model: LocalModel, v: Array) -> Program:
        design = DenseDesign(model.normals, basis=np.zeros((0, len(v))))
        return Program(design, [self.limits], model.gradient - model.hessian @ v, hessian=model.hessian)

    def least_centring(self) -> float:
        """If μ ran ahead of the true gradient, the method would be stuck at the wrong limits."""
        return min(_MU_PER_RESIDUAL * self.residual / self.mu, _MOST_FORCED_CENTRING)

    def step(self, direction: Any) -> bool:
        """μ can fall faster than the curvature settles, so steps go on while the true gradient still halves."""
        goes_on = super().step(direction)
        model = self.model_at(self.v, self.limits.duals)
        self.limits.values = model.limits
        self.program = self._program_of(model, self.v)
        last_residual = self.residual
        self.residual = np.abs(model.gradient + model.normals @ self.limits.duals).max()
        return goes_on or _REDUCTION < self.residual < last_residual / 2
