"""The worst case of two-class logistic loss within any support, between lines and moves.

The search over λ runs below some lines (`losses/logistic_facets.py`), and says how far each atom moves. One small conic
program finds the best moves of those lengths. They make a plan, and their multipliers make further lines. Each move is
measured in its own length, so the solver's tolerances hold however light the atom and however small the loss.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.logistic_facets import BelowLines
from dromodels.losses.piecewise import SampledPieces
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.master import Master, least_bound
from dromodels.solvers.blocks.steps import confined_steps
from dromodels.solvers.conic import clarabel
from dromodels.solvers.structured.multiplier_search import MultiplierSearch

# A move of this many times the samples' extent stands for an endless one.
_ENDLESS = 1e8
# The best distance is expected near the last one, so lines are first found at these multiples of that.
_NEIGHBOURS = np.array([0.97, 0.999, 1.0, 1.001, 1.03])
# A facet this many steps away cannot bind.
_OUT_OF_REACH = 2.0


class FacetBounds(NamedTuple):
    """`plan` lies in the ball and the support, and its expected loss is `lower`. The lines so far give `upper`."""

    plan: TransportPlan
    price: float
    lower: float
    upper: float


class FacetSearch:
    """`prices` holds the multipliers so far, by line, sample and facet."""

    def __init__(self, sampled_loss: SampledPieces) -> None:
        self.sampled_loss = sampled_loss
        self.ambiguity_set = ambiguity_set = sampled_loss.ambiguity_set
        assert ambiguity_set.transport is not None
        self.transport = ambiguity_set.transport
        n_facets = len(ambiguity_set.facets_for(sampled_loss.loss.terms[0].columns)[1])
        self.prices = np.zeros((1, len(ambiguity_set.rows), n_facets))
        extent = self.transport.norm.value(np.ptp(ambiguity_set.samples, axis=0) * (ambiguity_set.units > 0))
        self.longest = _ENDLESS * (float(extent) + ambiguity_set.common_distance)
        self.lines = BelowLines(sampled_loss, self.transport, self.prices, self.longest)

    def bounds(self, near: FacetBounds | None) -> FacetBounds:
        """Add lines around the moves of `near`, which may belong to another decision, and search below all lines."""
        if near is not None and not self.transport.is_hard:
            samples, distances = self._lengths_in(near.plan)
            self._best_moves(np.tile(samples, len(_NEIGHBOURS)), np.outer(_NEIGHBOURS, distances).ravel())
        self.lines = BelowLines(self.sampled_loss, self.transport, self.prices, self.longest)
        search = MultiplierSearch(self.sampled_loss, self.lines, None if near is None else near.price)
        plan = search.plan()
        moves = np.zeros((len(plan.mass), self.ambiguity_set.samples.shape[1]))
        moves[:, self.lines.columns] = self._best_moves(*self._lengths_in(plan))
        plan = self.ambiguity_set.repaired(replace(plan, moves=Moves.dense(moves)))
        lower = float(plan.mass @ self.sampled_loss.losses_at(plan))
        return FacetBounds(plan, search.prices.of_budget, lower, search.found.upper)

    def _lengths_in(self, plan: TransportPlan) -> tuple[Array, Array]:
        """Each atom's number among the samples of positive weight, and how far it moves."""
        ambiguity_set = self.ambiguity_set
        return np.searchsorted(ambiguity_set.rows, plan.origins), ambiguity_set.transport_stage.distances(plan)

    def _best_moves(self, samples: Array, distances: Array) -> Array:
        """The best move of each sample over its distance. Those that a facet stops add their lines."""
        lines = self.lines
        moves = distances[:, None] * self.transport.norm.on(lines.columns).steepest(lines.slopes[samples])
        stopped = np.flatnonzero((moves @ lines.normals.T > lines.slacks[samples]).any(axis=1))
        found = self._solved(samples[stopped], distances[stopped]) if len(stopped) else None
        if found is not None:
            moves[stopped], prices = found
            self._add_lines(samples[stopped], prices)
        return moves

    def _solved(self, samples: Array, distances: Array) -> tuple[Array, Array] | None:
        """The moves and their multipliers γ. None if the solver fails."""
        lines = self.lines
        norm = self.transport.norm.on(lines.columns)
        gain = lines.steepest_gain
        slacks = np.minimum(lines.slacks[samples] / distances[:, None], _OUT_OF_REACH)
        statement, steps, rises = confined_steps(
            lines.slopes[samples] * norm.units / gain, lines.normals * norm.units, slacks
        )
        statement.norms_at_most("norm", steps, Forms.of(np.ones(len(samples))), norm.order)
        statement.at_most("total", -rises.sums(1), Forms.of_columns(np.array([0])))
        outcome = clarabel.solve(Master(least_bound(1), [statement]).program, NEVER)
        if outcome.x is None or outcome.row_duals is None:
            return None
        moves = steps.at(outcome.x).reshape(len(samples), -1) * norm.units
        moves *= (distances / np.maximum(norm.value(moves), 1))[:, None]
        multipliers = -outcome.row_duals[statement.row_families["support"].members].reshape(slacks.shape)
        return moves, np.where(slacks < _OUT_OF_REACH, gain * multipliers, 0.0)

    def _add_lines(self, samples: Array, prices: Array) -> None:
        """Samples with fewer new lines than others get the line of γ = 0 again."""
        order = np.argsort(samples, kind="stable")
        samples = samples[order]
        ranks = np.arange(len(samples)) - np.searchsorted(samples, samples)
        added = np.zeros((ranks.max() + 1, *self.prices.shape[1:]))
        added[ranks, samples] = prices[order]
        self.prices = np.concatenate([self.prices, added])
