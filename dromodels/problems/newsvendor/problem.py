"""Order quantities for several items under one worst case."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_number, require_dense_fits, require_non_negative, store
from dromodels.interfaces import Decision
from dromodels.labels import by_label, read_table, read_vector
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.max_affine import FEW_PIECES, SampledMaxAffine, arrange
from dromodels.losses.pieces import Pieces
from dromodels.losses.side_products import MultipliedSides
from dromodels.losses.side_transform import has_sides, has_sides_in_box
from dromodels.problems.base import Labels, ReadyProblem
from dromodels.problems.linear import variables
from dromodels.problems.newsvendor.targets import Demands
from dromodels.problems.presolve.loose_limits import LOOSE, some_samples
from dromodels.problems.presolve.offsets import Shift, shifted
from dromodels.problems.presolve.targets import FAR
from dromodels.problems.presolve.variants import with_fields
from dromodels.routes.newsvendor import HasItems

# Each item is a term of its own, so a solve takes more memory for each cell of the demand than other problems do.
_BYTES_A_CELL = 240
_SOLVER_BYTES_AN_ITEM = 110
# An order this small, relative to the offset's distance from the demand, is at the bound that the offset made.
_AT_ZERO = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Newsvendor(ReadyProblem, HasItems):
    """min over quantities ≥ 0 of the worst case of Σⱼ holdingⱼ (qⱼ − demandⱼ)₊ + shortageⱼ (demandⱼ − qⱼ)₊.

    Each cost is one number, or one for each item. `capacity` bounds the total order.
    """

    demand: Any
    _: KW_ONLY
    holding: Any
    shortage: Any
    ambiguity: Ball
    capacity: float | None = None
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)

    _table_field = "demand"

    def __post_init__(self) -> None:
        if hasattr(self.demand, "toarray"):
            require_dense_fits("demand", self.demand.shape, _BYTES_A_CELL)
        costs = {name: read_vector(name, getattr(self, name)) for name in ("holding", "shortage")}
        given = read_table("demand", self.demand, by_row=[self.weights], by_column=list(costs.values()))
        store(self, demand=given.values)
        if not self.demand.shape[1]:
            raise InputError("demand has no columns. Give one for each item.")
        if self.capacity is not None:
            capacity = as_number("capacity", self.capacity, 0, infinite=True)
            store(self, capacity=capacity if capacity < np.inf else None)
        self._finish(self.demand, given)
        self.column_axis.require_one_order({name: cost.rows for name, cost in costs.items()})
        for name, written in costs.items():
            is_for_all = not np.iterable(written.cells)
            cost = by_label(name, [written.cells] * len(self.dims) if is_for_all else written, self.column_axis)
            require_non_negative(name, cost)
            store(self, **{name: cost})
        if self.capacity is None and not self.holding.all():
            raise InputError(
                f"Holding {self.dims[self.holding.argmin()]!r} costs nothing, so no order is too large. "
                "Give it a positive cost, or set a capacity."
            )
        # This refuses a loss that must be multiplied out into too many pieces.
        self.loss_of({"quantities": self.demand[0]})

    def _ambiguity_set(self) -> AmbiguitySet:
        return AmbiguitySet.around(self.demand, self.ambiguity, self.weights, self.support, names=self.dims)

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        return {"quantities": (self.dims,)}

    @property
    def goal(self) -> str:
        return "Find the orders with the least worst-case cost of holding and shortage" + (
            "." if self.capacity is None else f", with at most {self.capacity:g} in all."
        )

    def _item_loss(self, item: int, quantity: Any) -> Pieces:
        slopes = -self.holding[item], self.shortage[item]
        term = Pieces.of_score([1.0], -quantity, slopes, (0.0, 0.0), np.array([item]))
        return term.named("unmet_demand", "holding", "shortage")

    def item_losses(self, quantities: Array) -> list[Pieces]:
        return [self._item_loss(item, quantity) for item, quantity in enumerate(quantities)]

    def loss_of(self, decision: Decision) -> Loss:
        ambiguity_set = self.ambiguity_set
        items = self.item_losses(decision["quantities"])
        loss = arrange(items, ambiguity_set)
        has_large_product = loss.n_terms == 1 and loss.n_pieces > FEW_PIECES
        if has_large_product and has_sides_in_box(ambiguity_set) and has_sides(items, ambiguity_set):
            return MultipliedSides(loss.terms, tuple(items))
        return loss

    def declare(self, model: Any) -> Decision:
        import pyomo.environ as pyo

        quantities = variables(model, "quantities", self.dims, domain=pyo.NonNegativeReals, doc="the orders")
        if self.capacity is not None:
            model.within_capacity = pyo.Constraint(expr=sum(quantities) <= self.capacity, doc="the total order")
        return {"quantities": quantities}

    def feasible(self, decision: Decision) -> Decision:
        quantities = np.maximum(decision["quantities"], 0)
        if self.capacity is not None and quantities.sum() > self.capacity:
            quantities *= self.capacity / quantities.sum()
        return {"quantities": quantities}

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        assert isinstance(sampled_loss, SampledMaxAffine)
        # Ordering a unit more changes each piece as a unit less of demand does.
        slopes = np.zeros(len(self.dims))
        for term, slots in zip(sampled_loss.loss.terms, plan.slots, strict=True):
            slopes[term.columns] -= np.bincount(slots, plan.mass, len(term.factors)) @ term.slopes_on(term.columns)
        # No optimal order is so large that holding it costs more than the whole objective.
        mean_demand = self.ambiguity_set.point_weights @ self.demand
        with np.errstate(divide="ignore", invalid="ignore"):
            most = np.where(self.holding > 0, mean_demand + upper / self.holding, np.inf)
        # The minorant is least if the capacity goes to the items in the order in which they lower it fastest.
        order = np.argsort(slopes)[: np.count_nonzero(slopes < 0)]
        filled = np.minimum(np.maximum(most, 0)[order].cumsum(), np.inf if self.capacity is None else self.capacity)
        least = slopes[order] @ np.diff(filled, prepend=0)
        yield max(plan.mass @ sampled_loss.cut_values(plan) + least - slopes @ decision["quantities"], 0.0)

    def targets(self) -> Demands:
        return Demands(self)

    def rows_with_wild_features(self) -> Array:
        """None, since every demand is a target."""
        return np.zeros(len(self.demand), bool)

    def solver_bytes(self) -> int:
        return _SOLVER_BYTES_AN_ITEM * len(self.dims)

    def without_loose_constraints(self) -> Self:
        # Only the capacity limits the order of an item that costs nothing to hold.
        if self.capacity is None or not self.holding.all():
            return self
        largest = np.abs(some_samples(self.ambiguity_set)).max(axis=0)
        return with_fields(self, capacity=None) if self.capacity > LOOSE * largest.sum() else self

    def _absorbing(self, offsets: Array) -> Shift | None:
        """Orders cannot be negative, so only the part that lies well below a good order is subtracted."""
        targets = self.targets()
        margins = FAR * targets.spreads
        offsets = np.where(offsets > 0, np.maximum(targets.centres - margins, 0), 0.0)
        if not offsets.any():
            return None
        capacity = None if self.capacity is None else self.capacity - offsets.sum()

        def holds(decision: Decision) -> bool:
            return bool((decision["quantities"] > _AT_ZERO * margins)[offsets > 0].all())

        centred = with_fields(shifted(self, offsets), capacity=capacity)
        return Shift(self, centred, lambda _: {"quantities": offsets}, holds=holds)
