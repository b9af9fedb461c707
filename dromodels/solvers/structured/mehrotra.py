"""Mehrotra's predictor-corrector method, for a program with many hinges and few variables.

    min  c·v + ½ vᵀHv + Σᵢ wᵢ aᵢ
    s.t. aᵢ − bᵢ = mᵢ − xᵢ·v,   aᵢ, bᵢ ≥ 0       so that aᵢ = (mᵢ − xᵢ·v)₊
         s = s₀ + G v in the side constraints' cones

The slacks aᵢ and bᵢ ("above" and "below" the kink) have the duals wᵢ(1 − πᵢ) and wᵢπᵢ, where πᵢ is the share of
sample i on the rising side. The side constraints have the duals ωz, for a constant weight ω. The central path is

    c + Hv − Σᵢ wᵢπᵢxᵢ − ω Gᵀz = 0,     aᵢ(1 − πᵢ) = μ,     bᵢπᵢ = μ,     s ∘ z = μe.

Every iterate is primal feasible. Eliminating the slacks and duals from Newton's equations leaves the normal equations,
whose matrix has the size of v and is factored once an iteration. Cones use Nesterov and Todd's scaling.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured import second_order_cone as soc
from dromodels.solvers.structured.linear_algebra import Cholesky, weighted_gram
from dromodels.solvers.structured.newton import NewtonMethod, step_to_boundary
from dromodels.solvers.structured.side_constraints import SIDE_WEIGHT, SideConstraints

# A step goes this fraction of the way to the boundary.
_STEP_FRACTION = 0.9995
# An iterate that nears a cone's curved boundary too soon can only creep along it. So steps keep further off, until μ
# has fallen by the factor _EARLY_PHASE.
_EARLY_STEP_FRACTION = 0.99
_EARLY_PHASE = 1e-4
# With μ this far below its target, further steps will not remove what is left of the dual residual.
_STALLED = 1e-4
# At this value of det x / x₀², rounding cannot tell x from the boundary of its cone, and the scaling breaks down.
_ON_BOUNDARY = 1e-15


class HingeProgram(NamedTuple):
    """The columns of `design` are the xᵢ. They and the Hessian H cover only the first entries of v."""

    design: Array
    margins: Array
    weights: Array
    cost: Array
    constraints: SideConstraints
    hessian: Array | None = None


class HingeSolution(NamedTuple):
    """v, the shares π, and the side constraints' duals ωz."""

    v: Array
    shares: Array
    side_duals: Array


def central_split(margins: Array, mu: float) -> tuple[Array, Array]:
    """The a and b on the central path: a − b = m and μ/a + μ/b = 1."""
    sizes = np.abs(margins)
    smaller = mu + 2 * mu**2 / (np.hypot(sizes, 2 * mu) + sizes)
    return smaller + np.maximum(margins, 0), smaller - np.minimum(margins, 0)


@dataclass(eq=False)
class _Cone:
    """One second-order cone's rows of G, its slack s and its dual z."""

    matrix: Array
    slack: Array
    dual: Array

    def is_on_boundary(self) -> bool:
        return any(soc.determinant(x) / x[0] ** 2 < _ON_BOUNDARY for x in (self.slack, self.dual))


class _Direction(NamedTuple):
    """Δv; Δs and Δz of the scalar pairs; and (Δs, Δz) of each cone."""

    v: Array
    slacks: Array
    duals: Array
    cones: list[tuple[Array, Array]]


class _Iterate:
    """v with all slacks and duals. It starts at v = 0, with every complementarity product equal to `mu`.

    The scalar pairs share two arrays, so that a step takes few NumPy calls. The slices `above`, `below` and `linear`
    pick out a, b and the linear side constraints.
    """

    def __init__(self, program: HingeProgram, mu: float) -> None:
        constraints = program.constraints
        n_samples = len(program.margins)
        self.above = slice(n_samples)
        self.below = slice(n_samples, 2 * n_samples)
        self.linear = slice(2 * n_samples, None)

        self.v = np.zeros(len(program.cost))
        self.slacks = np.concatenate([*central_split(program.margins, mu), constraints.slack[: constraints.n_linear]])
        self.duals = mu / self.slacks
        self.cones = [
            _Cone(constraints.matrix[rows], constraints.slack[rows].copy(), mu * soc.inverse(constraints.slack[rows]))
            for rows in constraints.cones
        ]

        self.side_weight = SIDE_WEIGHT * float(program.weights.sum() or 1.0) / max(constraints.count, 1)
        side_weights = np.full(constraints.n_linear, self.side_weight)
        self._pair_weights = np.concatenate([program.weights, program.weights, side_weights])
        self._total_weight = (self._pair_weights.sum() + self.side_weight * len(self.cones)) or 1.0

    def complementarity(self) -> float:
        """μ, the weighted mean of slack times dual."""
        total = (self.slacks * self.duals) @ self._pair_weights
        for cone in self.cones:
            total += self.side_weight * (cone.slack @ cone.dual)
        return float(total / self._total_weight)

    def complementarity_after(self, direction: _Direction, primal_step: float, dual_step: float) -> float:
        slacks = self.slacks + primal_step * direction.slacks
        duals = self.duals + dual_step * direction.duals
        total = (slacks * duals) @ self._pair_weights
        for cone, (ds, dz) in zip(self.cones, direction.cones, strict=True):
            total += self.side_weight * (cone.slack + primal_step * ds) @ (cone.dual + dual_step * dz)
        return total / self._total_weight

    def move(self, direction: _Direction, primal_step: float, dual_step: float) -> None:
        self.v += primal_step * direction.v
        self.slacks += primal_step * direction.slacks
        self.duals += dual_step * direction.duals
        for cone, (ds, dz) in zip(self.cones, direction.cones, strict=True):
            cone.slack += primal_step * ds
            cone.dual += dual_step * dz


class _NewtonSystem:
    """Newton's equations at one iterate, factored once for both directions.

    Complementarity is linearised to Δs + (s/z) Δz = r for a scalar pair, and to z + Δz = t − W⁻² Δs for a side
    constraint. The residuals r and the targets t are all that differs between the two directions. Then

        Δπ = D (r_b − r_a − XᵀΔv),     with the scaling D = 1 / (a / (1 − π) + b / π),
        (H + X wD Xᵀ + ω GᵀW⁻²G) Δv = −(c + Hv − X wπ) + X wD (r_b − r_a) + ω Gᵀt.
    """

    def __init__(self, program: HingeProgram, iterate: _Iterate) -> None:
        self.program = program
        self.iterate = iterate
        # The entries of v that X and H cover.
        self.head = slice(len(program.design))
        self.n_linear = program.constraints.n_linear
        self.linear_matrix = program.constraints.matrix[: self.n_linear]
        self.slack_over_dual = iterate.slacks / iterate.duals
        self.scaling = 1 / (self.slack_over_dual[iterate.above] + self.slack_over_dual[iterate.below])
        self.cone_scalings = [soc.NesterovToddScaling(cone.slack, cone.dual) for cone in iterate.cones]
        self.gradient = self._gradient()
        self.factor = Cholesky(self._normal_matrix())

    def _gradient(self) -> Array:
        """c + Hv − X wπ."""
        program = self.program
        shares = self.iterate.duals[self.iterate.below]
        gradient = program.cost.copy()
        gradient[self.head] -= program.design @ (program.weights * shares)
        if program.hessian is not None:
            gradient[self.head] += program.hessian @ self.iterate.v[self.head]
        return gradient

    def _normal_matrix(self) -> Array:
        """H + X wD Xᵀ + ω GᵀW⁻²G."""
        program = self.program
        matrix = weighted_gram(program.design, program.weights * self.scaling)
        if program.constraints.count:
            from_samples = matrix
            scaled = self._scaled_constraints()
            matrix = self.iterate.side_weight * (scaled.T @ scaled)
            matrix[self.head, self.head] += from_samples
        if program.hessian is not None:
            matrix[self.head, self.head] += program.hessian
        return matrix

    def _scaled_constraints(self) -> Array:
        """W⁻¹G. For a linear constraint, W² is slack over dual."""
        blocks = []
        if self.n_linear:
            blocks.append(self.linear_matrix / np.sqrt(self.slack_over_dual[self.iterate.linear])[:, None])
        for cone, scaling in zip(self.iterate.cones, self.cone_scalings, strict=True):
            blocks.append(scaling.inverse_matrix @ cone.matrix)
        return np.concatenate(blocks)

    def affine_direction(self) -> _Direction:
        """The predictor, which aims at complementarity 0: r = −s and t = 0."""
        return self._solve(-self.iterate.slacks, [0.0] * len(self.cone_scalings), side_terms=[])

    def corrected_direction(self, affine: _Direction, target: float, damping: float) -> _Direction:
        """The centring and corrector step, which aims at s ∘ z = target · e − damping · Δs_aff ∘ Δz_aff."""
        iterate = self.iterate
        residuals = (target - damping * affine.slacks * affine.duals) / iterate.duals - iterate.slacks
        side_terms = []
        if self.n_linear:
            linear = iterate.linear
            linear_targets = iterate.duals[linear] + residuals[linear] / self.slack_over_dual[linear]
            side_terms.append(linear_targets @ self.linear_matrix)
        cone_targets = []
        for cone, scaling, (ds, _) in zip(iterate.cones, self.cone_scalings, affine.cones, strict=True):
            # The affine direction has W⁻¹Δs + WΔz = −λ.
            scaled_ds = scaling.inverse_matrix @ ds
            scaled_dz = -scaling.scaled_point - scaled_ds
            products = soc.product(scaled_ds, -damping * scaled_dz)
            products[0] += target
            cone_targets.append(scaling.inverse_matrix @ scaling.divide(products))
            side_terms.append(cone_targets[-1] @ cone.matrix)
        return self._solve(residuals, cone_targets, side_terms)

    def _solve(self, residuals: Array, cone_targets: Sequence[Array | float], side_terms: list[Array]) -> _Direction:
        """`side_terms` sum to Gᵀt."""
        iterate = self.iterate
        design = self.program.design
        scaled_residuals = (residuals[iterate.below] - residuals[iterate.above]) * self.scaling
        right_side = -self.gradient
        right_side[self.head] += design @ (self.program.weights * scaled_residuals)
        for term in side_terms:
            right_side += iterate.side_weight * term
        dv = self.factor.solve(right_side)

        linear = iterate.linear
        share_changes = scaled_residuals - self.scaling * (dv[self.head] @ design)
        dual_changes = np.concatenate([-share_changes, share_changes, np.zeros(self.n_linear)])
        slack_changes = residuals - self.slack_over_dual * dual_changes
        if self.n_linear:
            slack_changes[linear] = self.linear_matrix @ dv
            dual_changes[linear] = (residuals[linear] - slack_changes[linear]) / self.slack_over_dual[linear]
        cone_changes = []
        for cone, scaling, target in zip(iterate.cones, self.cone_scalings, cone_targets, strict=True):
            ds = cone.matrix @ dv
            dz = target - cone.dual - scaling.inverse_matrix @ (scaling.inverse_matrix @ ds)
            cone_changes.append((ds, dz))
        return _Direction(dv, slack_changes, dual_changes, cone_changes)


class MehrotraMethod(NewtonMethod[_Direction, HingeSolution]):
    """Starts at v = 0 and complementarity `mu`. Stops once μ and the dual residual have fallen by `reduction`."""

    max_iterations = 100

    def __init__(self, program: HingeProgram, deadline: Deadline, *, mu: float, reduction: float) -> None:
        super().__init__(deadline)
        self.program = program
        self.iterate = _Iterate(program, mu)
        self.reduction = reduction
        self.initial_mu = mu
        self.mu = mu
        # The dual residual is linear, so a step of length α leaves exactly 1 − α of it.
        self.relative_residual = 1.0

    def direction(self) -> _Direction | None:
        self.mu = self.iterate.complementarity()
        if self._has_converged() or any(cone.is_on_boundary() for cone in self.iterate.cones):
            return None
        system = _NewtonSystem(self.program, self.iterate)
        affine = system.affine_direction()
        primal_step, dual_step = self._step_lengths(affine, fraction=1.0)
        affine_mu = self.iterate.complementarity_after(affine, primal_step, dual_step)
        # σ: the less the affine step achieves, the more the next one centres.
        centring = (affine_mu / self.mu) ** 3
        # Unlike Mehrotra, we damp the second-order term: it misleads where the affine step was cut short.
        return system.corrected_direction(affine, centring * self.mu, damping=primal_step * dual_step)

    def step(self, direction: _Direction) -> bool:
        is_early = self.mu > _EARLY_PHASE * self.initial_mu
        fraction = _EARLY_STEP_FRACTION if self.iterate.cones and is_early else _STEP_FRACTION
        primal_step, dual_step = self._step_lengths(direction, fraction)
        if not math.isfinite(direction.v.sum() + primal_step + dual_step):
            return False
        self.iterate.move(direction, primal_step, dual_step)
        self.relative_residual *= 1 - dual_step
        return True

    def result(self) -> HingeSolution:
        iterate = self.iterate
        side_duals = np.concatenate([iterate.duals[iterate.linear], *(cone.dual for cone in iterate.cones)])
        return HingeSolution(iterate.v, iterate.duals[iterate.below], iterate.side_weight * side_duals)

    def _has_converged(self) -> bool:
        final_mu = self.reduction * self.initial_mu
        if self.relative_residual <= self.reduction:
            return self.mu <= final_mu
        return self.mu <= _STALLED * final_mu

    def _step_lengths(self, direction: _Direction, fraction: float) -> tuple[float, float]:
        """The primal and the dual step: each at most 1, and at most `fraction` of the way to the boundary."""
        iterate = self.iterate
        primal_step = step_to_boundary(iterate.slacks, direction.slacks, fraction)
        dual_step = step_to_boundary(iterate.duals, direction.duals, fraction)
        for cone, (ds, dz) in zip(iterate.cones, direction.cones, strict=True):
            primal_step = min(primal_step, soc.step_to_boundary(cone.slack, ds, fraction))
            dual_step = min(dual_step, soc.step_to_boundary(cone.dual, dz, fraction))
        if self.program.hessian is None:
            return primal_step, dual_step
        # With H, the dual residual depends on v too, and falls only if both steps are equal.
        shorter = min(primal_step, dual_step)
        return shorter, shorter
