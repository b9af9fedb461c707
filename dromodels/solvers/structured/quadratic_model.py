"""The step of a Newton method on a penalised margin problem: the loss's quadratic model, plus the exact penalty."""

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import Cholesky
from dromodels.solvers.structured.margin_constraints import side_constraints, trading_costs
from dromodels.solvers.structured.mehrotra.constraints import central_constraints
from dromodels.solvers.structured.mehrotra.designs import DenseDesign
from dromodels.solvers.structured.mehrotra.method import MehrotraMethod, Program
from dromodels.solvers.structured.penalty_rows import dense_design, penalty_terms, penalty_values
from dromodels.solvers.structured.preconditioner import Preconditioner

# The model is itself only an estimate, so its duality gap need fall by no more than this.
_REDUCTION = 1e-3


class QuadraticModel:
    """Gradients and Hessians are in the preconditioner's coordinates. The objective is divided by high − low."""

    def __init__(self, preconditioner: Preconditioner, deadline: Deadline) -> None:
        self.preconditioner = preconditioner
        self.margins = preconditioner.margins
        self.deadline = deadline
        self._no_samples = np.zeros((preconditioner.n_coordinates, 0))
        self.penalty_design = dense_design(preconditioner, self._no_samples)

    def penalty(self, theta: Array) -> float:
        trading_cost = self.margins.trading_cost(theta) / self.margins.slopes.jump
        return self.preconditioner.distance * self.margins.gain(theta) + trading_cost

    def step(self, theta: Array, gradient: Array, hessian: Array, mu: float) -> Array:
        """The Δθ that minimises the model within the constraints. `mu` is about what the step can gain."""
        if self.margins.is_constrained:
            return self._step_within_constraints(theta, gradient, hessian, mu)
        design = self.penalty_design
        if self._penalty_is_differentiable():
            penalty_gradient, penalty_hessian = self._penalty_derivatives(theta)
            return design.parameters(Cholesky(hessian + penalty_hessian).solve(-gradient - penalty_gradient))
        terms = penalty_terms(self.margins, theta, self.preconditioner.distance, mu)
        if not terms:
            return design.parameters(Cholesky(hessian).solve(-gradient))
        program = Program(design, terms, gradient, hessian=hessian)
        return design.parameters(MehrotraMethod(program, self.deadline, _REDUCTION).run())

    def _step_within_constraints(self, theta: Array, gradient: Array, hessian: Array, mu: float) -> Array:
        preconditioner = self.preconditioner
        origin = self.margins.strictly_feasible(theta)
        constraints = side_constraints(preconditioner, origin, slack=mu)
        offset, *_ = np.linalg.lstsq(preconditioner.basis, origin - theta)
        cost = constraints.norm_bound_row + trading_costs(preconditioner, constraints) / self.margins.slopes.jump
        cost[: preconditioner.n_coordinates] = gradient + hessian @ offset
        no_rows = DenseDesign(self._no_samples, preconditioner.basis)
        program = Program(no_rows, [], cost, central_constraints(constraints, mu), hessian)
        return preconditioner.theta(origin, MehrotraMethod(program, self.deadline, _REDUCTION).run()) - theta

    def _penalty_is_differentiable(self) -> bool:
        """The 2-norm has its kink at 0, which (β, −1) never reaches if the target can move."""
        norm = self.margins.norm
        return norm is not None and norm.order == 2 and norm.units[-1] > 0

    def _penalty_derivatives(self, theta: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of distance · ‖units · (β, 1)‖₂."""
        columns = self.penalty_design.columns
        values = penalty_values(self.margins, theta)
        length = np.linalg.norm(values)
        gradient = -columns @ values / length
        distance = self.preconditioner.distance
        return distance * gradient, distance / length * (columns @ columns.T - np.outer(gradient, gradient))
