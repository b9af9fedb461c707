"""Hinge and logistic loss with more than two classes, stated for the barrier method, and the plan at its solution.

This serves every ball without a support whose divergence has curvature, under any norm.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.barrier_function import BarrierFunction, Point, with_price
from dromodels.solvers.structured.class_levels import ClassLevelFunction, ClassLevels
from dromodels.solvers.structured.class_links import HingeLink, SoftmaxLink
from dromodels.solvers.structured.class_plan import class_plan
from dromodels.solvers.structured.margin_constraints import euclidean_ball
from dromodels.solvers.structured.margin_dual import initial_price
from dromodels.solvers.structured.margins import LogisticLink, Margins
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.predicting import PredictingMethod
from dromodels.solvers.structured.side_constraints import Block, SideConstraints

# The loss has no units, and starts at about 1.
_SCALE = 1.0
# Where levels only bound the c-transform, μ need not fall below this share of them, nor the point be exact.
_FINAL_MU_OF_A_BOUND = 3e-4


class ClassSaddle(NamedTuple):
    """θ has one row a class. The plan's slots and shares are by class."""

    theta: Array
    plan: TransportPlan
    price: float


class WithPremium(BarrierFunction[ClassLevels]):
    """φ with the premium of a linear cost."""

    level_function: ClassLevelFunction

    def at(self, v: Array, state: Array, slack: Array, mu: float) -> Point[ClassLevels]:
        point = super().at(v, state, slack, mu)
        premium = point.levels.premium
        return point if premium is None else replace(point, value=point.value + float(premium.values))

    def gradient(self, point: Point[ClassLevels], mu: float) -> Array:
        return super().gradient(point, mu) + self.level_function.premium_gradient(point.levels)


def solve_classes(
    margins: Margins, is_own_class: Array, ambiguity_set: AmbiguitySet, deadline: Deadline
) -> ClassSaddle:
    """`margins` and the mask `is_own_class`, which has one row a class, cover all samples."""
    classes = is_own_class.argmax(axis=0)
    rows = ambiguity_set.rows[classes[ambiguity_set.rows].argsort(kind="stable")]
    in_order = replace(ambiguity_set, weights=ambiguity_set.weights[rows])
    transport = ambiguity_set.transport
    distance = 1.0 if transport is None else ambiguity_set.common_distance
    preconditioner = Preconditioner(margins.take(rows), distance, _SCALE)

    is_logistic = isinstance(margins.link, LogisticLink)
    has_finite_moves = transport is not None and bool(transport.delta or not transport.is_linear)
    link = (SoftmaxLink if is_logistic else HingeLink)(transport if has_finite_moves else None, is_own_class[:, rows])
    price = initial_price(ambiguity_set, _SCALE, loss_slope=_SCALE / distance)
    function = ClassLevelFunction(preconditioner, classes[rows], link, ambiguity_set, price)
    constraints = with_price(_side_constraints(preconditioner, len(is_own_class) - 1), price)
    method = PredictingMethod(WithPremium(function, constraints, in_order, _SCALE), deadline)
    if is_logistic and has_finite_moves:
        method.final_share = _FINAL_MU_OF_A_BOUND
        method.converged = 1.0
        method.least_final_steps = 0
    point = method.run()

    levels = function.with_estimated_duals(point.levels)
    plan = class_plan(function, levels, point.mass, preconditioner)
    plan = replace(plan, origins=rows[plan.origins], destinations=rows[plan.origins])
    return ClassSaddle(function.by_class(point.v) @ preconditioner.basis.T, plan, point.price)


def _side_constraints(preconditioner: Preconditioner, n_contrasts: int) -> SideConstraints:
    """The bound on the Frobenius norm of the coefficients, which orthonormal contrasts leave unchanged."""
    margins = preconditioner.margins
    cones = []
    if margins.coef_bound:
        matrix = np.kron(np.eye(n_contrasts), preconditioner.basis[: margins.n_features])
        cones.append(euclidean_ball(Block(matrix, np.zeros(len(matrix))), margins.coef_bound))
    return SideConstraints.from_blocks(n_contrasts * preconditioner.n_coordinates, [], cones)
