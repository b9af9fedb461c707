"""Two small conic programs over a portfolio's allocations: a point well inside them, and the least of a linear cost."""

import math
from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.master import Master, least_bound
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.conic import clarabel
from dromodels.solvers.conic.dual_bound import bound_within_box
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.simplex import Simplex
from dromodels.solvers.structured.allocations import LEAST_SLACK, Allocations, MeanFloor, Rows


def inner_point(allocations: Allocations, deadline: Deadline) -> Array | None:
    """The allocation whose least slack is greatest. None if the set is empty, or too thin."""
    n_assets = len(allocations.lower)
    master = _stated(allocations, most_slack=1.0)
    outcome = _solved(master.program.minimising(-np.eye(1, master.n_columns, n_assets)[0]), deadline)
    if outcome.x is None or outcome.x[n_assets] < LEAST_SLACK:
        return None
    # The methods keep whatever error in the equalities they start with.
    matrix, bound = allocations.equalities
    point = outcome.x[:n_assets]
    point = point + np.linalg.lstsq(matrix, bound - matrix @ point)[0]
    return point if allocations.least_slack(point) > 0 else None


def least_by_program(allocations: Allocations, gradient: Array, deadline: Deadline) -> float:
    """A lower bound on gradient · x plus the trading cost, checked from the solver's multipliers."""
    master = _stated(allocations, most_slack=0.0)
    # The shares sum to 1, so what all entries have in common is a constant.
    common = float(np.median(gradient))
    cost = np.zeros(master.n_columns)
    cost[: len(gradient)] = gradient - common
    cost[master.column_families[0, "trade"].members] = allocations.costs[allocations.traded]
    scale = float(np.abs(cost).max()) or 1.0
    program = master.program.minimising(cost / scale)
    # No trade and no norm need be larger than this.
    largest = np.abs(allocations.enclosing_box).sum() + np.abs(allocations.previous).sum()
    boxed = replace(program, upper=np.minimum(program.upper, largest))
    return common + scale * bound_within_box(boxed, _solved(program, deadline))


def _solved(program: Program, deadline: Deadline) -> Outcome:
    return Simplex(deadline).solve(program, None)[0] if program.is_linear else clarabel.solve(program, deadline)


def _stated(allocations: Allocations, most_slack: float) -> Master:
    """The columns are the allocation, a slack that every inequality must have, and then the statement's own."""
    lower, upper = allocations.enclosing_box
    n_assets = len(lower)
    shares = Forms.of_columns(np.arange(n_assets))
    slack = Forms.of_columns(np.array([n_assets]))
    statement = Statement(first_column=n_assets + 1)
    statement.equal("equalities", _excess(allocations.equalities), Forms.of(0.0))
    # Without a slack, the columns' own bounds stand for the allocation's.
    statement.at_most(
        "inequalities", _excess(allocations.inequalities if most_slack else allocations.rows) + slack, 0.0
    )

    traded = allocations.traded
    trades = statement.variables("trade", len(traded))
    changes = shares.take(traded) - allocations.previous[traded]
    statement.at_most("bought", changes, trades)
    statement.at_most("sold", -changes, trades)
    if allocations.max_turnover < math.inf:
        statement.at_most("turnover", trades.sums(1) + slack, allocations.max_turnover)
    if allocations.mean_floor is not None:
        _state_floor(statement, allocations.mean_floor, shares, slack)
    users = replace(least_bound(n_assets + 1), lower=np.append(lower, 0.0), upper=np.append(upper, most_slack))
    return Master(users, [statement])


def _excess(rows: Rows) -> Forms:
    """matrix @ x − bound, with each row scaled to a largest entry of 1."""
    sizes = np.abs(rows.matrix).max(axis=1)
    forms = Forms([Terms(np.arange(rows.matrix.shape[1])[None, :], rows.matrix)], -rows.bound)
    return forms * (1 / np.where(sizes > 0, sizes, 1.0))


def _state_floor(statement: Statement, floor: MeanFloor, shares: Forms, slack: Forms) -> None:
    common = float(np.median(floor.means))
    surplus = shares.mean(floor.means - common) + (common - floor.floor)
    scale = float(np.ptp(floor.means))
    if floor.norm is not None:
        largest_unit = float(floor.norm.units.max())
        gain = statement.variables("gain")
        statement.norms_at_most("gain", shares * (floor.norm.units / largest_unit), gain, floor.norm.dual_order)
        surplus -= gain * (floor.reach * largest_unit)
        scale += floor.reach * largest_unit
    statement.at_most("floor", slack, surplus / (scale or 1.0))
