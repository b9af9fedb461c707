"""The second-order cone {x = (x₀, x₁) : x₀ ≥ ‖x₁‖}, as interior-point methods use it.

Its Jordan product is x ∘ y = (x·y, x₀y₁ + y₀x₁), with the identity e = (1, 0). Its barrier is −½ log det x.
"""

import math

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY


def _norm(x: Array) -> float:
    """On short vectors this is several times as fast as `np.linalg.norm`."""
    return math.sqrt(x.dot(x))


def determinant(x: Array) -> float:
    """x₀² − ‖x₁‖², factored so that it keeps its precision near the boundary."""
    head = x[0]
    radius = _norm(x[1:])
    return (head - radius) * (head + radius)


def reflection(x: Array) -> Array:
    """Jx = (x₀, −x₁), for a vector or for each column of a matrix."""
    reflected = -x
    reflected[0] = x[0]
    return reflected


def inverse(x: Array) -> Array:
    """The y with x ∘ y = e. It is minus the gradient of the barrier."""
    return reflection(x) / determinant(x)


def product(x: Array, y: Array) -> Array:
    """x ∘ y."""
    result = x[0] * y + y[0] * x
    result[0] = x @ y
    return result


def step_to_boundary(x: Array, change: Array, fraction: float) -> float:
    """min(1, fraction · α), where α is the longest step that keeps x + α · change in the cone."""
    # The automorphism that takes x to e takes the change to (head, tail) / scale.
    scale = math.sqrt(max(determinant(x), TINY))
    unit = x / scale
    head = unit[0] * change[0] - unit[1:].dot(change[1:])
    tail = change[1:] - (head + change[0]) / (unit[0] + 1) * unit[1:]
    reciprocal = (_norm(tail) - head) / scale
    return fraction / max(reciprocal, fraction)


class NesterovToddScaling:
    """The symmetric W with W z = W⁻¹ s =: λ, for a slack s and a dual z inside the cone."""

    def __init__(self, slack: Array, dual: Array) -> None:
        slack_scale = math.sqrt(determinant(slack))
        dual_scale = math.sqrt(determinant(dual))
        # W⁻¹ is a multiple of the hyperbolic rotation that takes e to w.
        w = reflection(slack) / slack_scale + dual / dual_scale
        w /= math.sqrt(2 + 2 * (slack @ dual) / (slack_scale * dual_scale))
        rotation = w[:, None] * (w / (1 + w[0]))
        rotation.flat[:: len(w) + 1] += 1
        rotation[0] = w
        rotation[:, 0] = w
        self.inverse_matrix = rotation * math.sqrt(dual_scale / slack_scale)
        self.scaled_point = self.inverse_matrix @ slack
        self._determinant = slack_scale * dual_scale

    def divide(self, y: Array) -> Array:
        """The x with λ ∘ x = y."""
        point = self.scaled_point
        head = (point[0] * y[0] - point[1:] @ y[1:]) / self._determinant
        quotient = (y - head * point) / point[0]
        quotient[0] = head
        return quotient
