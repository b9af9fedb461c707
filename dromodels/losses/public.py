"""The losses that users write. Entries are numbers or affine Pyomo expressions."""

import copy
import numbers
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from dromodels.inputs import Array, Expr, InputError, as_number, is_symbolic, store
from dromodels.labels import (
    Names,
    Table,
    Tagged,
    read,
    read_affine_rows,
    read_table,
    with_columns_in_order,
)
from dromodels.losses.arguments import (
    NO_FUNCTION_OF_A_LOSS,
    as_entries,
    as_vector_of_entries,
    listed,
    require_no_block,
    require_one_expression,
    require_one_to_square,
)
from dromodels.losses.differentiable import DifferentiableLoss
from dromodels.losses.pieces import entries

_ONLY_A_LOSS = (
    "A dm.Maximum, dm.MaxAffine or dm.Squared can only be a block's loss, not part of a Pyomo Expression, Objective or "
    "Constraint. To name one, use a Python variable. To limit or minimise an uncertain one, make it a loss and use "
    "the block's bound. For a certain maximum, add a variable that is at least each of its arguments, and for a "
    "certain square write e**2."
)


class Summand:
    """A loss that can be added to others, to numbers and to expressions, and multiplied by non-negative factors."""

    # NumPy must hand `number + loss` to us, not broadcast it.
    __array_ufunc__ = None

    @property
    def parts(self) -> tuple[Any, ...]:
        return (self,)

    @property
    def are_squared(self) -> tuple[bool, ...]:
        """For each part, whether it counts by its square."""
        return (False,)

    @property
    def factors(self) -> tuple[Expr, ...]:
        """The Params that some part has been multiplied by. They must stay non-negative."""
        return ()

    def with_parts(self, parts: Iterable[Any]) -> "SumOfMaxima":
        """The same sum, with each part in another form."""
        return SumOfMaxima(tuple(parts), self.are_squared, self.factors)

    def __add__(self, other: Any) -> "SumOfMaxima":
        if isinstance(other, ScenarioLoss):
            raise InputError("A ScenarioLoss cannot be added to a maximum. Add its values point by point.")
        if isinstance(other, int) and other == 0:
            return self.with_parts(self.parts)
        if not isinstance(other, Summand):
            require_one_expression("What is added to a maximum", other)
            other = Maximum(other)
        return SumOfMaxima(self.parts + other.parts, self.are_squared + other.are_squared, self.factors + other.factors)

    def __mul__(self, factor: Any) -> "SumOfMaxima":
        if isinstance(factor, Summand):
            raise InputError(
                "A product of maxima or squares cannot be a loss. Give each sample's loss in a dm.ScenarioLoss."
            )
        if not is_symbolic(factor):
            factor = as_number("A factor of a maximum or a square", factor)
            if factor < 0:
                return -self
        elif factor.is_potentially_variable():
            raise InputError(
                f"A maximum or a square times the variable {factor} is not convex. If it is a payoff that depends "
                "only on the data, as an option's does, add it to the samples as a column with an uncertain Param of "
                "its own. Or give each sample's loss in a dm.ScenarioLoss."
            )
        by_part = zip(self.parts, self.are_squared, strict=True)
        parts = tuple(part.times(factor**0.5 if is_squared else factor) for part, is_squared in by_part)
        return SumOfMaxima(parts, self.are_squared, (*self.factors, factor) if is_symbolic(factor) else self.factors)

    def __truediv__(self, divisor: Any) -> "SumOfMaxima":
        return self * (1 / (divisor if is_symbolic(divisor) else as_number("A divisor", divisor, 0, strict=True)))

    def __pow__(self, _: Any) -> NoReturn:
        raise InputError(NO_FUNCTION_OF_A_LOSS)

    def __sub__(self, other: Any) -> "SumOfMaxima":
        return self + -other

    def __neg__(self) -> "SumOfMaxima":
        raise InputError(
            "Minus a maximum or a square is concave, so it cannot be part of a loss. For a profit such as `revenue - "
            "dm.Maximum(...)`, give the loss `dm.Maximum(...) - revenue`, and maximise minus the bound."
        )

    def __rsub__(self, other: Any) -> "SumOfMaxima":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def _refuse_outside_a_loss(self, *_: Any) -> NoReturn:
        raise InputError(_ONLY_A_LOSS)

    def __le__(self, _: Any) -> NoReturn:
        raise InputError(
            "A loss cannot be compared. A ChanceConstraint itself requires loss ≤ 0, so there drop the `<= 0`, and "
            f"subtract any other limit from the loss. {_ONLY_A_LOSS}"
        )

    __ge__ = __lt__ = __gt__ = _refuse_outside_a_loss
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        if is_symbolic(other) or isinstance(other, numbers.Real):
            self._refuse_outside_a_loss()
        return self is other

    def is_numeric_type(self) -> bool:
        """Pyomo asks this of an operand, and then hands the operation to us.

        It asks the same in `set_value` of an Expression or an Objective, and only the caller tells the two apart.
        """
        if sys._getframe(1).f_code.co_name == "set_value":
            self._refuse_outside_a_loss()
        return False

    def _values_at(self, samples: Any) -> Array:
        if hasattr(samples, "component_data_objects"):
            # Pyomo has taken this callable for a rule.
            self._refuse_outside_a_loss()
        loss, table = aligned_loss(self, read_table("samples", samples, copy=False))
        total = np.zeros(len(table.values))
        for part, is_squared in zip(loss.parts, loss.are_squared, strict=True):
            if isinstance(part, Maximum):
                values = part.expressions.max()
            else:
                require_one_slope_a_column(part, table.values.shape[1])
                values = (table.values @ part.slopes.T + part.intercepts).max(axis=1)
            total = total + (values**2 if is_squared else values)
        return total


@dataclass(frozen=True, eq=False)
class MaxAffine(Summand):
    """L(z) = max over k of slopes[k] @ z + intercepts[k]. Call it on samples for their losses."""

    slopes: Any
    intercepts: Any
    # The slopes with their labels, if they have any.
    labelled: Tagged | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        given, constants = read_affine_rows(
            "slopes",
            as_entries("slopes", read("slopes", listed(self.slopes))),
            "intercepts",
            as_vector_of_entries("intercepts", self.intercepts),
        )
        slopes = given.cells
        intercepts = constants.cells
        if intercepts.ndim > 1 or not intercepts.size:
            raise InputError(f"intercepts needs one entry a piece, but its shape is {intercepts.shape}.")
        intercepts = intercepts.reshape(-1)
        if slopes.ndim < 2 and len(intercepts) in (1, slopes.size):
            slopes = slopes.reshape(len(intercepts), -1)
        if slopes.ndim != 2 or len(slopes) != len(intercepts):
            raise InputError(
                f"slopes has shape {slopes.shape} but there are {len(intercepts)} intercepts. "
                "Give one row of slopes and one intercept for each piece."
            )
        store(self, slopes=slopes, intercepts=intercepts, labelled=given if given.is_labelled else None)

    def __call__(self, samples: Any) -> Array:
        return self._values_at(samples)

    def times(self, factor: Expr) -> "MaxAffine":
        scaled = copy.copy(self)
        store(scaled, slopes=_scaled(self.slopes, factor), intercepts=_scaled(self.intercepts, factor))
        if self.labelled is not None:
            store(scaled, labelled=replace(self.labelled, cells=_scaled(self.labelled.cells, factor)))
        return scaled


def _scaled(cells: Array, factor: Expr) -> Array:
    return entries(factor * cell for cell in cells.ravel().tolist()).reshape(cells.shape)


class Maximum(Summand):
    """The maximum of Pyomo expressions in the uncertain Params that a block is given."""

    def __init__(self, *expressions: Expr) -> None:
        for expression in expressions:
            require_no_block(expression)
        is_collection = len(expressions) == 1 and not is_symbolic(expressions[0]) and np.iterable(expressions[0])
        given = expressions[0] if is_collection else expressions
        if isinstance(given, list | tuple):
            given = [entry for argument in given for entry in _alternatives(argument)]
        if isinstance(given, list) and all(is_symbolic(entry) and not entry.is_indexed() for entry in given):
            self.expressions = entries(given)
        else:
            self.expressions = as_vector_of_entries("The arguments of Maximum", given).cells
        if self.expressions.ndim != 1 or not self.expressions.size:
            raise InputError("Maximum needs one or more numbers or Pyomo expressions.")

    def times(self, factor: Expr) -> "Maximum":
        return Maximum(_scaled(self.expressions, factor))


def _alternatives(argument: Any) -> list[Any]:
    """A maximum inside a maximum only adds its own arguments."""
    if isinstance(argument, Maximum):
        return argument.expressions.tolist()
    if isinstance(argument, Summand):
        raise InputError("An argument of Maximum is a square, or a sum or a multiple of maxima. List its cases.")
    return [argument]


@dataclass(frozen=True, eq=False)
class SumOfMaxima(Summand):
    """What `MaxAffine(...) + MaxAffine(...)` gives. A summand with one piece may count by its square."""

    summands: tuple[Any, ...]
    squared_summands: tuple[bool, ...]
    symbolic_factors: tuple[Expr, ...] = ()

    @property
    def are_squared(self) -> tuple[bool, ...]:
        return self.squared_summands

    @property
    def factors(self) -> tuple[Expr, ...]:
        return self.symbolic_factors

    def nargs(self) -> int:
        """Pyomo's `quicksum` asks this of its total, and returns a total of several terms as it is."""
        return len(self.summands)

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.summands

    def __call__(self, samples: Any) -> Array:
        return self._values_at(samples)


class Squared(SumOfMaxima):
    """The square of a Pyomo expression in the uncertain Params that a block is given, or of a one-piece MaxAffine.

    It may be multiplied by a non-negative factor, and added to an affine loss and to other squares.
    """

    def __init__(self, expression: Any) -> None:
        if not isinstance(expression, Summand):
            require_one_to_square(expression)
            expression = Maximum(expression)
        is_affine = isinstance(expression, MaxAffine) and len(expression.intercepts) == 1
        if not (is_affine or (isinstance(expression, Maximum) and len(expression.expressions) == 1)):
            raise InputError(
                "The argument of Squared must be affine: one expression, or a MaxAffine with one piece. For the "
                "square of anything else, give each sample's loss in a dm.ScenarioLoss."
            )
        super().__init__((expression,), (True,))


@dataclass(frozen=True, eq=False)
class ScenarioLoss:
    """One loss for each of finitely many points. It need not be convex, and needs no samples."""

    losses: Any
    # The points' labels, if they have any.
    scenarios: Names | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        given = as_vector_of_entries("losses", self.losses)
        if len(given.shape) != 1 or not given.cells.size:
            raise InputError(f"losses needs one entry a point, but its shape is {given.shape}.")
        store(self, losses=given.cells, scenarios=given.rows)


def require_samples(loss: Any, samples: Any) -> None:
    if samples is None and isinstance(loss, Summand | DifferentiableLoss):
        raise InputError("This loss needs samples. Give a table with one sample a row.")


def by_scenario(loss: Any) -> Tagged | None:
    """The losses with their labels, if this is a ScenarioLoss."""
    return Tagged(loss.losses, (loss.scenarios,)) if isinstance(loss, ScenarioLoss) else None


def aligned_loss(loss: Any, samples: Table | None) -> tuple[Any, Table]:
    """The loss in the order of the samples, and the samples, whose rows and columns now also go by its labels.

    So the loss names what the samples leave unnamed. Anything but a loss object comes back as it is.
    """
    if samples is None:
        samples = Table.without_columns(len(loss.losses) if isinstance(loss, ScenarioLoss) else 0)
    if isinstance(loss, ScenarioLoss) and loss.scenarios is not None:
        losses = Tagged(loss.losses, (loss.scenarios,)).along("losses", samples.rows)
        return ScenarioLoss(losses.cells), replace(samples, rows=samples.rows.also(losses.rows))
    if not isinstance(loss, Summand):
        return loss, samples
    parts = []
    columns = samples.columns
    for part in loss.parts:
        if isinstance(part, MaxAffine) and part.labelled is not None:
            slopes = with_columns_in_order("slopes", part.labelled, columns)
            columns = columns.also(slopes.columns)
            part = MaxAffine(slopes.cells, part.intercepts)
        parts.append(part)
    ordered = loss.with_parts(parts) if isinstance(loss, SumOfMaxima) else parts[0]
    return ordered, replace(samples, columns=columns)


def require_one_slope_a_column(part: MaxAffine, n_columns: int) -> None:
    if part.slopes.shape[1] != n_columns:
        raise InputError(
            f"The loss has {part.slopes.shape[1]} slopes a piece, but the samples have {n_columns} columns. "
            "Give one slope for each column."
        )
