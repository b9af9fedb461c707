"""One index of a block: a worst case, kept in step with the loss and the data that the user gave.

`dm.solve` reads the block as numbers. Every other solver sees its dual, as ordinary constraints with no objective.
The variable `bound` is at least the worst case, and equals it wherever the model pushes it down.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.inputs import Expr, InputError, as_number, is_symbolic
from dromodels.losses.binding import standard_form
from dromodels.losses.loss import Loss
from dromodels.losses.public import Summand
from dromodels.losses.tail import NO_TAIL_OF_A_SQUARE, joined
from dromodels.models.block_inputs import BlockInputs, data_key, has_no_labels, inputs_of
from dromodels.models.block_primal import block_primal
from dromodels.models.dual import Dual, state_dual
from dromodels.models.dual_values import fill_dual
from dromodels.models.expressions import named_bodies, nodes_of, value_or_nan
from dromodels.models.lazy_dual import LazyDualData, duals_unseen
from dromodels.models.loss_reading import LossReading, numbered
from dromodels.models.naming import Naming
from dromodels.models.slips import NotANumber, refuse_assignment, with_checked_keywords
from dromodels.models.tail import tail_loss_in
from dromodels.models.uncertain import entries_of, in_slopes, require_convex_multiples
from dromodels.models.updating import updated_arguments
from dromodels.results.distribution import Distribution
from dromodels.results.solution import Solution
from dromodels.solvers.blocks.risk_term import Entries

UNCHANGED: Any = object()


@dataclass(frozen=True, eq=False)
class Numbers:
    """A block as numbers. The columns of `entries` are positions among the arguments of the `reading`."""

    reading: LossReading
    ambiguity_set: AmbiguitySet
    numbered_loss: Loss
    entries: Entries


@dataclass(eq=False)
class _State:
    """All that follows from one set of arguments. `copied` are the Params behind numbers of the data."""

    given: dict[str, Any]
    inputs: BlockInputs
    numbers: Numbers
    copied: Sequence[tuple[Any, float]]
    dual: Dual | None = None
    # The bodies of the named Expressions that the dual's slopes were copied from.
    bodies: Sequence[tuple[Any, Expr]] = field(default_factory=list)
    # After `dm.solve`: the worst case, or what will find it; and whether the dual's variables are yet to follow.
    solution: Solution | Callable[[], Solution] | None = None
    dual_needs_values: bool = False


class RiskData(NotANumber, LazyDualData):
    """bound ≥ sup of E_Q[loss] over the ball. After `dm.solve`, `solution` holds this block's certified worst case."""

    bound: Any
    threshold: Any = None
    level: float | None = None
    _state: _State | None = None
    # Whether the pieces of a large sum of maxima may be found on demand.
    _finds_pieces = True

    @property
    def inputs(self) -> BlockInputs:
        return self._built.inputs

    @property
    def samples(self) -> Any:
        """As it was given, like `weights`, `ambiguity` and `support`. Only `update` changes them."""
        return self._built.given["samples"]

    @property
    def weights(self) -> Any:
        return self._built.given["weights"]

    @property
    def ambiguity(self) -> Any:
        return self._built.given["ambiguity"]

    @property
    def support(self) -> Any:
        return self._built.given["support"]

    @property
    def solution(self) -> Solution | None:
        state = self._built
        if callable(state.solution):
            state.solution = state.solution()
        return state.solution

    @property
    def distribution(self) -> Distribution | None:
        return None if self.solution is None else self.solution.distribution

    @with_checked_keywords
    def update(
        self,
        *,
        samples: Any = UNCHANGED,
        weights: Any = UNCHANGED,
        ambiguity: Any = UNCHANGED,
        support: Any = UNCHANGED,
    ) -> None:
        """Replace some of the block's data. If the new data is refused, the block stays as it was.

        The block keeps the order of its columns: those of new samples are matched to it by their labels.
        """
        update_all({self: changes(samples=samples, weights=weights, ambiguity=ambiguity, support=support)})

    def primal_model(self) -> Any:
        """The block's worst case at the variables' current values, as a plain ConcreteModel."""
        return block_primal(self.name, self._follow_data().inputs, self.level)

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_assignment(self, name)
        super().__setattr__(name, value)

    def build(self, given: dict[str, Any], sibling: BlockInputs | None) -> None:
        """`sibling` has the same data as this block, if it is given."""
        self.bound = pyo.Var(initialize=0, doc="at least the worst case")
        self._take(given, sibling)

    @property
    def own_variables(self) -> list[Any]:
        """The block's variables outside its dual."""
        return [self.bound]

    @property
    def _built(self) -> _State:
        assert self._state is not None
        return self._state

    def _take(self, given: dict[str, Any], sibling: BlockInputs | None = None) -> None:
        self._adopt(self._state_for(given, sibling))

    def _state_for(self, given: dict[str, Any], sibling: BlockInputs | None) -> _State:
        """Runs every check on the arguments, and changes nothing."""
        inputs = inputs_of(given, sibling)
        require_convex_multiples(given["loss"], inputs.params)
        numbers = self._numbers(self._reading(inputs), inputs.ambiguity_set(_for_all_radii(inputs.ball)))
        factors = given["loss"].factors if isinstance(given["loss"], Summand) else ()
        return _State(given, inputs, numbers, [*inputs.copied, *((factor, factor()) for factor in factors)])

    def _adopt(self, state: _State) -> None:
        self._drop_dual()
        self._state = state

    def _follow_data(self) -> _State:
        if any(param() != value for param, value in self._built.copied):
            self._take(self._built.given)
        return self._built

    def _arranged(self, loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
        return loss

    # As numbers

    def current_numbers(self) -> Numbers:
        """The block at the present values of all Params, the radius included."""
        reading = self.current_reading()
        state = self._built
        ambiguity_set = self.current_ambiguity_set()
        if reading is not state.numbers.reading or ambiguity_set is not state.numbers.ambiguity_set:
            state.numbers = self._numbers(reading, ambiguity_set)
        return state.numbers

    def current_reading(self) -> LossReading:
        state = self._follow_data()
        reading = state.numbers.reading
        return self._reading(state.inputs) if reading.copied.is_edited else reading

    def current_ambiguity_set(self) -> AmbiguitySet:
        """The samples and the ball, at the radius's current value."""
        inputs = self._follow_data().inputs
        return inputs.ambiguity_set(_at_current_radius(inputs.ball))

    def keep_solution(self, solution: Callable[[], Solution] | None) -> None:
        """A model may have hundreds of blocks, so each worst case is found only if somebody asks for it."""
        self._built.solution = solution
        self._built.dual_needs_values = solution is not None

    def _reading(self, inputs: BlockInputs) -> LossReading:
        reading = LossReading.of(inputs.loss, inputs.params)
        variables = (*reading.copied.free_variables, *nodes_of(reading.nonlinear_losses))
        if id(self.bound) in map(id, variables):
            raise InputError(f"The loss of {self.name} holds its own bound. Give it the plain cost, as an Expression.")
        return reading

    def _numbers(self, reading: LossReading, ambiguity_set: AmbiguitySet) -> Numbers:
        loss = reading.as_recourse(ambiguity_set, is_tail=self.level is not None) if self._finds_pieces else None
        loss = loss or self._arranged(reading.standard_form(ambiguity_set), ambiguity_set)
        return Numbers(reading, ambiguity_set, *numbered(loss))

    # As a Pyomo dual

    def bring_dual_up_to_date(self) -> None:
        if self._state is None:
            return
        dual = self._current_dual()
        if self._built.dual_needs_values:
            self._built.dual_needs_values = False
            fill_dual(dual.block, self.bound)

    @contextmanager
    def stated_exactly(self) -> Iterator[Dual]:
        """The dual for the radius's current value. At 0 that is a smaller program, not a limit."""
        with duals_unseen():
            dual = self._current_dual()
        state = self._built
        needs_values = state.dual_needs_values
        state.dual_needs_values = False
        ball = state.inputs.ball
        is_limit = is_symbolic(ball.radius) and _at_current_radius(ball).radius == 0
        if is_limit:
            dual = self._stated(ball.with_radius(0.0), 0.0)
            self.stated_dual.deactivate()
            self.at_radius_zero = dual.block
        try:
            yield dual
        finally:
            state.dual_needs_values |= needs_values
            if is_limit:
                self.del_component("at_radius_zero")
                self.stated_dual.activate()

    def _current_dual(self) -> Dual:
        """State the dual if it is absent, or if something that it copied has been edited."""
        state = self._follow_data()
        if state.dual is None or any(named.expr is not body for named, body in state.bodies):
            inputs = state.inputs
            # An edit may have brought the bound into its own loss, which reading it finds.
            self.current_reading()
            dual = self._stated(_for_all_radii(inputs.ball), inputs.ball.radius)
            self._drop_dual()
            self.add_component("dual", dual.block)
            state.bodies = named_bodies(entries_of(inputs.loss) if inputs.params else [])
            state.dual = dual
        return state.dual

    def _drop_dual(self) -> None:
        if self.stated_dual is not None:
            with duals_unseen():
                self.del_component(self.stated_dual)

    def _stated(self, ball: Ball, radius: Expr) -> Dual:
        inputs = self.inputs
        ambiguity_set = inputs.ambiguity_set(ball)
        loss = self._arranged(standard_form(in_slopes(inputs.loss, inputs.params), ambiguity_set), ambiguity_set)
        block = pyo.Block(concrete=True, doc="the dual of the worst case")
        naming = Naming.of(inputs.rows, inputs.columns)
        if self.level is not None:
            loss = tail_loss_in(block, loss, ambiguity_set, naming, self.threshold, self.level)
        dual = state_dual(block, loss, ambiguity_set, naming, radius)
        block.defines_bound = pyo.Constraint(expr=self.bound == dual.objective, doc="the dual's objective")
        return dual


class CVaRData(RiskData):
    """bound ≥ sup of CVaR_Q[loss] = min over τ of sup E_Q[τ + (loss − τ)₊ / (1 − level)]."""

    level: float
    _level_name = "cvar_level"

    def build(self, given: dict[str, Any], sibling: BlockInputs | None) -> None:
        self.level = as_number(self._level_name, given[self._level_name], 0, 1, strict=True)
        if isinstance(given["loss"], Summand) and any(given["loss"].are_squared):
            # Before any complaint that the square does not suit the ball, since no ball would help.
            raise InputError(NO_TAIL_OF_A_SQUARE)
        self.threshold = pyo.Var(initialize=0, doc="τ, the value at risk")
        super().build(given, sibling)

    @property
    def own_variables(self) -> list[Any]:
        return [self.bound, self.threshold]

    def _arranged(self, loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
        return joined(loss, ambiguity_set)


def changes(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not UNCHANGED}


def update_all(changed: Mapping[RiskData, Mapping[str, Any]]) -> None:
    """Change each block's arguments, or none if any is refused. Blocks with the same data read and keep it once."""
    states = {}
    shared: dict[tuple[int, ...], BlockInputs] = {}
    for block, arguments in changed.items():
        try:
            given = updated_arguments(block._built.given, arguments, block.inputs)
            key = data_key(given, block.inputs)
            states[block] = block._state_for(given, shared.get(key))
        except InputError as error:
            if len(changed) == 1:
                raise
            raise InputError(f"For {block.name}: {error}") from None
        if has_no_labels(given["loss"]):
            shared[key] = states[block].inputs
    for block, state in states.items():
        block._adopt(state)


def risk_blocks(model: Any) -> list[RiskData]:
    """A model's active blocks of ours, in the order of their declaration."""
    with duals_unseen():
        return [block for block in model.block_data_objects(active=True) if isinstance(block, RiskData)]


def _for_all_radii(ball: Ball) -> Ball:
    """A radius that can change must be stated for all its values, whatever it is now."""
    return ball.with_radius(1.0) if is_symbolic(ball.radius) else ball


def _at_current_radius(ball: Ball) -> Ball:
    return ball.with_radius(value_or_nan(ball.radius)) if is_symbolic(ball.radius) else ball
