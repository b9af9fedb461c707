"""One index of a block: the dual of a worst case, kept in step with the loss and the data that the user gave.

The dual is ordinary constraints, with no objective. The variable `bound` is at least the worst case, and equals it
wherever the model pushes it down.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.inputs import Array, Expr, InputError, as_number, is_symbolic
from dromodels.losses.loss import Loss
from dromodels.losses.public import ScenarioLoss, Summand, bind
from dromodels.models.block_inputs import BlockInputs, aligned_inputs
from dromodels.models.block_primal import block_primal
from dromodels.models.dual import Dual, state_dual
from dromodels.models.expressions import nodes_of, value_or_nan
from dromodels.models.naming import Naming
from dromodels.models.tail import as_one_term, as_one_term_in, joined, tail_loss
from dromodels.models.uncertain import entries_of, in_slopes, listed_params, require_convex_multiples
from dromodels.results.distribution import Distribution
from dromodels.results.solution import Solution

# What `update` takes, and the other arguments of the blocks.
_UPDATABLE = ("samples", "weights", "ambiguity", "support")
_FIXED = ("loss", "uncertain_params", "cvar_level", "probability")
_UNCHANGED: Any = object()


def refuse_assignment(block: Any, name: str) -> None:
    """Pyomo would store such a value on the block, where nothing reads it."""
    if name in (*_UPDATABLE, "ball", "radius"):
        argument = name if name in _UPDATABLE else "ambiguity"
        member = f"{block.name}[index]" if block.is_indexed() else block.name
        raise InputError(f"Assigning {block.name}.{name} would have no effect. Call {member}.update({argument}=...).")
    if name in _FIXED:
        raise InputError(f"Assigning {block.name}.{name} would have no effect. Delete the block and add a new one.")


@dataclass(frozen=True, eq=False)
class Statement:
    """A dual as it stands in a block. `loss` is the user's, in standard form; the dual's may be its tail."""

    loss: Loss
    dual: Dual


@dataclass(frozen=True, eq=False)
class _Snapshot:
    """What the statement copied from the model: the bodies of named Expressions, and the values of Params."""

    bodies: Sequence[tuple[Any, Expr]] = ()
    values: Sequence[tuple[Any, float]] = ()

    @property
    def loss_is_edited(self) -> bool:
        return any(named.expr is not body for named, body in self.bodies)

    @property
    def data_is_edited(self) -> bool:
        return any(param() != value for param, value in self.values)


class RiskData(BlockData):
    """bound ≥ sup of E_Q[loss] over the ball. After `dm.solve`, `solution` holds this block's certified worst case."""

    solution: Solution | None = None
    bound: Any
    inputs: BlockInputs
    _snapshot = _Snapshot()

    @property
    def distribution(self) -> Distribution | None:
        return None if self.solution is None else self.solution.distribution

    def update(
        self,
        *,
        samples: Any = _UNCHANGED,
        weights: Any = _UNCHANGED,
        ambiguity: Ball = _UNCHANGED,
        support: Any = _UNCHANGED,
    ) -> None:
        """Replace some of the block's data. If the new data is refused, the block stays as it was."""
        given = {"samples": samples, "weights": weights, "ambiguity": ambiguity, "support": support}
        self._restate(self._given | {name: value for name, value in given.items() if value is not _UNCHANGED})

    def primal_model(self) -> Any:
        """The block's worst case at the variables' current values, as a plain ConcreteModel."""
        self._catch_up()
        return block_primal(self.name, self.inputs, self.level if isinstance(self, CVaRData) else None)

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_assignment(self, name)
        super().__setattr__(name, value)

    def build(self, given: dict[str, Any]) -> None:
        self.bound = pyo.Var(initialize=0, doc="at least the worst case")
        self._restate(given)

    @property
    def own_variables(self) -> list[Any]:
        """The block's variables outside its dual."""
        return [self.bound]

    @property
    def loss_entries(self) -> list[Expr]:
        """The slopes and intercepts that hold variables or Params."""
        return entries_of(self._loss)

    @property
    def scenario_losses(self) -> list[Expr]:
        """The costs of recourse, if the loss is given scenario by scenario."""
        return self.loss_entries if isinstance(self._loss, ScenarioLoss) else []

    @contextmanager
    def stated_exactly(self) -> Iterator[Statement]:
        """The dual for the radius's current value. At 0 that is a smaller program, not a limit."""
        self._catch_up()
        ball = self.inputs.ball
        if not is_symbolic(ball.radius) or as_number("radius", value_or_nan(ball.radius), 0) > 0:
            yield self._statement
            return
        statement = self._state(self._loss, self.inputs, ball.with_radius(0.0), 0.0)
        self.dual.deactivate()
        self.at_radius_zero = statement.dual.block
        try:
            yield statement
        finally:
            self.del_component("at_radius_zero")
            self.dual.activate()

    def current_ambiguity_set(self) -> AmbiguitySet:
        """The samples and the ball, at the radius's current value."""
        return _bound(self._loss, self.inputs, self.inputs.ball)[1]

    def averaged(self, loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
        """The loss whose worst-case expectation the block bounds, given the user's as numbers."""
        return loss

    def _averaged_in(self, block: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming) -> Loss:
        """The same in the model's variables. It may add components to `block`."""
        return loss

    def _arranged(self, loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
        return loss

    def _restate(self, given: dict[str, Any], inputs: BlockInputs | None = None) -> None:
        """Nothing changes until the new dual is whole."""
        inputs = inputs or _aligned(given)
        require_convex_multiples(given["loss"], inputs.params)
        if any(node is self.bound for node in nodes_of(entries_of(inputs.loss))):
            raise InputError(f"The loss of {self.name} holds its own bound. Give it the plain cost, as an Expression.")
        loss = in_slopes(inputs.loss, inputs.params)
        radius = inputs.ball.radius
        # A radius that can change must be stated for all its values, whatever it is now.
        ball = inputs.ball.with_radius(1.0) if is_symbolic(radius) else inputs.ball
        statement = self._state(loss, inputs, ball, radius)
        self._snapshot = _Snapshot()
        self.del_component("dual")
        self.dual = statement.dual.block
        self._given = given
        self.inputs = inputs
        self._loss = loss
        self._statement = statement
        self.solution = None
        self._snapshot = _snapshot_of(given["loss"], inputs)

    def _state(self, loss: Any, inputs: BlockInputs, ball: Ball, radius: Expr) -> Statement:
        loss, ambiguity_set = _bound(loss, inputs, ball)
        loss = self._arranged(loss, ambiguity_set)
        block = pyo.Block(concrete=True, doc="the dual of the worst case")
        naming = Naming.of(inputs.rows, inputs.columns)
        dual = state_dual(block, self._averaged_in(block, loss, ambiguity_set, naming), ambiguity_set, naming, radius)
        block.defines_bound = pyo.Constraint(expr=self.bound == dual.objective, doc="the dual's objective")
        return Statement(loss, dual)

    def _catch_up(self) -> None:
        """State the dual again if something that it copied has been edited."""
        if self._snapshot.data_is_edited:
            self._restate(self._given)
        elif self._snapshot.loss_is_edited:
            self._restate(self._given, self.inputs)

    # Every solver, writer and printer of Pyomo's reaches a block's components through one of these three.

    def component_map(self, *args: Any, **kwargs: Any) -> Any:
        self._catch_up()
        return super().component_map(*args, **kwargs)

    def _component_data_iteritems(self, *args: Any, **kwargs: Any) -> Any:
        self._catch_up()
        return super()._component_data_iteritems(*args, **kwargs)

    def _component_data_itervalues(self, *args: Any, **kwargs: Any) -> Any:
        self._catch_up()
        return super()._component_data_itervalues(*args, **kwargs)


class CVaRData(RiskData):
    """bound ≥ sup of CVaR_Q[loss] = min over τ of sup E_Q[τ + (loss − τ)₊ / (1 − level)]."""

    _level_name = "cvar_level"

    def build(self, given: dict[str, Any]) -> None:
        self.level = as_number(self._level_name, given[self._level_name], 0, 1, strict=True)
        self.threshold = pyo.Var(initialize=0, doc="τ, the value at risk")
        super().build(given)

    @property
    def own_variables(self) -> list[Any]:
        return [self.bound, self.threshold]

    def averaged(self, loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
        return tail_loss(as_one_term(loss, ambiguity_set), self.threshold.value, self.level)

    def _averaged_in(self, block: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming) -> Loss:
        return tail_loss(as_one_term_in(block, loss, ambiguity_set, naming), self.threshold, self.level)

    def _arranged(self, loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
        return joined(loss, ambiguity_set)


class ChanceData(CVaRData):
    """Q(loss ≤ 0) ≥ probability for every Q in the ball, through the sufficient condition CVaR ≤ 0."""

    _level_name = "probability"

    def build(self, given: dict[str, Any]) -> None:
        super().build(given)
        self.holds = pyo.Constraint(expr=self.bound <= 0, doc="the worst-case CVaR is at most 0")


def evaluated(loss: Loss) -> Loss:
    """A loss in the model's variables, at their current values."""
    return loss.evaluated(_values)


def _values(array: Array) -> Array:
    if array.dtype != object:
        return array
    return np.array([value_or_nan(entry) for entry in array.flat], float).reshape(array.shape)


def _aligned(given: dict[str, Any]) -> BlockInputs:
    params = None if given["uncertain_params"] is None else listed_params(given["uncertain_params"])
    data = (given[name] for name in ("samples", "ambiguity", "weights", "support"))
    return aligned_inputs(given["loss"], params, *data)


def _bound(loss: Any, inputs: BlockInputs, ball: Ball) -> tuple[Loss, AmbiguitySet]:
    return bind(loss, inputs.samples, ball, inputs.weights, inputs.support, inputs.columns)


def _snapshot_of(loss: Any, inputs: BlockInputs) -> _Snapshot:
    copied = entries_of(inputs.loss) if inputs.params else []
    bodies = [(node, node.expr) for node in nodes_of(copied) if node.is_named_expression_type()]
    factors = [(factor, factor()) for factor in loss.factors] if isinstance(loss, Summand) else []
    return _Snapshot(bodies, [*inputs.copied, *factors])
