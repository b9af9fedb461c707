"""The problem of `penalised` for a portfolio, as a linear program with rows for the tail alone.

An interior-point method factors a dense matrix in the shares and trades. The simplex method keeps most of them at a
bound, and pays for the dense rows of the samples instead. So those that seem far from the tail are left out, which is
a relaxation. Any that end in the tail are added, and the method goes on from its basis.
"""

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.master import Master
from dromodels.solvers.conic.simplex import Basis, Simplex
from dromodels.solvers.structured.allocation_programs import AllocationStatement
from dromodels.solvers.structured.margins import Margins, Saddle

# The first samples have this many times the tail's mass.
_FIRST_TAILS = 4


def solve_by_simplex(margins: Margins, penalty: float, deadline: Deadline) -> Saddle | None:
    """None if the limits conflict, or time is up."""
    assert margins.allocations is not None
    middle = np.append(margins.allocations.middle_of_box(), 0.0)
    rows = _worst_rows(margins, middle)
    unit = margins.typical_margin(middle)
    simplex = Simplex(deadline)
    basis = None
    while True:
        program = _TailProgram(margins, penalty, rows, unit)
        outcome, basis = simplex.solve(program.master.program.minimising(program.cost()), basis)
        if basis is None or outcome.x is None or outcome.row_duals is None:
            return None
        theta = program.theta(outcome.x)
        missing = np.setdiff1d(np.flatnonzero(margins.at(theta) > 0), rows)
        if not len(missing):
            return Saddle(
                theta, margins.weights, program.shares(outcome.row_duals), program.direction(outcome.row_duals)
            )
        rows = np.append(rows, missing)
        is_new = np.ones(len(missing), bool)
        basis = Basis(np.append(basis.columns, ~is_new), np.append(basis.rows, is_new))


def _worst_rows(margins: Margins, theta: Array) -> Array:
    assert margins.forced_share is not None
    order = np.argsort(-margins.at(theta))
    return order[: margins.weights[order].cumsum().searchsorted(_FIRST_TAILS * margins.forced_share) + 1]


class _TailProgram:
    """Margins are in a typical `unit`. The columns and the rows of the samples come last."""

    def __init__(self, margins: Margins, penalty: float, rows: Array, unit: float) -> None:
        assert margins.allocations is not None
        self.margins = margins
        self.penalty = penalty
        self.rows = rows
        self.unit = unit
        self.statement = statement = AllocationStatement(margins.allocations)
        self.gain = None if margins.norm is None else statement.gain(margins.norm.on(np.arange(margins.n_features)))
        self.threshold = statement.columns("threshold", 1, signed=True)
        self.excesses = statement.columns("excess", len(rows))
        losses = Forms([Terms(np.arange(margins.n_features)[None, :], -margins.features[rows])], margins.targets[rows])
        levels = Forms.of_columns(self.threshold) + Forms.of_columns(self.excesses)
        statement.at_most("tail", losses / self.unit, levels)
        self.master: Master = statement.master()

    def cost(self) -> Array:
        margins = self.margins
        low = margins.slopes.low
        cost = self.statement.trading_costs() / self.unit
        cost[: margins.n_features] = -low * margins.weights @ margins.features / self.unit
        cost[self.threshold] = margins.intercept_cost - low
        cost[self.excesses] = margins.slopes.jump * margins.weights[self.rows]
        if self.gain is not None:
            cost[self.gain] = self.penalty * margins.units.max() / self.unit
        return cost

    def theta(self, x: Array) -> Array:
        return np.append(x[: self.margins.n_features], self.unit * x[self.threshold])

    def shares(self, row_duals: Array) -> Array:
        margins = self.margins
        shares = np.zeros(margins.n_samples)
        shares[self.rows] = self._duals(row_duals, "tail") / (margins.slopes.jump * margins.weights[self.rows])
        return shares.clip(0, 1)

    def direction(self, row_duals: Array) -> Array | None:
        """The norm's subgradient, from the duals of its epigraph. The margin falls with the returns."""
        norm = self.margins.norm
        if norm is None:
            return None
        subgradient = np.append(self._duals(row_duals, "gain above") - self._duals(row_duals, "gain below"), 0.0)
        direction = -norm.units * subgradient
        return direction / (norm.value(direction) or 1.0)

    def _duals(self, row_duals: Array, name: str) -> Array:
        return -row_duals[self.master.row_families[0, name].members]
