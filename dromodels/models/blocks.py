"""The blocks that make a Pyomo model distributionally robust.

Each holds the dual of a worst case as ordinary constraints, and no objective. Its variable `bound`
is at least the worst case, and equals it wherever the model pushes it down.
"""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData, CustomBlock, declare_custom_block

from dromodels.ambiguity.adversary import Adversary
from dromodels.ambiguity.balls import Ball
from dromodels.certify.distribution import Distribution
from dromodels.certify.solution import Solution
from dromodels.inputs import Array, Expr, InputError, as_number, is_symbolic, nearest
from dromodels.losses.pieces import Loss, Pieces, entries, multiplied_out
from dromodels.losses.public import ScenarioLoss, bind
from dromodels.models.block_inputs import aligned_inputs
from dromodels.models.dual import Dual, state_dual, transport_stage
from dromodels.models.layout import Layout
from dromodels.models.uncertain import in_slopes, listed_params


class RiskData(BlockData):
    """What the blocks share. After `dm.solve`, `solution` holds this block's certified worst case."""

    solution: Solution | None = None
    bound: Any
    columns: Sequence[str] | None
    _inputs: tuple[Any, Array | None, Any, Any]

    @property
    def distribution(self) -> Distribution | None:
        return None if self.solution is None else self.solution.distribution

    def _argument(self, name: str) -> Any:
        """A constructor's argument. A rule is called as Pyomo calls rules, and a dict is looked up."""
        value, index = self.parent_component()._arguments[name], self.index()
        if inspect.isroutine(value) or isinstance(value, functools.partial):
            return value(
                self.parent_block(),
                *(() if index is None else index if isinstance(index, tuple) else (index,)),
            )
        if isinstance(value, Mapping) and index is not None:
            if index not in value:
                raise InputError(f"{name} has no entry for {self.name}. Give one for each index.")
            return value[index]
        return value

    def build(self, *index: Any) -> None:
        loss, samples, params = map(self._argument, ["loss", "samples", "uncertain_params"])
        params = None if params is None else listed_params(params)
        ball, weights, support = map(self._argument, ["ambiguity", "weights", "support"])
        inputs = aligned_inputs(loss, params, samples, ball, weights, support)
        self._inputs = in_slopes(inputs.loss, params), inputs.samples, inputs.weights, inputs.support
        self.ball, self.columns = inputs.ball, inputs.columns
        self.bound = pyo.Var(initialize=0, doc="at least the worst case")
        self._prepare()
        radius = self.ball.radius
        # A radius that can change must be stated for all its values, whatever it is now.
        self._dual = self._state("dual", self.ball.with_radius(1.0) if is_symbolic(radius) else self.ball, radius)

    def _prepare(self) -> None:
        """Add the components that do not depend on the radius."""

    def _transformed(self, block: Any, loss: Loss, adversary: Adversary) -> Loss:
        """The loss whose worst-case expectation this block bounds."""
        return loss

    def _state(self, name: str, ball: Ball, radius: Expr) -> Dual:
        loss, table, weights, support = self._inputs
        terms, adversary = bind(loss, table, ball, weights, support, self.columns)
        self.add_component(name, block := pyo.Block())
        dual = state_dual(block, self._transformed(block, terms, adversary), adversary, radius)
        block.defines_bound = pyo.Constraint(expr=self.bound == dual.objective)
        return dual

    @property
    def has_recourse(self) -> bool:
        return isinstance(self._inputs[0], ScenarioLoss) and self._inputs[0].losses.dtype == object

    @property
    def scenario_losses(self) -> Array:
        return self._inputs[0].losses

    @contextmanager
    def stated_exactly(self) -> Iterator[Dual]:
        """The dual for the radius's current value. At 0 that is a smaller program, not a limit."""
        radius = self.ball.radius
        if not is_symbolic(radius) or as_number("radius", pyo.value(radius), 0) > 0:
            yield self._dual
            return
        self.dual.deactivate()
        try:
            yield self._state("at_radius_zero", self.ball.with_radius(0.0), 0.0)
        finally:
            self.del_component("at_radius_zero")
            self.dual.activate()

    def numeric(self, dual: Dual) -> tuple[Loss, Adversary]:
        """The loss at the variables' current values, and the adversary at the current radius."""
        loss, table, weights, support = self._inputs
        adversary = bind(loss, table, self.ball, weights, support, self.columns)[1]
        return tuple(_evaluated(layout.term) for layout in dual.layouts), adversary


def _evaluated(term: Pieces) -> Pieces:
    directions, offsets, constants = map(_values, (term.directions, term.offsets, term.constants))
    return replace(term, directions=directions, offsets=offsets, constants=constants)


def _values(array: Array) -> Array:
    if array.dtype != object:
        return array
    # A variable that cancels out of every constraint has no value, and needs none.
    return np.array([pyo.value(entry, exception=False) or 0.0 for entry in array.flat], float).reshape(array.shape)


@declare_custom_block(name="WorstCaseExpectation", rule="build")
class WorstCaseExpectationData(RiskData):
    """bound ≥ sup of E_Q[loss] over the ball."""


@declare_custom_block(name="WorstCaseCVaR", rule="build")
class WorstCaseCVaRData(RiskData):
    """bound ≥ sup of CVaR_Q[loss] = min over τ of sup E_Q[τ + (loss − τ)₊ / (1 − cvar_level)]."""

    _level_name = "cvar_level"

    def _prepare(self) -> None:
        self._level = as_number(self._level_name, self._argument(self._level_name), 0, 1, strict=True)
        self.threshold = pyo.Var(initialize=0, doc="τ, the value at risk")

    def _transformed(self, block: Any, loss: Loss, adversary: Adversary) -> Loss:
        term = loss[0]
        if len(loss) > 1:
            # The positive part of a sum does not split, unless nothing moves.
            term = multiplied_out(loss, _CVAR_REMEDY) if adversary.transport else _summed(block, loss, adversary)
        steep = 1 / (1 - self._level)
        constants = [steep * constant + (1 - steep) * self.threshold for constant in term.constants.tolist()]
        return (
            replace(
                term,
                score_of=np.append(term.score_of, 0),
                factors=np.append(steep * term.factors, 0.0),
                constants=entries([*constants, self.threshold]),
                offered=np.pad(term.offered, ((0, 1), (0, 0)), constant_values=len(term.factors)),
            ),
        )


_CVAR_REMEDY = "The CVaR of a sum splits only under a DivergenceBall or a MatrixCost. Use one, or fewer maxima."


def _summed(block: Any, loss: Loss, adversary: Adversary) -> Pieces:
    block.summand = pyo.Block(range(len(loss)))
    for part, term in zip(block.summand.values(), loss, strict=True):
        transport_stage(part, Layout(term, adversary), 0.0, 0.0)
    parts, points = list(block.summand.values()), range(len(adversary.samples))
    return Pieces.listed(entries(sum(part.level[i] for part in parts) if i in parts[0].POINTS else 0.0 for i in points))


@declare_custom_block(name="ChanceConstraint", rule="build")
class ChanceConstraintData(WorstCaseCVaRData):
    """Q(loss ≤ 0) ≥ probability for every Q in the ball, through the sufficient condition CVaR ≤ 0."""

    _level_name = "probability"

    def _prepare(self) -> None:
        super()._prepare()
        self.holds = pyo.Constraint(expr=self.bound <= 0)


def _accept_arguments(container: Any, data: type, *required: str) -> None:
    """Give the class that Pyomo generated our keyword arguments."""
    required, optional = (
        ("loss", "ambiguity", *required),
        ("samples", "weights", "support", "uncertain_params"),
    )

    def initialise(self: Any, *sets: Any, **options: Any) -> None:
        for name in required:
            if name not in options:
                raise InputError(f"{container.__name__} needs {name}=. Pass its arguments by keyword.")
        self._arguments = {name: options.pop(name, None) for name in (*required, *optional)}
        for name in options.keys() - {"name", "doc"}:
            raise InputError(f"{container.__name__} has no argument {name!r}.{nearest(name, self._arguments)}")
        CustomBlock.__init__(self, *sets, **options)

    container.__init__, container.__doc__ = initialise, data.__doc__


# The decorators above define these names.
WorstCaseExpectation: Any
WorstCaseCVaR: Any
ChanceConstraint: Any
_accept_arguments(globals()["WorstCaseExpectation"], WorstCaseExpectationData)
_accept_arguments(globals()["WorstCaseCVaR"], WorstCaseCVaRData, "cvar_level")
_accept_arguments(globals()["ChanceConstraint"], ChanceConstraintData, "probability")
