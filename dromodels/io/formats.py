"""How each ready problem stands in an instance file. Loading, saving and `data_model` all read this one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from dromodels.ambiguity.supports import Polyhedron
from dromodels.inputs import Array, InputError
from dromodels.io.values import EXACT_INTEGERS, Values
from dromodels.labels import Names, Tagged


@dataclass(frozen=True)
class Field:
    """A `param` of the file, indexed by `sets`, that gives one argument of a constructor.

    `argument` is also the attribute that is saved, and by default the param's name.
    An optional param may be left out, and then the constructor's own default holds.
    """

    name: str
    read: Callable[[Values, str], Any] = Values.number
    sets: tuple[str, ...] = ()
    argument: str | None = None
    is_optional: bool = False
    # Refuses a problem whose value no file can hold.
    require_storable: Callable[[Any], None] | None = None
    # What is saved of a problem, if that is not its attribute as it stands. None leaves the param out.
    saved: Callable[[Any], Any] | None = None

    @property
    def keyword(self) -> str:
        return self.argument or self.name


@dataclass(frozen=True)
class Format:
    """One value of `param problem`. The ball, the weights and the support are the same for all, and not listed.

    Classes are given by name, so that a file imports only its own problem.
    """

    problem_name: str
    fields: Sequence[Field]
    # The class and the fields of the argument `loss`, if the problem takes one.
    loss_name: str | None = None
    loss_fields: Sequence[Field] = ()
    # The field that a table's target column fills.
    target: Field | None = None
    # Whether y is one more coordinate that can move, with the unit `y_unit`.
    has_response: bool = False
    takes_support: bool = True
    # Turns the fields into the constructor's arguments, where several make up one.
    assembled: Callable[[Values, dict[str, Any]], dict[str, Any]] = lambda _, fields: fields

    @property
    def problem(self) -> type:
        return resolve_name(self.problem_name)

    @property
    def loss(self) -> type | None:
        return None if self.loss_name is None else resolve_name(self.loss_name)

    @property
    def has_coordinates(self) -> bool:
        """Whether the samples are points, and not only names."""
        return any(field.name == "x" for field in self.fields)

    @property
    def has_classes(self) -> bool:
        return self.target is _CLASS_LABELS

    def holds(self, problem: Any) -> bool:
        if not isinstance(problem, self.problem):
            return False
        if self.loss is None:
            return True
        fixed: Any = problem
        return isinstance(fixed.loss, self.loss) and self.has_coordinates == (fixed.samples is not None)


def _samples(argument: str) -> Field:
    return Field("x", _read_samples, ("SAMPLES", "DIMS"), argument)


def _read_samples(values: Values, name: str) -> Any:
    """A regression on no features need not give its empty x."""
    if values.members("DIMS") or values.has(name):
        return values.array(name)
    return np.zeros((len(values.members("SAMPLES")), 0))


def _one_of(*options: str) -> Callable[[Values, str], str]:
    return partial(Values.choice, options=options)


def _require_storable_classes(problem: Any) -> None:
    for label in problem.classes.tolist():
        is_exact_integer = isinstance(label, int) and abs(label) < EXACT_INTEGERS
        if not (is_exact_integer or isinstance(label, str | float)):
            raise InputError("A file holds class labels that are text or numbers of up to 15 digits. Make them text.")


def _portfolio_arguments(values: Values, fields: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: value for name, value in fields.items() if name not in _PARTS_OF_ARGUMENTS}
    arguments["bounds"] = (fields.get("min_allocation", 0), fields.get("max_allocation"))
    if "limit_matrix" in fields or "limit_bound" in fields:
        matrix = values.array("limit_matrix")
        bound = Tagged(values.array("limit_bound"), (Names(tuple(values.members("LIMITS"))),))
        arguments["limits"] = Polyhedron(matrix, bound)
    return arguments


def _unless_all(default: float, numbers: Array) -> Array | None:
    return None if (numbers == default).all() else numbers


_non_negative = partial(Values.array, non_negative=True)
_perhaps_infinite = partial(Values.array, infinite=True)
_optional = partial(Field, is_optional=True)

_RESPONSE = Field("y", Values.array, ("SAMPLES",))
_CLASS_LABELS = Field("y", Values.class_labels, ("SAMPLES",), require_storable=_require_storable_classes)
_LOSSES = Field("loss", Values.array, ("SAMPLES",), "losses")
_FIT_INTERCEPT = Field("fit_intercept", Values.flag, is_optional=True)
_PERTURB = Field("perturb", _one_of("all", "features"), is_optional=True)

# `lower` and `upper` are the support's, so the sides of a portfolio's `bounds` have other names.
_PARTS_OF_ARGUMENTS = ("min_allocation", "max_allocation", "limit_matrix", "limit_bound")
_PORTFOLIO_LIMITS = [
    _optional("min_allocation", _perhaps_infinite, ("DIMS",), saved=lambda given: _unless_all(0, given.bounds[0])),
    _optional("max_allocation", _perhaps_infinite, ("DIMS",), saved=lambda given: _unless_all(np.inf, given.bounds[1])),
    _optional(
        "limit_matrix", Values.array, ("LIMITS", "DIMS"), saved=lambda given: given.limits and given.limits.matrix
    ),
    _optional("limit_bound", Values.array, ("LIMITS",), saved=lambda given: given.limits and given.limits.bound),
    _optional("previous", Values.array, ("DIMS",)),
    _optional("max_turnover"),
    _optional(
        "transaction_costs", _non_negative, ("DIMS",), saved=lambda given: _unless_all(0, given.transaction_costs)
    ),
    _optional("min_return"),
    _optional("max_assets"),
]

FORMATS = {
    "worst_case": Format(
        "dromodels:FixedLoss",
        [_samples("samples")],
        loss_name="dromodels:MaxAffine",
        loss_fields=[
            Field("slope", Values.array, ("PIECES", "DIMS"), "slopes"),
            Field("intercept", Values.array, ("PIECES",), "intercepts"),
        ],
    ),
    "finite_support": Format(
        "dromodels:FixedLoss",
        [],
        loss_name="dromodels:ScenarioLoss",
        loss_fields=[_LOSSES],
        target=_LOSSES,
        takes_support=False,
    ),
    "quantile_regression": Format(
        "dromodels:QuantileRegression",
        [Field("quantile"), _PERTURB, _FIT_INTERCEPT, _samples("x"), _RESPONSE],
        target=_RESPONSE,
        has_response=True,
    ),
    "least_squares": Format(
        "dromodels:LeastSquares",
        [_PERTURB, _FIT_INTERCEPT, _samples("x"), _RESPONSE],
        target=_RESPONSE,
        has_response=True,
    ),
    "fixed_design": Format(
        "dromodels:FixedDesign",
        [Field("quantile"), _samples("x"), _RESPONSE],
        target=_RESPONSE,
        has_response=True,
        takes_support=False,
    ),
    "classification": Format(
        "dromodels:Classification",
        [
            Field("loss_function", _one_of("hinge", "logistic")),
            Field("coef_bound", is_optional=True),
            _FIT_INTERCEPT,
            _samples("x"),
            _CLASS_LABELS,
        ],
        target=_CLASS_LABELS,
    ),
    "portfolio": Format(
        "dromodels:Portfolio",
        [
            Field("risk_aversion"),
            Field("risk", _one_of("cvar", "variance"), is_optional=True),
            Field("cvar_level", is_optional=True),
            _samples("returns"),
            *_PORTFOLIO_LIMITS,
        ],
        assembled=_portfolio_arguments,
    ),
    "newsvendor": Format(
        "dromodels:Newsvendor",
        [
            Field("capacity", is_optional=True),
            Field("holding", _non_negative, ("DIMS",)),
            Field("shortage", _non_negative, ("DIMS",)),
            _samples("demand"),
        ],
    ),
}
