"""A portfolio's allocations as a conic program. Two uses: a point well inside them, and the least of a linear cost."""

import math
from dataclasses import replace

import numpy as np

from dromodels.convex.norms import Norm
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
    master = AllocationStatement(allocations, most_slack=1.0).master()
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
    statement = AllocationStatement(allocations)
    # The shares sum to 1, so what all entries have in common is a constant.
    common = float(np.median(gradient))
    cost = statement.trading_costs()
    cost[: len(gradient)] = gradient - common
    scale = float(np.abs(cost).max()) or 1.0
    program = statement.master().program.minimising(cost / scale)
    # No trade and no norm need be larger than this.
    largest = np.abs(allocations.enclosing_box).sum() + np.abs(allocations.previous).sum()
    boxed = replace(program, upper=np.minimum(program.upper, largest))
    return common + scale * bound_within_box(boxed, _solved(program, deadline))


def _solved(program: Program, deadline: Deadline) -> Outcome:
    return Simplex(deadline).solve(program, None)[0] if program.is_linear else clarabel.solve(program, deadline)


class AllocationStatement(Statement):
    """The columns are the allocation, a slack that every inequality must have, and then the statement's own."""

    def __init__(self, allocations: Allocations, most_slack: float = 0.0) -> None:
        n_assets = len(allocations.lower)
        super().__init__(first_column=n_assets + 1)
        self.allocations = allocations
        self.most_slack = most_slack
        self.shares = Forms.of_columns(np.arange(n_assets))
        self._gain: Array | None = None
        slack = Forms.of_columns(np.array([n_assets]))
        self.equal("equalities", _excess(allocations.equalities), Forms.of(0.0))
        # Without a slack, the columns' own bounds stand for the allocation's.
        self.at_most("inequalities", _excess(allocations.inequalities if most_slack else allocations.rows) + slack, 0.0)

        traded = allocations.traded
        self._trades = self.columns("trade", 2 * len(traded)).reshape(2, -1)
        bought, sold = map(Forms.of_columns, self._trades)
        self.equal("trades", self.shares.take(traded) - allocations.previous[traded], bought - sold)
        if allocations.max_turnover < math.inf:
            self.at_most("turnover", (bought + sold).sums(1) + slack, allocations.max_turnover)
        if allocations.mean_floor is not None:
            self.at_most("floor", slack, self._surplus(allocations.mean_floor))

    def _surplus(self, floor: MeanFloor) -> Forms:
        common = float(np.median(floor.means))
        surplus = self.shares.mean(floor.means - common) + (common - floor.floor)
        scale = float(np.ptp(floor.means))
        if floor.norm is not None:
            reach = floor.reach * float(floor.norm.units.max())
            surplus -= Forms.of_columns(self.gain(floor.norm)) * reach
            scale += reach
        return surplus / (scale or 1.0)

    def gain(self, norm: Norm) -> Array:
        """The column that bounds the allocation's dual norm, over the largest unit. There is one for all uses."""
        if self._gain is None:
            self._gain = self.columns("gain", 1)
            vectors = self.shares * (norm.units / norm.units.max())
            self.norms_at_most("gain", vectors, Forms.of_columns(self._gain), norm.dual_order)
        return self._gain

    def trading_costs(self) -> Array:
        """That of each column so far."""
        costs = np.zeros(self.first_column + self.n_columns)
        costs[self._trades] = self.allocations.costs[self.allocations.traded]
        return costs

    def master(self) -> Master:
        lower, upper = self.allocations.enclosing_box
        free = least_bound(self.first_column)
        return Master(replace(free, lower=np.append(lower, 0.0), upper=np.append(upper, self.most_slack)), [self])


def _excess(rows: Rows) -> Forms:
    """matrix @ x − bound, with each row scaled to a largest entry of 1."""
    sizes = np.abs(rows.matrix).max(axis=1)
    forms = Forms([Terms(np.arange(rows.matrix.shape[1])[None, :], rows.matrix)], -rows.bound)
    return forms * (1 / np.where(sizes > 0, sizes, 1.0))
