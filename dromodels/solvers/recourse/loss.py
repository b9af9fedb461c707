"""The loss that a second stage gives, as terms that share no variable and no coordinate that moves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Polyhedron
from dromodels.ambiguity.transport import TINY, Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.pieces import Pieces, is_nonzero
from dromodels.losses.sampling import blocks
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.recourse.affine_rules import FoundRules
from dromodels.solvers.recourse.moves import Mover
from dromodels.solvers.recourse.polyhedra import mover_of
from dromodels.solvers.recourse.program import RecourseProgram, Vertices
from dromodels.solvers.recourse.searching import Responses, rough_values
from dromodels.solvers.recourse.stage import Stage, Values
from dromodels.solvers.recourse.steepest_slope import AtSteepestSlope
from dromodels.solvers.recourse.term import Memory, Recourse

# An endless move must not pay at the lowest price, in spite of the rounding in its slope.
_PRICE_MARGIN = 1e-10
# At a lower share of its typical price, the budget's part in the dual is lost in rounding.
LEAST_PRICE = 1e-10


@dataclass(frozen=True, eq=False)
class Conditions:
    """Rows that hold no recourse variable: each of rhs @ (z, 1) must be at most 0 wherever the ball can reach."""

    mover: Mover
    rhs: Array

    def allowances(self, outcomes: Array) -> Array:
        """How far each row may exceed 0 at its outcome, which ends with a 1. Leading axes are for more outcomes."""
        sizes = np.abs(outcomes) + np.append(self.mover.spreads, 0)
        return TOLERANCE * (sizes * np.abs(self.rhs)).sum(axis=-1)

    def hold_at(self, points: Array) -> Array:
        outcomes = np.column_stack([points, np.ones(len(points))])
        parts = (outcomes[block] for block in blocks(len(points), self.rhs.size))
        return np.concatenate([(part @ self.rhs.T <= self.allowances(part[:, None])).all(axis=1) for part in parts])


class History(NamedTuple):
    """All that gave cuts. A layer has a response of each sample, by term.

    A limit is a term's number, vertices and outcomes as for `CutRows.pieces`, and the multiple of λ that bounds those.
    """

    layers: list[Sequence[Responses]]
    limits: list[tuple[int | None, Vertices, Array, float]]


@dataclass
class Findings:
    """What the last solve leaves for the next, and for whoever explains the result.

    Each row of `unserved` is an outcome that some decision had no recourse for, followed by zeros; or else a sample,
    followed by a direction in which it lost its recourse.
    """

    price: float = 0.0
    unserved: list[Array] = field(default_factory=list)
    # The certificate's last bounds, and the entries of the loss that they belong to.
    bounds: Any = None
    bounded_at: Array | None = None
    # The certificate checks them where nothing else shows that a recourse exists.
    rules: FoundRules | None = None
    # It is kept only for `verify`.
    history: History | None = None


@dataclass(frozen=True, eq=False)
class RecourseLoss(Loss):
    """A sum of terms, infinite where a condition fails. It is tied to the ambiguity set that it was split for."""

    terms: tuple[Recourse, ...]
    conditions: Conditions
    findings: Findings = field(default_factory=Findings)
    has_epigraph: bool = False

    @classmethod
    def split(
        cls,
        program: RecourseProgram,
        rhs: Array,
        conditions: Array,
        cost_slopes: sparse.csr_array,
        ambiguity_set: AmbiguitySet,
    ) -> "RecourseLoss":
        """`rhs` and `cost_slopes` have a column for every coordinate. Terms are kept apart wherever that is exact."""
        terms: list[Recourse] = []
        farthest_move = ambiguity_set.common_distance / ambiguity_set.reweighting_stage.positive_weights.min()
        for number, (rows, variables, columns) in enumerate(_parts(program, rhs, cost_slopes, ambiguity_set)):
            own_rhs = rhs[np.ix_(np.append(rows, -1), np.append(columns, -1))]
            if number:
                own_rhs[-1, -1] = 0.0
            own_rhs[-1, :-1][~_is_first_use(columns, terms)] = 0.0
            own_slopes = cost_slopes[variables][:, columns]
            is_concave = _is_concave(own_rhs, own_slopes, ambiguity_set.units[columns]) if own_slopes.nnz else None
            memory = Memory(program.part(rows, variables), mover_of(ambiguity_set, columns), is_concave, farthest_move)
            terms.append(Recourse(memory, columns, own_rhs, own_slopes if own_slopes.nnz else None))
        every_column = np.arange(ambiguity_set.samples.shape[1])
        return cls(tuple(terms), Conditions(mover_of(ambiguity_set, every_column).anywhere, conditions))

    def on(self, ambiguity_set: AmbiguitySet) -> "SampledRecourse":
        return SampledRecourse(self, ambiguity_set)

    def evaluated(self, values_of: Callable[[Array], Array]) -> "RecourseLoss":
        conditions = replace(self.conditions, rhs=values_of(self.conditions.rhs))
        return replace(self, terms=tuple(term.evaluated(values_of) for term in self.terms), conditions=conditions)

    def rising_parts(self) -> Sequence[Pieces]:
        every_column = np.arange(self.conditions.rhs.shape[1] - 1)
        parts = [(self.conditions.rhs, every_column)]
        for term in self.terms:
            has_lower, has_upper = np.isfinite([term.program.row_lower, term.program.row_upper])
            parts.append(
                (np.concatenate([term.rhs[:-1][has_lower], -term.rhs[:-1][has_upper], term.rhs[-1:]]), term.columns)
            )
        return [Pieces.affine(rows[:, :-1], rows[:, -1], columns) for rows, columns in parts if len(rows)]

    def recession(self) -> "RecourseLoss":
        terms = tuple(replace(term, memory=term.memory.for_program(term.program.recession())) for term in self.terms)
        return RecourseLoss(terms, self.conditions)

    @property
    def n_terms(self) -> int:
        return len(self.terms)


@dataclass(frozen=True, eq=False)
class SampledRecourse(SampledLoss):
    loss: RecourseLoss

    @cached_property
    def stages(self) -> list[Stage]:
        return [Stage(term) for term in self.loss.terms]

    def at_points(self, points: Array) -> Array:
        """The loss at any points. It is infinite where there is no recourse."""
        by_term = [stage.solve(points[:, stage.term.columns], stage.memory.at_samples) for stage in self.stages]
        return self._total(points, by_term)

    def evaluate_samples(self) -> Array:
        samples = self.ambiguity_set.samples
        active = self.ambiguity_set.active
        losses = np.zeros(len(samples))
        losses[active] = self._total(samples[active], [stage.at_samples for stage in self.stages])
        return losses

    def _total(self, points: Array, by_term: list[Values]) -> Array:
        losses = np.where(self.loss.conditions.hold_at(points), 0.0, np.inf)
        for stage, values in zip(self.stages, by_term, strict=True):
            losses += np.where(values.breaches > stage.largest_breach, np.inf, values.costs)
        return losses

    def evaluate_moved(self, plan: TransportPlan) -> Array:
        return self.at_points(plan.points(self.ambiguity_set.samples))

    def c_transform_by_norm(self, transport: Transport) -> AtSteepestSlope:
        """It is exact only under a linear cost. `certificate/recourse/` has better bounds."""
        return AtSteepestSlope(self.ambiguity_set, self.losses, self.stages)

    def why_inexact(self) -> str | None:
        bounds = self.loss.findings.bounds
        return None if bounds is None else bounds.obstacle or None

    def cut_derivatives(self, plan: TransportPlan, score_derivatives: Array) -> Array:
        raise self.loss.no_program()

    @property
    def lowest_price(self) -> float:
        """Below it, the c-transform of some known piece is infinite."""
        transport = self.ambiguity_set.transport
        steepest = max(float(stage.endless_moves[1].gains.max(initial=0.0)) for stage in self.stages)
        return 0.0 if transport is None else transport.lowest_price(steepest) * (1 + _PRICE_MARGIN)

    def usable_price(self, price: float, typical: float) -> float:
        """A price near this one, at which every known piece has a best move."""
        return max(price, self.lowest_price, LEAST_PRICE * typical, TINY) if self.ambiguity_set.is_priced else 0.0

    def rough_losses(self) -> Array:
        """The loss at each sample of positive weight, or a little less if they are many. It is finite everywhere."""
        return np.sum([rough_values(stage) for stage in self.stages], axis=0)

    def typical_price(self, losses: Array) -> float:
        """A price at which the stages would spend about the budget, given the loss at the samples."""
        ambiguity_set = self.ambiguity_set
        if not ambiguity_set.is_priced:
            return 0.0
        price = ambiguity_set.reweighting_stage.typical_price(losses, ambiguity_set.budget)
        transport = ambiguity_set.transport
        if transport is not None and not transport.is_hard:
            gains = [stage.typical_gain for stage in self.stages]
            price = max(price, max(gains) / transport.marginal_cost(ambiguity_set.budget))
        return price or TINY


def _is_concave(rhs: Array, cost_slopes: sparse.csr_array, units: Array) -> Array:
    """The coordinates in the costs; or all, if none that can move stands in a right-hand side."""
    in_sides = is_nonzero(rhs[:-1, :-1]).any(axis=0) & (units > 0)
    return (abs(cost_slopes).sum(axis=0) > 0) | (not in_sides.any())


def _is_first_use(columns: Array, earlier: list[Recourse]) -> Array:
    """A coordinate that cannot move may be read by several terms, and its direct cost goes to the first."""
    return ~np.isin(columns, np.concatenate([columns[:0], *(term.columns for term in earlier)]))


def _parts(
    program: RecourseProgram, rhs: Array, cost_slopes: sparse.csr_array, ambiguity_set: AmbiguitySet
) -> Iterator[tuple[Array, Array, Array]]:
    """The rows, variables and coordinates of each term. The first term also takes whatever is tied to nothing."""
    n_rows, n_variables = program.matrix.shape
    n_columns = rhs.shape[1] - 1
    readers = sparse.vstack([sparse.csr_array(is_nonzero(rhs[:-1, :-1])), cost_slopes != 0], format="csr")
    labels = np.zeros(n_rows + n_variables + n_columns, int)
    transport = ambiguity_set.transport
    is_separable = transport is not None and transport.splits_by_coordinate
    if is_separable and not isinstance(ambiguity_set.support, Polyhedron):
        labels = _labels(program, readers @ sparse.diags_array(1.0 * (ambiguity_set.units > 0)))
    for label in range(labels.max(initial=0) + 1):
        is_member = labels == label
        is_read = readers.T @ is_member[: n_rows + n_variables]
        rows, variables, columns = np.split(is_member, [n_rows, n_rows + n_variables])
        yield np.flatnonzero(rows), np.flatnonzero(variables), np.flatnonzero(columns | is_read)


def _labels(program: RecourseProgram, readers: sparse.csr_array) -> Array:
    """The term of each row, variable and coordinate. `readers` ties the first two kinds to the last."""
    n_rows = program.n_rows
    n_readers, n_columns = readers.shape
    readers.eliminate_zeros()
    rows, variables = program.matrix.nonzero()
    members, columns = readers.nonzero()
    ends = np.append(rows, members), np.append(n_rows + variables, n_readers + columns)
    graph = sparse.coo_array((np.ones(len(ends[0])), ends), (n_readers + n_columns,) * 2)
    _, labels = connected_components(graph, directed=False)
    tied = np.unique(labels[members])
    return np.where(np.isin(labels, tied), np.searchsorted(tied, labels), 0)
