"""A block whose pieces are too many to state, as a primal and a dual over those that its solve found.

Every piece lies below the loss, so both programs give lower bounds, which must come out as the certified value. Where
costs are uncertain, a piece holds only at the point where it was found. The programs are then over those points.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.costs import Arcs
from dromodels.certificate.recourse.worst_case import RecourseBounds
from dromodels.deadline import NEVER
from dromodels.inputs import Array, Expr, is_symbolic
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.public import MaxAffine
from dromodels.losses.sampling import by_sample
from dromodels.losses.tail import tail_loss
from dromodels.models.dual import Dual, state_dual
from dromodels.models.recourse_rows import as_expressions, state_mean_recourse
from dromodels.models.risk import RiskData
from dromodels.models.statement import Arc, Statement
from dromodels.problems.fixed_loss import FixedLoss
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.recourse.cut_rows import CutRows
from dromodels.solvers.recourse.cut_store import N_OWN, PRICE
from dromodels.solvers.recourse.loss import History, RecourseLoss
from dromodels.solvers.recourse.program import Vertices
from dromodels.solvers.recourse.searching import Responses
from dromodels.workflow.verifying.membership import move_costs
from dromodels.workflow.verifying.reading import statement_of, term_of

# Without integers, a piece that is this far below a sample's best, beside the size of the loss, plays no part.
_NEARLY_BEST = 0.05
# A solver leaves a move this far outside a hard ball, relatively.
_MOVE_ROUNDING = 1e-12
# A second stage can cost nothing in every outcome. Errors are then measured against this share of what it might cost.
_LEAST_SIZE = 1e-2


def needs_found_pieces(block: RiskData) -> bool:
    return not block.current_numbers().numbered_loss.has_epigraph


def keep_pieces(block: RiskData) -> None:
    """Have the next solve keep what it finds."""
    loss = block.current_numbers().numbered_loss
    assert isinstance(loss, RecourseLoss)
    loss.findings.history = History([], [])


class _Pairs(NamedTuple):
    """Samples, in rising order, each with a response in every term."""

    samples: Array
    responses: list[Responses]


class FoundPieces:
    """The model must hold its solution."""

    def __init__(self, block: RiskData, *, is_discrete: bool) -> None:
        numbers = block.current_numbers()
        assert isinstance(numbers.numbered_loss, RecourseLoss) and numbers.numbered_loss.findings.history is not None
        self.block = block
        self.loss = numbers.numbered_loss
        self.history = numbers.numbered_loss.findings.history
        self.ambiguity_set = numbers.ambiguity_set
        self.variables = numbers.reading.copied.free_variables
        self.term = RiskTerm(
            self.loss, numbers.entries, self.ambiguity_set, bound=len(self.variables), cvar_level=block.level
        )
        self.rows = CutRows(self.term, len(self.variables))
        self.x = np.array([variable.value for variable in self.variables], float)
        bounds = RecourseBounds.at(self.term, np.append(self.x, np.inf), NEVER)
        assert bounds is not None
        self.bounds = bounds
        self.size = float(self.ambiguity_set.weights @ np.abs(bounds.sampled.losses)) + abs(bounds.point.attained)
        self.size += _LEAST_SIZE * sum(stage.typical_cost for stage in bounds.sampled.stages)
        self.pairs = self._pairs(np.inf if is_discrete else _NEARLY_BEST * self.size)
        self.is_over_points = any(term.memory.cost_mover.transport is not None for term in self.loss.terms)

    def _pairs(self, most_slack: float) -> _Pairs:
        layers = [*self.history.layers, *self.bounds.atoms.responses]
        by_term = [Responses.joined(each) for each in zip(*layers, strict=True)]
        n_samples = len(self.ambiguity_set.rows)
        samples = np.tile(np.arange(n_samples), len(layers))
        levels = -self.bounds.price * np.sum([responses.costs for responses in by_term], axis=0)
        for stage, responses in zip(self.bounds.sampled.stages, by_term, strict=True):
            levels = levels + stage.piece_values(responses.vertices, responses.points)
        slacks = levels.reshape(-1, n_samples).max(axis=0)[samples] - levels
        # A far atom stands for a limit, and its level is what two huge numbers leave of each other.
        is_atom = np.arange(len(samples)) >= n_samples * len(self.history.layers)
        kept = np.flatnonzero(np.isfinite(levels) & ((slacks <= most_slack) | is_atom))
        traits = [responses.vertices.fingerprints() for responses in by_term]
        if any(term.cost_slopes is not None for term in self.loss.terms):
            traits += [responses.points for responses in by_term]
        kept = kept[np.unique(np.column_stack([samples, *traits])[kept], axis=0, return_index=True)[1]]
        # A program over points needs at least as many as there are samples, those of weight 0 included.
        kept = np.pad(kept, (0, max(len(self.ambiguity_set.samples) - len(kept), 0)), mode="edge")
        return _Pairs(samples[kept], [responses.take(kept) for responses in by_term])

    # The pieces

    @cached_property
    def _points(self) -> Array:
        points = self.ambiguity_set.samples[self.ambiguity_set.rows[self.pairs.samples]]
        for term, responses in zip(self.loss.terms, self.pairs.responses, strict=True):
            points[:, term.columns] = responses.points
        return points

    def _total_at(self, vertices: list[Vertices], outcomes: Array) -> Array:
        """The sum of the terms' pieces, as rows over the variables and a constant."""
        by_term = zip(self.loss.terms, vertices, strict=True)
        parts = [
            self.rows.pieces(number, each, outcomes[:, [*term.columns, -1]])
            for number, (term, each) in enumerate(by_term)
        ]
        return np.sum(parts, axis=0)

    def _pieces(self, entries_of: Any) -> Pieces:
        """`entries_of` turns rows into numbers or into expressions."""
        vertices = [responses.vertices for responses in self.pairs.responses]
        if self.is_over_points:
            return Pieces.listed(
                entries_of(self._total_at(vertices, np.pad(self._points, ((0, 0), (0, 1)), constant_values=1)))
            )
        traits = np.column_stack([each.fingerprints() for each in vertices])
        _, distinct, numbers = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        vertices = [each.take(distinct) for each in vertices]
        axes = np.eye(self.ambiguity_set.samples.shape[1] + 1)
        table = np.column_stack(
            [entries_of(self._total_at(vertices, np.tile(axis, (len(distinct), 1)))) for axis in axes]
        )
        offered = by_sample(self.ambiguity_set.rows[self.pairs.samples], numbers, len(self.ambiguity_set.samples))
        return replace(Pieces.affine(table[:, :-1], table[:, -1]), offered=offered.astype(np.intp))

    def _as_numbers(self, rows: Array) -> Array:
        return rows[:, :-N_OWN] @ self.x[self.rows.columns] + rows[:, -1]

    def _as_expressions(self, rows: Array) -> Array:
        return as_expressions(rows[:, :-N_OWN], rows[:, -1], [self.variables[column] for column in self.rows.columns])

    def _distinct_limits(self) -> Array:
        parts = [np.zeros((0, len(self.rows.columns) + N_OWN))]
        for number, vertices, outcomes, rate in self.history.limits:
            parts.append(self.rows.pieces(number, vertices, outcomes))
            parts[-1][:, PRICE] = -rate
        return np.unique(np.concatenate(parts), axis=0)

    # The primal

    @cached_property
    def ball_as_given(self) -> Statement:
        """The second reading of the ball, with a loss of 0."""
        inputs = self.block.inputs
        assert inputs.samples is not None
        nothing = MaxAffine(np.zeros((1, inputs.samples.shape[1])), [0.0])
        data = {"ambiguity": inputs.ball.evaluated(), "weights": inputs.weights, "support": inputs.support}
        return statement_of(FixedLoss(nothing, inputs.samples, **data), {})

    def statement(self) -> Statement:
        ball = self.ball_as_given
        pieces = self._pieces(self._as_numbers)
        if not self.is_over_points:
            return replace(ball, terms=[term_of(pieces, len(ball.points))])
        assert ball.movement is not None
        origins = self.ambiguity_set.rows[self.pairs.samples]
        costs = move_costs(ball.points[origins], self._points, ball.movement, slack=_MOVE_ROUNDING)
        arcs = [
            Arc(*arc)
            for arc in zip(origins.tolist(), range(len(costs)), costs.tolist(), strict=True)
            if arc[2] < np.inf
        ]
        return replace(
            ball, terms=[term_of(pieces, len(costs))], points=self._points, movement=None, facets=None, arcs=arcs
        )

    def as_one_maximum(self) -> Statement:
        return self.statement()

    # The dual

    @contextmanager
    def stated_exactly(self) -> Iterator[Dual]:
        """In place of the block's own."""
        self.block.over_pieces = pyo.Block(concrete=True, doc="the dual over the pieces found")
        try:
            yield self.state(self.block.over_pieces, self.block.bound, self.block.threshold)
        finally:
            self.block.del_component("over_pieces")

    def state(self, block: Any, bound: Expr, threshold: Expr) -> Dual:
        ambiguity_set = self.ambiguity_set
        if self.is_over_points:
            costs = np.sum([responses.costs for responses in self.pairs.responses], axis=0)
            arcs = Arcs(ambiguity_set.rows[self.pairs.samples], np.arange(len(costs)), costs)
            ambiguity_set = replace(ambiguity_set, samples=self._points, transport=None, support=None, arcs=arcs)
        pieces = self._pieces(self._as_expressions)
        level = self.block.level
        dual = state_dual(
            block, MaxAffineLoss((pieces,)) if level is None else tail_loss(pieces, threshold, level), ambiguity_set
        )
        block.defines_bound = pyo.Constraint(expr=bound == dual.objective, doc="the dual's objective")
        price = getattr(block, "price", 0.0) / self.term.steepness
        block.in_reach = pyo.ConstraintList(doc="no outcome lacks a recourse, and no endless move pays")
        limits = self._distinct_limits()
        for excess, factor in zip(self._as_expressions(limits), limits[:, PRICE].tolist(), strict=True):
            if is_symbolic(total := excess + factor * price):
                block.in_reach.add(total <= 0)
        if all(term.cost_slopes is None for term in self.loss.terms):
            state_mean_recourse(block, self.term, self.variables, bound)
        return dual
