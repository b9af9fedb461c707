"""A newsvendor under total variation of radius r, as a linear program with rows for the highest losses alone.

    min  floor + rλ + Σᵢ wᵢ excessᵢ   s.t.  lossᵢ ≤ floor + excessᵢ,  0 ≤ excessᵢ ≤ λ.

A row holds one sample's loss on the sides that it took in some round. Each round adds the most violated rows, and the
simplex method goes on from its basis. The rows' multipliers are the worst-case masses.
"""

import highspy
import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.conic.highs import configured, run_interruptibly
from dromodels.solvers.structured.order_descent import OrderDescent

# A round adds rows for the tail, and this many more for each item.
_ROWS_AN_ITEM = 2
# It takes about one for each item.
_MOST_ROUNDS = 200
# It bounds the floor while rows are missing, and does not bind at the end.
_BELOW_ALL_LOSSES = -1.0


class TailNewsvendor(OrderDescent):
    """The columns are a point, the floor, λ and the excesses. Losses are in units of `size`."""

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, capacity: float, deadline: Deadline) -> None:
        super().__init__(ambiguity_set, slopes, capacity)
        self.deadline = deadline
        self.n_items = len(self.units)
        self.price_column = self.n_items + 1
        self.excess_columns = self.price_column + 1 + np.arange(len(ambiguity_set.weights))
        self.highs = configured(deadline, has_integers=False)
        # The sample whose loss each row holds, or −1 for the other rows.
        self.row_samples = np.empty(0, np.intp)
        self._add_columns()
        capacity_left = (capacity - self.plain_orders.sum()) / self.units.max()
        self._add_rows(np.arange(self.n_items)[None], -self.units[None] / self.units.max(), np.array([-capacity_left]))

    def saddle_point(self, gap: float) -> tuple[Array, TransportPlan] | None:
        """The orders and the plan, unless the simplex method fails or time is up."""
        ambiguity_set = self.ambiguity_set
        rows = ambiguity_set.rows
        most_rows = int(max(1 - ambiguity_set.budget, 0) * len(rows)) + _ROWS_AN_ITEM * self.n_items
        point = np.zeros(self.n_items)
        levels = np.full(len(ambiguity_set.weights), _BELOW_ALL_LOSSES)
        for _ in range(_MOST_ROUNDS):
            losses, slopes = self.losses(self.orders_at(point))
            violations = (losses / self.size - levels)[rows]
            worst = np.argsort(-violations)[: min(most_rows, np.count_nonzero(violations > gap))]
            if not len(worst):
                return self.orders_at(point), self.plain_under(self._masses())[1]
            samples = rows[worst]
            self._add_losses(samples, point, losses[samples], slopes[samples])
            run_interruptibly(self.highs)
            if self.deadline.passed or self.highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
                break
            x = np.array(self.highs.getSolution().col_value)
            point = x[: self.n_items]
            levels = x[self.n_items] + x[self.excess_columns]
        return None

    def _add_columns(self) -> None:
        """No order need exceed its highest demand."""
        ambiguity_set = self.ambiguity_set
        costs = np.concatenate([np.zeros(self.n_items), [1, ambiguity_set.budget], ambiguity_set.weights])
        lower = np.zeros(len(costs))
        upper = np.full(len(costs), np.inf)
        lower[: self.n_items] = -self.plain_orders / self.units
        lower[self.n_items] = _BELOW_ALL_LOSSES
        upper[: self.n_items] = (ambiguity_set.samples.max(axis=0, initial=0) - self.plain_orders) / self.units
        self.highs.addVars(len(costs), lower, upper)
        self.highs.changeColsCost(len(costs), np.arange(len(costs)), costs)

    def _add_losses(self, samples: Array, point: Array, losses: Array, slopes: Array) -> None:
        """The tangents of these samples' losses at the point. A sample's first one also brings its excess under λ."""
        excesses = self.excess_columns[np.setdiff1d(samples, self.row_samples)]
        columns = np.column_stack([np.full(len(excesses), self.price_column), excesses])
        self._add_rows(columns, np.broadcast_to([1.0, -1.0], columns.shape), np.zeros(len(excesses)))

        falls = slopes * self.units / self.size
        point_and_floor = np.tile(np.arange(self.n_items + 1), (len(samples), 1))
        columns = np.column_stack([point_and_floor, self.excess_columns[samples]])
        coefficients = np.column_stack([falls, np.ones((len(samples), 2))])
        self._add_rows(columns, coefficients, losses / self.size + falls @ point)
        self.row_samples[-len(samples) :] = samples

    def _add_rows(self, columns: Array, coefficients: Array, lower: Array) -> None:
        n_rows, width = columns.shape
        starts = width * np.arange(n_rows)
        upper = np.full(n_rows, np.inf)
        self.highs.addRows(n_rows, lower, upper, columns.size, starts, columns.ravel(), coefficients.ravel())
        self.row_samples = np.append(self.row_samples, np.full(n_rows, -1))

    def _masses(self) -> Array:
        """They are repaired here, since the plan has no atom that could give a dropped sample some mass back."""
        is_loss = self.row_samples >= 0
        multipliers = np.maximum(self.highs.getSolution().row_dual, 0)[is_loss]
        masses = np.bincount(self.row_samples[is_loss], multipliers, len(self.excess_columns))
        return self.ambiguity_set.reweighting_stage.repaired(masses, self.ambiguity_set.budget)
