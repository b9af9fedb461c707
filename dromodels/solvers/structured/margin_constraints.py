"""The side constraints of a margin problem, and the direction of transport that their duals describe.

They are the epigraph of distance · ‖(β, −1)‖_*, and the simplex or the bound on β. The variables are the
preconditioner's coordinates, followed by the epigraph's upper bounds t.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.side_constraints import Block, SideConstraints


class _Epigraph(NamedTuple):
    """Constraints under which Σ t is at least a norm. `bounds` is t at v = 0."""

    bounds: Array
    linear: list[Block]
    cones: list[Block]


def side_constraints(preconditioner: Preconditioner, origin: Array, slack: float) -> SideConstraints:
    """The constraints around `origin`, where the bound on the norm starts `slack` above the norm."""
    margins = preconditioner.margins
    epigraph = _norm_epigraph(preconditioner, origin, slack)
    n_bounds = len(epigraph.bounds)
    linear = list(epigraph.linear)
    cones = list(epigraph.cones)
    if margins.is_constrained:
        basis = preconditioner.basis[: margins.n_features]
        coefficients = Block(np.hstack([basis, np.zeros((len(basis), n_bounds))]), origin[: margins.n_features])
        if margins.coef_bound:
            cones.append(euclidean_ball(coefficients, margins.coef_bound))
        else:
            linear.append(coefficients)
    bound_row = np.concatenate([np.zeros(preconditioner.n_coordinates), np.ones(n_bounds)])
    return replace(
        SideConstraints.from_blocks(len(bound_row), linear, cones),
        norm_bound=float(epigraph.bounds.sum()),
        norm_bound_row=bound_row,
        raise_norm_bound=bound_row if epigraph.cones else None,
    )


def euclidean_ball(argument: Block, radius: float) -> Block:
    """The second-order cone ‖argument‖₂ ≤ radius."""
    return Block(np.pad(argument.matrix, ((1, 0), (0, 0))), np.append(radius, argument.slack))


def _norm_epigraph(preconditioner: Preconditioner, origin: Array, slack: float) -> _Epigraph:
    """The epigraph of the dual norm of u = units · (β, 1), on the coordinates that can move."""
    margins = preconditioner.margins
    units = preconditioner.units
    movable = np.flatnonzero(units)
    if margins.norm is None or not len(movable):
        return _Epigraph(np.zeros(0), [], [])
    basis = np.concatenate([preconditioner.basis[: margins.n_features], np.zeros((1, preconditioner.n_coordinates))])
    u = (units * np.append(origin[: margins.n_features], 1.0))[movable]
    jacobian = (units[:, None] * basis)[movable]

    if margins.norm.dual_order == 2:
        # ‖u‖₂ ≤ t
        bounds = np.array([np.linalg.norm(u) + slack])
        matrix = np.zeros((len(u) + 1, preconditioner.n_coordinates + 1))
        matrix[0, -1] = 1
        matrix[1:, :-1] = jacobian
        return _Epigraph(bounds, [], [Block(matrix, np.concatenate([bounds, u]))])
    if margins.norm.dual_order == 1:
        # −tⱼ ≤ uⱼ ≤ tⱼ
        bounds = np.abs(u) + slack / len(u)
        bound_columns = np.eye(len(u))
    else:
        # −t ≤ uⱼ ≤ t
        bounds = np.abs(u).max(keepdims=True) + slack
        bound_columns = np.ones((len(u), 1))
    upper = Block(np.concatenate([-jacobian, bound_columns], axis=1), bounds - u)
    lower = Block(np.concatenate([jacobian, bound_columns], axis=1), bounds + u)
    return _Epigraph(bounds, [upper, lower], [])


def transport_direction(preconditioner: Preconditioner, constraints: SideConstraints, duals: Array) -> Array | None:
    """The move of length at most 1 that raises the margin most: the norm's subgradient in its epigraph's duals."""
    norm = preconditioner.margins.norm
    movable = np.flatnonzero(preconditioner.units)
    if norm is None or not len(movable):
        return None
    direction = np.zeros(len(norm.units))
    if norm.dual_order == 2:
        cone = duals[constraints.cones[0]]
        direction[movable] = -cone[1:] / cone[0]
    else:
        upper, lower = duals[: 2 * len(movable)].reshape(2, -1)
        total = upper + lower if norm.dual_order == 1 else (upper + lower).sum()
        direction[movable] = (upper - lower) / total
    # The margin falls with the features and rises with the target.
    direction[:-1] *= -1
    return direction * norm.units
