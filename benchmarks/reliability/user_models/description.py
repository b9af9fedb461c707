"""A model as plain data. Its symbols are variables, convex terms and blocks' bounds, and all else is affine in them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np


class Symbol(NamedTuple):
    """The name of a Pyomo component, and the index in it if it has any."""

    name: str
    index: Any = None


@dataclass(frozen=True)
class Affine:
    terms: Mapping[Symbol, float] = field(default_factory=dict)
    constant: float = 0.0

    # NumPy must hand `number * affine` to us, not broadcast it.
    __array_ufunc__ = None

    @property
    def symbol(self) -> Symbol:
        (only,) = self.terms
        return only

    def at(self, values: Mapping[Symbol, Any]) -> Any:
        """A number if the values are numbers, and a Pyomo expression if they are Pyomo's."""
        return sum(factor * values[symbol] for symbol, factor in self.terms.items()) + self.constant

    def __add__(self, other: "Affine | float") -> "Affine":
        if not isinstance(other, Affine):
            return Affine(self.terms, self.constant + float(other))
        terms = dict(self.terms)
        for symbol, factor in other.terms.items():
            terms[symbol] = terms.get(symbol, 0.0) + factor
        return Affine(terms, self.constant + other.constant)

    def __mul__(self, number: float) -> "Affine":
        terms = {symbol: float(number) * factor for symbol, factor in self.terms.items()}
        return Affine(terms, float(number) * self.constant)

    def __neg__(self) -> "Affine":
        return self * -1

    def __sub__(self, other: "Affine | float") -> "Affine":
        return self + -other

    def __rsub__(self, other: float) -> "Affine":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


ZERO = Affine()
ONE = Affine(constant=1.0)


def dot(numbers: Iterable[float], expressions: Iterable[Affine]) -> Affine:
    return sum((number * expression for number, expression in zip(numbers, expressions, strict=True)), ZERO)


@dataclass
class Variable:
    lower: float = 0.0
    upper: float = math.inf
    is_integer: bool = False
    is_fixed: bool = False


@dataclass(frozen=True)
class ConvexTerm:
    """Σ|e|, Σe² or ‖e‖₂ of the entries e. A quadratic form is Σe², written multiplied out."""

    kind: Literal["abs", "squares", "quadratic_form", "norm"]
    entries: Sequence[Affine]


@dataclass(frozen=True)
class Row:
    name: str
    body: Affine
    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True)
class Link:
    """amount ≤ big_m · switch, where no good plan has an amount as large as `big_m`."""

    amount: Affine
    switch: Symbol
    big_m: float

    def row(self) -> Row:
        return Row("link", self.amount - Affine({self.switch: self.big_m}), upper=0.0)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Samples of the entries `labels` of the Param `name`, with the ball around them. Scenarios have no columns."""

    name: str
    labels: Sequence[str]
    samples: np.ndarray
    ball: Any
    weights: np.ndarray | None = None
    box: tuple[np.ndarray, np.ndarray | None] | None = None
    polyhedron: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True)
class Piece:
    """Σ slopes[label] · z[label] + intercept, for the uncertain data z."""

    slopes: Mapping[str, Affine]
    intercept: Affine = ZERO


@dataclass(frozen=True)
class Block:
    """The loss is the sum of `maxima`, or else has one value for each of the `scenarios`.

    With a `level` the block bounds the CVaR. With a `chance_limit` too, it is a chance constraint on loss ≤ limit.
    """

    uncertainty: Uncertainty
    maxima: Sequence[Sequence[Piece]] = ()
    scenarios: Sequence[Affine] = ()
    level: float | None = None
    chance_limit: float | None = None

    @property
    def kind(self) -> str:
        if self.chance_limit is not None:
            return "ChanceConstraint"
        return "WorstCaseExpectation" if self.level is None else "WorstCaseCVaR"


@dataclass
class Description:
    """Minimise `cost`, or, which is the same, maximise minus it.

    `definitions` maps variables to what they equal. `escaping` holds the symbols that may grow without end.
    """

    family: str
    variables: dict[Symbol, Variable] = field(default_factory=dict)
    convex_terms: dict[Symbol, ConvexTerm] = field(default_factory=dict)
    blocks: dict[Symbol, Block] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    definitions: dict[Symbol, Affine] = field(default_factory=dict)
    cost: Affine = ZERO
    maximise: bool = False
    escaping: set[Symbol] = field(default_factory=set)

    def add_variable(self, name: str, index: Any = None, **options: Any) -> Affine:
        return _register(self.variables, Symbol(name, index), Variable(**options))

    def add_variables(self, name: str, indices: Iterable[Any], **options: Any) -> list[Affine]:
        return [self.add_variable(name, index, **options) for index in indices]

    def add_convex_term(self, name: str, term: ConvexTerm) -> Affine:
        return _register(self.convex_terms, Symbol(name), term)

    def add_block(self, name: str, block: Block, index: Any = None) -> Affine:
        return _register(self.blocks, Symbol(name, index), block)

    def add_definition(self, name: str, expression: Affine) -> Affine:
        self.definitions[Symbol(name)] = expression
        return self.add_variable(name, lower=-math.inf)

    def add_row(self, name: str, body: Affine, lower: float = -math.inf, upper: float = math.inf) -> None:
        self.rows.append(Row(name, body, float(lower), float(upper)))

    def add_link(self, amount: Affine, switch: Affine, big_m: float) -> None:
        self.links.append(Link(amount, switch.symbol, float(big_m)))

    def definition_rows(self) -> list[Row]:
        return [
            Row(f"defines_{symbol.name}", Affine({symbol: 1.0}) - expression, 0.0, 0.0)
            for symbol, expression in self.definitions.items()
        ]

    def link_rows(self) -> list[Row]:
        return [link.row() for link in self.links]

    def chance_rows(self) -> list[Row]:
        """What the chance constraints require of their CVaR."""
        return [
            Row(symbol.name, Affine({symbol: 1.0}), upper=block.chance_limit)
            for symbol, block in self.blocks.items()
            if block.chance_limit is not None
        ]


def _register(table: dict[Symbol, Any], symbol: Symbol, item: Any) -> Affine:
    table[symbol] = item
    return Affine({symbol: 1.0})
