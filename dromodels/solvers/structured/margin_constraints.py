"""The side constraints of a margin problem, and the direction of transport that their duals describe.

They are the epigraph of distance · ‖(β, −1)‖_*, and a portfolio's limits or the bound on β. The variables are the
preconditioner's coordinates, then the sizes of a portfolio's trades, and then the epigraph's upper bounds t.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.allocations import Allocations, MeanFloor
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
    allocations = margins.allocations
    beta = origin[: margins.n_features]
    floor = None if allocations is None else allocations.mean_floor
    if floor is not None and floor.reach:
        # The floor shares the bound on the norm, and must hold strictly too.
        slack = min(slack, floor.slack(beta) * preconditioner.distance / floor.reach / 2)
    epigraph = _norm_epigraph(preconditioner, origin, slack)
    n_bounds = len(epigraph.bounds)
    bound_row = np.concatenate([np.zeros(_n_before_bounds(preconditioner)), np.ones(n_bounds)])
    linear = list(epigraph.linear)
    cones = list(epigraph.cones)
    if margins.is_constrained:
        coefficients = Block(_widened(preconditioner.basis[: margins.n_features], len(bound_row)), beta)
        if margins.coef_bound:
            cones.append(euclidean_ball(coefficients, margins.coef_bound))
        if allocations is not None:
            matrix, bound = allocations.inequalities
            linear.append(Block(-matrix @ coefficients.matrix, bound - matrix @ beta))
            linear += _trade_blocks(preconditioner, allocations, coefficients)
        if floor is not None:
            gain = Block(bound_row[None, :], epigraph.bounds.sum(keepdims=True))
            linear.append(_floor_block(floor, coefficients, gain, preconditioner.distance))
    return replace(
        SideConstraints.from_blocks(len(bound_row), linear, cones),
        norm_bound=float(epigraph.bounds.sum()),
        norm_bound_row=bound_row,
        raise_norm_bound=bound_row if epigraph.cones else None,
    )


def trading_costs(preconditioner: Preconditioner, constraints: SideConstraints) -> Array:
    """The gradient in v of a portfolio's trading cost."""
    allocations = preconditioner.margins.allocations
    costs = np.zeros(len(constraints.norm_bound_row))
    if allocations is not None:
        trades = slice(preconditioner.n_coordinates, _n_before_bounds(preconditioner))
        costs[trades] = allocations.costs[allocations.traded] / preconditioner.typical_margin
    return costs


def _n_before_bounds(preconditioner: Preconditioner) -> int:
    allocations = preconditioner.margins.allocations
    return preconditioner.n_coordinates + (0 if allocations is None else len(allocations.traded))


def _widened(matrix: Array, n_columns: int) -> Array:
    return np.hstack([matrix, np.zeros((len(matrix), n_columns - matrix.shape[1]))])


def _trade_blocks(preconditioner: Preconditioner, allocations: Allocations, coefficients: Block) -> list[Block]:
    """−size ≤ β − previous ≤ size, and the limit on their sum. Like all of v, sizes are in units of the margins."""
    traded = allocations.traded
    if not len(traded):
        return []
    changes = Block(coefficients.matrix[traded], (coefficients.slack - allocations.previous)[traded])
    spare_turnover = allocations.max_turnover - allocations.turnover(coefficients.slack)
    sizes = Block(
        np.eye(len(traded), changes.matrix.shape[1], preconditioner.n_coordinates) / preconditioner.typical_margin,
        np.abs(changes.slack) + min(spare_turnover, 1.0) / (2 * len(traded)),
    )
    blocks = [Block(sizes.matrix + sign * changes.matrix, sizes.slack + sign * changes.slack) for sign in (-1, 1)]
    if allocations.max_turnover < np.inf:
        slack = allocations.max_turnover - sizes.slack.sum(keepdims=True)
        blocks.append(Block(-sizes.matrix.sum(axis=0, keepdims=True), slack))
    return blocks


def _floor_block(floor: MeanFloor, coefficients: Block, norm_bound: Block, distance: float) -> Block:
    """`norm_bound` is at least distance · ‖β‖_*."""
    factor = floor.reach / distance if floor.reach else 0.0
    return Block(
        floor.means @ coefficients.matrix - factor * norm_bound.matrix,
        floor.means @ coefficients.slack - factor * norm_bound.slack - floor.floor,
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
    jacobian = _widened((units[:, None] * basis)[movable], _n_before_bounds(preconditioner))

    if margins.norm.dual_order == 2:
        # ‖u‖₂ ≤ t
        bounds = np.array([np.linalg.norm(u) + slack])
        matrix = np.zeros((len(u) + 1, jacobian.shape[1] + 1))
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
