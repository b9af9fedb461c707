"""The dual where each point needs a level of its own: a loss given by scenario, or moves along arcs between points.

The arcs, whose number can be the square of the points', are stated only once the master's solution violates them.
"""

import numpy as np

from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.inputs import Array
from dromodels.losses.c_transform import AlongArcs
from dromodels.losses.scenario import ListedLoss
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.merged_sum import MergedSum, state_tail
from dromodels.solvers.blocks.partition import Partition
from dromodels.solvers.blocks.relaxation import DualRelaxation, Relaxation
from dromodels.solvers.blocks.reweighting_cuts import ReweightingCuts
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement

# Each round also adds the best arcs at these multiples of the master's price, which is far off in early rounds.
_PRICE_FACTORS = (1.0, 0.5, 2.0)


class PointDual(DualRelaxation):
    def __init__(self, term: RiskTerm, n_user_columns: int, *, has_all_arcs: bool) -> None:
        super().__init__(term, n_user_columns)
        stage = term.ambiguity_set.transport_stage
        self.arcs = stage.arcs if isinstance(stage, FiniteTransport) else None
        self.stated_arcs = np.zeros(0, np.intp)
        if self.arcs is not None:
            self.stated_arcs = np.flatnonzero(has_all_arcs | (self.arcs.costs == 0))

    @property
    def is_exact(self) -> bool:
        return self.arcs is None or len(self.stated_arcs) == len(self.arcs.costs)

    def state(self, statement: Statement) -> None:
        ambiguity_set = self.term.ambiguity_set
        price = self.state_price(statement)
        levels = self._state_point_levels(statement, price)
        if self.arcs is not None:
            arcs = self.arcs.where(self.stated_arcs)
            reached = levels.take(np.searchsorted(ambiguity_set.destinations, arcs.destinations))
            levels = statement.variables("level", len(ambiguity_set.rows), signed=True)
            at_origins = levels.take(np.searchsorted(ambiguity_set.rows, arcs.origins))
            statement.at_most("arc", reached - price * arcs.costs, at_origins)
        weights = ambiguity_set.reweighting_stage.positive_weights
        statement.at_most("bound", self.dual_objective(self.state_mean(statement, levels, weights, None)), self.bound)

    def _state_point_levels(self, statement: Statement, price: Forms) -> Forms:
        term = self.term
        points = term.ambiguity_set.destinations
        entries = term.stated_entries(statement)
        if isinstance(term.numbered_loss, ListedLoss):
            levels = entries.take(term.numbered_loss.values[points])
            if term.threshold is None:
                return levels
            return state_tail(statement, levels, self.threshold)
        partition = Partition.of_singletons(term.ambiguity_set.samples[points], np.ones(len(points)))
        levels = MergedSum.of(term, partition).state(statement, entries, price)
        # Many arcs reach each point, and a column keeps their rows short.
        at_points = statement.variables("at point", len(points), signed=True)
        statement.at_most("at point", levels, at_points)
        return at_points

    def sturdier(self, x: Array) -> Relaxation | None:
        return ReweightingCuts.in_place_of(self, x)

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        if self.arcs is None or self.is_exact:
            return None
        term = self.term
        losses = term.loss_at(x).on(term.ambiguity_set).losses
        if term.threshold is not None:
            losses = np.maximum(losses, x[term.threshold])
        transform = AlongArcs(term.ambiguity_set, losses, self.arcs)
        price = float(self.price.at(x)[0])
        shortfall, size, _ = self.shortfall(x, transform.at(price).values)
        if shortfall <= tolerance * size:
            return None
        prices = [factor * (price or transform.typical_price()) for factor in _PRICE_FACTORS]
        best_arcs = np.concatenate([transform.at(each).choices[0] for each in {price, *prices}])
        missing = np.setdiff1d(best_arcs, self.stated_arcs)
        self.stated_arcs = np.concatenate([self.stated_arcs, missing])
        return self.changed() if len(missing) else None
