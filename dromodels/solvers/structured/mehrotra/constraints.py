"""Side constraints s = s₀ + G v, on a program that is dense and alone. Every iterate meets them.

Their duals are ωz, for a constant weight ω. Complementarity is linearised to z + Δz = t − W⁻² Δs, where W is Nesterov
and Todd's scaling and t the target. So they add ω GᵀW⁻²G to the Newton matrix, and ω Gᵀt to its right side.
"""

from abc import ABC, abstractmethod

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured import second_order_cone as soc
from dromodels.solvers.structured.mehrotra.terms import Aim, Change, Part, Steps
from dromodels.solvers.structured.side_constraints import SideConstraints

# At this value of det x / x₀², rounding cannot tell x from the boundary of its cone, and the scaling breaks down.
_ON_BOUNDARY = 1e-15


class Constraint(Part, ABC):
    """`matrix` is G."""

    def __init__(self, matrix: Array, slacks: Array, duals: Array, weight: float) -> None:
        super().__init__(slacks.copy(), duals, np.full(len(slacks), weight))
        self.matrix = matrix
        self.weight = weight

    @property
    def is_on_boundary(self) -> bool:
        return False

    def curvature(self) -> Array:
        """ω GᵀW⁻²G. It is called once an iteration, before `target` and `change`."""
        scaled = self._scaled_matrix()
        return self.weight * (scaled.T @ scaled)

    def change(self, target: Array, v_change: Array) -> Change:
        slack_changes = self.matrix @ v_change
        return Change(slack_changes, target - self.duals - self._scaled_twice(slack_changes))

    @abstractmethod
    def target(self, aim: Aim) -> Array:
        """The corrector's t. The predictor's is 0."""

    @abstractmethod
    def _scaled_matrix(self) -> Array:
        """W⁻¹G."""

    @abstractmethod
    def _scaled_twice(self, vector: Array) -> Array:
        """W⁻² times the vector."""


class Inequalities(Constraint):
    """s ≥ 0. W² is slack over dual."""

    def _scaled_matrix(self) -> Array:
        self._dual_over_slack = self.duals / self.slacks
        return self.matrix * np.sqrt(self._dual_over_slack)[:, None]

    def _scaled_twice(self, vector: Array) -> Array:
        return self._dual_over_slack * vector

    def target(self, aim: Aim) -> Array:
        return (aim.target - aim.damping * aim.predictor.slacks * aim.predictor.duals) / self.slacks


class Cone(Constraint):
    """s₀ ≥ ‖s₁‖."""

    def __init__(self, matrix: Array, slacks: Array, duals: Array, weight: float) -> None:
        super().__init__(matrix, slacks, duals, weight)
        self.degree = weight

    @property
    def is_on_boundary(self) -> bool:
        return any(soc.determinant(x) / x[0] ** 2 < _ON_BOUNDARY for x in (self.slacks, self.duals))

    def _scaled_matrix(self) -> Array:
        self._scaling = soc.NesterovToddScaling(self.slacks, self.duals)
        return self._scaling.inverse_matrix @ self.matrix

    def _scaled_twice(self, vector: Array) -> Array:
        return self._scaling.inverse_matrix @ (self._scaling.inverse_matrix @ vector)

    def target(self, aim: Aim) -> Array:
        scaling = self._scaling
        # The predictor has W⁻¹Δs + WΔz = −λ.
        scaled_ds = scaling.inverse_matrix @ aim.predictor.slacks
        scaled_dz = -scaling.scaled_point - scaled_ds
        products = soc.product(scaled_ds, -aim.damping * scaled_dz)
        products[0] += aim.target
        return scaling.inverse_matrix @ scaling.divide(products)

    def longest_steps(self, change: Change, fraction: float) -> Steps:
        return Steps(
            soc.step_to_boundary(self.slacks, change.slacks, fraction),
            soc.step_to_boundary(self.duals, change.duals, fraction),
        )


def central_constraints(constraints: SideConstraints, mu: float, sample_weight: float = 1.0) -> list[Constraint]:
    """The constraints at v = 0 on the central path, beside samples of this total weight.

    The inequalities together weigh that much too, and so do the cones. Lighter ones would soon be run into.
    """
    duals = mu * constraints.inverse(constraints.slack)
    kinds: list[tuple[type[Constraint], slice, float]] = [
        (Cone, rows, sample_weight / len(constraints.cones)) for rows in constraints.cones
    ]
    if constraints.n_linear:
        kinds.insert(0, (Inequalities, slice(constraints.n_linear), sample_weight / constraints.n_linear))
    return [
        kind(constraints.matrix[rows], constraints.slack[rows], duals[rows], weight) for kind, rows, weight in kinds
    ]


def side_duals(constraints: list[Constraint]) -> Array:
    """ωz, in the order of the side constraints' rows."""
    return np.concatenate([np.zeros(0), *(each.weight * each.duals for each in constraints)])
