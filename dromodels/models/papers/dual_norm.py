"""The dual norm ‖a‖_* in the papers' programs, as an ordinary Pyomo expression."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import Array, Expr
from dromodels.models.declaring import constraints
from dromodels.models.statement import dual_exponent


def dual_norm(block: Any, slopes: Mapping[int, Sequence[Expr]], units: Array, norm: float) -> Mapping[int, Expr]:
    """For each slope a, a variable that is at least ‖a‖_*, where moves have the length ‖Δ / units‖ in `norm`."""
    movable = units.nonzero()[0].tolist()
    if not movable:
        return dict.fromkeys(slopes, 0)
    block.SLOPES = pyo.Set(initialize=list(slopes), doc="the slopes a, up to a factor")
    block.DIMS = pyo.Set(initialize=movable, doc="the coordinates that move")
    block.slope = pyo.Var(block.SLOPES, block.DIMS, initialize=0, doc="a, per unit")
    block.slope_norm = pyo.Var(block.SLOPES, domain=pyo.NonNegativeReals, initialize=1, doc="‖a‖_*")

    @constraints(block, block.SLOPES, block.DIMS)
    def defines_slope(k: int, j: int) -> Expr:
        """A slope per unit is the slope times the unit"""
        return block.slope[k, j] == float(units[j]) * slopes[k][j]

    q = dual_exponent(norm)
    if q == math.inf or len(movable) == 1:

        @constraints(block, block.SLOPES, block.DIMS)
        def covers_coordinate(k: int, j: int) -> Expr:
            """‖a‖_* = maxⱼ |aⱼ|"""
            return abs(block.slope[k, j]) <= block.slope_norm[k]

    else:

        @constraints(block, block.SLOPES)
        def covers_dual_norm(k: int) -> Expr:
            """‖a‖_* = (Σⱼ |aⱼ|ᵠ)^(1/q), with 1/norm + 1/q = 1"""
            return _norm([block.slope[k, j] for j in movable], q) <= block.slope_norm[k]

    return block.slope_norm


def _norm(vector: list[Expr], order: float) -> Expr:
    if order == 1:
        return sum(abs(entry) for entry in vector)
    if order == 2:
        return pyo.sqrt(sum(entry**2 for entry in vector))
    return sum(abs(entry) ** order for entry in vector) ** (1 / order)
