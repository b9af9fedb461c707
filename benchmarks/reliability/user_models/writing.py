"""Writes a variant as a Pyomo model, in one of the styles that the manual shows."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.random import Generator

import dromodels as dm
from benchmarks.reliability.user_models import tables
from benchmarks.reliability.user_models.description import ZERO, Affine, Block, ConvexTerm, Piece, Row, Symbol, Variable
from benchmarks.reliability.user_models.rewrites import Variant


def write(variant: Variant, seed: int) -> Any:
    return _Writer(variant, seed).model


class _Writer:
    """`values` holds each symbol as a Pyomo expression, in the units of the description."""

    def __init__(self, variant: Variant, seed: int) -> None:
        self.variant = variant
        self.description = variant.description
        self.column_order = _generator(variant.column_order_seed)
        self.label_order = _generator(variant.label_order_seed)
        self.declaration_order = _generator(variant.declaration_order_seed)

        style = np.random.default_rng([seed, 0, 1])
        # Only a loss in uncertain Params gives the samples' columns names to be matched with.
        self.uses_params = style.random() < 0.75 or self.column_order is not None
        self.uses_named_expressions = style.random() < 0.3
        self.uses_radius_params = style.random() < 0.15
        self.uses_rules = style.random() < 0.5

        self.model = pyo.ConcreteModel(self.description.family)
        self.values: dict[Symbol, Any] = {}
        self._add_variables()
        self._add_params()
        self._add_convex_terms()
        self._add_blocks()
        self._add_rows()
        self._add_objective()

    def _in_any_order(self, items: Iterable[Any]) -> list[Any]:
        items = list(items)
        if self.declaration_order is not None:
            self.declaration_order.shuffle(items)
        return items

    def _components(self, table: Mapping[Symbol, Any]) -> dict[str, dict[Any, Any]]:
        """The table's items by component name and index."""
        components = defaultdict(dict)
        for symbol in self._in_any_order(table):
            components[symbol.name][symbol.index] = table[symbol]
        return components

    def _add(self, name: str, component: Any) -> Any:
        self.model.add_component(name, component)
        return component

    def _named(self, name: str, expression: Any) -> Any:
        return self._add(name, pyo.Expression(expr=expression)) if self.uses_named_expressions else expression

    def _add_variables(self) -> None:
        for name, variables in self._components(self.description.variables).items():
            component = self._add(name, pyo.Var(*_index_sets(variables)))
            for index, variable in variables.items():
                unit = self.variant.units.get(Symbol(name, index), 1.0)
                _restrict(component[index], variable, unit)
                self.values[Symbol(name, index)] = unit * component[index]

    def _add_params(self) -> None:
        """The uncertain Params, at their sample means."""
        if not self.uses_params:
            return
        means = defaultdict(dict)
        for block in self.description.blocks.values():
            data = block.uncertainty
            for label, mean in zip(data.labels, data.samples.mean(axis=0) + self._offsets(block), strict=True):
                means[data.name][label] = mean
        for name, values in means.items():
            self._add(name, pyo.Param(list(values), initialize=values, mutable=True))

    def _add_convex_terms(self) -> None:
        for symbol, term in self.description.convex_terms.items():
            self.values[symbol] = self._named(symbol.name, _convex_expression(term, self.values))

    def _add_blocks(self) -> None:
        for name, blocks in self._components(self.description.blocks).items():
            by_index = {index: self._arguments(f"{name}_{index or 'all'}", block) for index, block in blocks.items()}
            arguments = by_index[None] if None in by_index else self._indexed_arguments(by_index)
            kind = getattr(dm, next(iter(blocks.values())).kind)
            component = self._add(name, kind(*_index_sets(blocks), **arguments))
            for index in blocks:
                self.values[Symbol(name, index)] = component[index].bound

    def _indexed_arguments(self, by_index: dict[Any, dict[str, Any]]) -> dict[str, Any]:
        """Each argument as a rule, or as a dict by index."""
        arguments = {}
        for name in dict.fromkeys(itertools.chain(*by_index.values())):
            values = {index: given.get(name) for index, given in by_index.items()}
            arguments[name] = (lambda _, index, values=values: values[index]) if self.uses_rules else values
        return arguments

    def _arguments(self, name: str, block: Block) -> dict[str, Any]:
        data = block.uncertainty
        arguments = tables.data_arguments(data, self._offsets(block), self.column_order, self.label_order)
        arguments["loss"] = self._loss(name, block)
        if self.uses_params and data.labels:
            param = self.model.component(data.name)
            arguments["uncertain_params"] = param if len(param) == len(data.labels) else [param[data.labels[0]]]
        if self.uses_radius_params:
            radius = self._add(f"{name}_radius", pyo.Param(initialize=data.ball.radius, mutable=True))
            arguments["ambiguity"] = arguments["ambiguity"].with_radius(radius)
        if block.level is not None:
            arguments["cvar_level" if block.chance_limit is None else "probability"] = block.level
        if block.chance_limit is not None:
            # The reference states the CVaR. The other methods have a random run of their own.
            arguments["method"] = "cvar"
        return arguments

    def _offsets(self, block: Block) -> np.ndarray:
        data = block.uncertainty
        return np.array([self.variant.sample_offsets.get((data.name, label), 0.0) for label in data.labels])

    def _loss(self, name: str, block: Block) -> Any:
        limit = block.chance_limit or 0.0
        if block.scenarios:
            losses = [(loss - limit).at(self.values) for loss in block.scenarios]
            labelled = dict(zip(tables.row_labels(block.uncertainty), losses, strict=True))
            return dm.ScenarioLoss(labelled if self.label_order else losses)
        first, *others = block.maxima
        maxima = [[Piece(piece.slopes, piece.intercept - limit) for piece in first], *others]
        if not self.uses_params:
            parts = [self._max_affine(block, pieces) for pieces in maxima]
        elif len(maxima) == 1 and len(first) == 1:
            parts = [self._named(f"{name}_loss", self._in_params(block, maxima[0][0]))]
        else:
            parts = [dm.Maximum(*(self._in_params(block, piece) for piece in pieces)) for pieces in maxima]
        return sum(parts[1:], parts[0])

    def _in_params(self, block: Block, piece: Piece) -> Any:
        param = self.model.component(block.uncertainty.name)
        offsets = dict(zip(block.uncertainty.labels, self._offsets(block).tolist(), strict=True))
        products = [(param[label] - offsets[label]) * slope.at(self.values) for label, slope in piece.slopes.items()]
        return sum(products) + piece.intercept.at(self.values)

    def _max_affine(self, block: Block, pieces: list[Piece]) -> Any:
        slopes = []
        intercepts = []
        for piece in pieces:
            row = [piece.slopes.get(label, ZERO).at(self.values) for label in block.uncertainty.labels]
            taken_off = sum(offset * slope for offset, slope in zip(self._offsets(block).tolist(), row, strict=True))
            slopes.append(row)
            intercepts.append(piece.intercept.at(self.values) - taken_off)
        return dm.MaxAffine(slopes, intercepts)

    def _add_rows(self) -> None:
        rows = self.variant.rows()
        factors = self.variant.row_factors or [1.0] * len(rows)
        for number, (row, factor) in self._in_any_order(enumerate(zip(rows, factors, strict=True))):
            self._add(f"{row.name}_{number}", pyo.Constraint(expr=self._relation(row, factor)))

    def _relation(self, row: Row, factor: float) -> Any:
        body = self._sum(factor * Affine(row.body.terms))
        lower = factor * (row.lower - row.body.constant)
        upper = factor * (row.upper - row.body.constant)
        if lower == upper:
            return body == upper
        if lower == -math.inf:
            return body <= upper
        return body >= lower if upper == math.inf else (lower, body, upper)

    def _sum(self, expression: Affine) -> Any:
        return Affine(dict(self._in_any_order(expression.terms.items())), expression.constant).at(self.values)

    def _add_objective(self) -> None:
        cost = self.variant.cost_factor * self.description.cost
        if self.description.maximise:
            self.model.profit = pyo.Objective(expr=self._sum(-cost), sense=pyo.maximize)
        else:
            self.model.cost = pyo.Objective(expr=self._sum(cost))


def _generator(seed: int | None) -> Generator | None:
    return None if seed is None else np.random.default_rng(seed)


def _index_sets(by_index: Mapping[Any, Any]) -> list[list[Any]]:
    return [] if None in by_index else [list(by_index)]


def _restrict(written: Any, variable: Variable, unit: float) -> None:
    if variable.is_fixed:
        written.fix(variable.lower / unit)
    elif variable.is_integer and (variable.lower, variable.upper) == (0, 1):
        written.domain = pyo.Binary
    else:
        written.domain = pyo.Integers if variable.is_integer else pyo.Reals
        written.bounds = (variable.lower / unit, variable.upper / unit)


def _convex_expression(term: ConvexTerm, values: Mapping[Symbol, Any]) -> Any:
    if term.kind == "quadratic_form":
        return _multiplied_out(term.entries, values)
    entries = [entry.at(values) for entry in term.entries]
    if term.kind == "abs":
        return sum(abs(entry) for entry in entries)
    squares = sum(entry**2 for entry in entries)
    return pyo.sqrt(squares) if term.kind == "norm" else squares


def _multiplied_out(entries: Iterable[Affine], values: Mapping[Symbol, Any]) -> Any:
    """Σe² as Σᵢⱼ Qᵢⱼ xᵢ xⱼ, the way that a variance is written. The entries have no constants."""
    matrix = defaultdict(float)
    for entry in entries:
        for first, second in itertools.product(entry.terms, repeat=2):
            matrix[first, second] += entry.terms[first] * entry.terms[second]
    return sum(factor * values[first] * values[second] for (first, second), factor in matrix.items())
