"""Multi-class logistic regression under a divergence, stated for the barrier method.

Nothing moves, so a level is the loss itself: log Σₖ exp(scoreₖ) less the score of the sample's own class. Adding one
vector to every class's coefficients changes nothing, so they are written in orthonormal contrasts, which sum to 0.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.barrier import BarrierMethod
from dromodels.solvers.structured.barrier_function import (
    BarrierFunction,
    LevelFunction,
    Levels,
    reweighting_price,
    with_price,
)
from dromodels.solvers.structured.margin_constraints import euclidean_ball
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.side_constraints import Block, SideConstraints

# The loss has no units, and starts at the logarithm of the number of classes.
_SCALE = 1.0


@dataclass(eq=False)
class SoftmaxLevels(Levels):
    """`probabilities` has one row a class."""

    probabilities: Array


class SoftmaxLevelFunction(LevelFunction[SoftmaxLevels]):
    """The state is each class's score at each sample, and then λ. v is each contrast's coordinates, and then λ."""

    def __init__(self, design: Array, is_own_class: Array, price: float) -> None:
        self.design = design
        self.is_own_class = is_own_class
        self.contrasts = null_space(np.ones((1, len(is_own_class))))
        self.n_contrasts = self.contrasts.shape[1]
        self.initial_state = np.append(np.zeros(is_own_class.size), price)
        self.cost = np.zeros(self.n_contrasts * len(design) + 1)
        self.coordinates = np.eye(len(self.cost))

    def by_class(self, v: Array) -> Array:
        return self.contrasts @ v[:-1].reshape(self.n_contrasts, -1)

    def state_change(self, step: Array) -> Array:
        return np.append(self.by_class(step) @ self.design, step[-1])

    def levels(self, state: Array, mu: float) -> SoftmaxLevels:
        scores = state[:-1].reshape(self.is_own_class.shape)
        own_scores = np.sum(scores, axis=0, where=self.is_own_class)
        top = scores.max(axis=0)
        exponentials = np.exp(scores - top)
        totals = exponentials.sum(axis=0)
        return SoftmaxLevels(np.log(totals) + (top - own_scores), exponentials / totals)

    def gradient(self, levels: SoftmaxLevels, weights: Array) -> Array:
        residuals = self.contrasts.T @ (levels.probabilities - self.is_own_class)
        return np.append((residuals * weights) @ self.design.T, 0.0)

    def hessian(self, levels: SoftmaxLevels, state: Array, mass: Array, outer_weights: Array | None) -> Array:
        """In two contrasts' scores, a level's second derivative is their covariance under the probabilities."""
        means = self.contrasts.T @ levels.probabilities
        residuals = means - self.contrasts.T @ self.is_own_class
        size = len(self.design)
        hessian = np.zeros_like(self.coordinates)
        for j, k in itertools.combinations_with_replacement(range(self.n_contrasts), 2):
            second_moments = (self.contrasts[:, j] * self.contrasts[:, k]) @ levels.probabilities
            weights = mass * (second_moments - means[j] * means[k])
            if outer_weights is not None:
                weights += outer_weights * residuals[j] * residuals[k]
            block = (self.design * weights) @ self.design.T
            rows = slice(j * size, (j + 1) * size)
            columns = slice(k * size, (k + 1) * size)
            hessian[rows, columns] = block
            hessian[columns, rows] = block
        return hessian


def solve_softmax(margins: Margins, is_own_class: Array, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Saddle:
    """The mask `is_own_class`, and the result's θ and shares, have one row a class."""
    preconditioner = Preconditioner(margins, distance=1.0, typical_margin=_SCALE)
    price = reweighting_price(ambiguity_set, _SCALE) or 1.0
    level_function = SoftmaxLevelFunction(preconditioner.design, is_own_class, price)
    constraints = with_price(_side_constraints(preconditioner, level_function.n_contrasts), price)
    point = BarrierMethod(BarrierFunction(level_function, constraints, ambiguity_set, _SCALE), deadline).run()
    theta = level_function.by_class(point.v) @ preconditioner.basis.T
    return Saddle(theta, point.mass, point.levels.probabilities, price=point.price)


def _side_constraints(preconditioner: Preconditioner, n_contrasts: int) -> SideConstraints:
    """The bound on the Frobenius norm of the coefficients, which orthonormal contrasts leave unchanged."""
    margins = preconditioner.margins
    cones = []
    if margins.coef_bound:
        matrix = np.kron(np.eye(n_contrasts), preconditioner.basis[: margins.n_features])
        cones.append(euclidean_ball(Block(matrix, np.zeros(len(matrix))), margins.coef_bound))
    return SideConstraints.from_blocks(n_contrasts * preconditioner.n_coordinates, [], cones)
