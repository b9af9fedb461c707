"""Where a constraint's limit stands among the rows that restate it."""

import math
from dataclasses import dataclass, field, replace

from dromodels.inputs import Array
from dromodels.models.convexity.affine import Affine


@dataclass(frozen=True, eq=False)
class RestatedLimit:
    """Each row from `first_row` on is an excess over the limit: with the sign 1 an upper one, and with −1 a lower one.

    Where normᵖ ≤ product is restated by its p-th root, the excess is p · normᵖ⁻¹ times the row, to first order.
    """

    first_row: int
    signs: tuple[int, ...]
    norm: Affine = field(default_factory=lambda: Affine(constant=1.0))
    exponent: float = 1.0

    def after(self, n_rows: int) -> "RestatedLimit":
        return replace(self, first_row=n_rows + self.first_row)

    def price(self, row_duals: Array, x: Array) -> float:
        """The constraint's multiplier. It is infinite if the root binds at 0."""
        dual = sum(sign * float(row_duals[row]) for row, sign in enumerate(self.signs, self.first_row))
        if dual == 0:
            return 0.0
        norm = self.norm.constant + sum(value * float(x[column]) for column, value in self.norm.coefficients.items())
        slope = self.exponent * max(norm, 0.0) ** (self.exponent - 1)
        return dual / slope if slope else math.copysign(math.inf, dual)
