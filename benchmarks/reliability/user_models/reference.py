"""Solves a description without `dm.solve`: blocks as their explicit duals, and convex terms as cones by hand."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

import dromodels as dm
from benchmarks.reliability.user_models import conic
from benchmarks.reliability.user_models.description import (
    ZERO,
    Affine,
    Block,
    ConvexTerm,
    Description,
    Symbol,
    Uncertainty,
)
from dromodels.models.cones import SECOND_ORDER, ConeConstraint

# Good decisions have losses below this size, which the conic solver takes as they are.
LARGEST_LOSS = 1000


@dataclass(frozen=True)
class Reference:
    """The least cost, and the variables' values there. The cost is ∞ if infeasible and −∞ if unbounded.

    A variable that is defined from a bound and only limited, not minimised, may lie above the worst case.
    """

    cost: float
    decision: Mapping[Symbol, float]

    @property
    def status(self) -> str:
        return {math.inf: "infeasible", -math.inf: "unbounded"}.get(self.cost, "optimal")


def solve(description: Description) -> Reference:
    model, symbols = _explicit_model(description, description.cost)
    optimum = conic.solve(model)
    if optimum.point is None:
        return Reference(float(optimum.value), {})
    decision = {symbol: float(optimum.point[symbols[symbol]]) for symbol in description.variables}
    return Reference(float(optimum.value), decision)


def least(description: Description, expression: Affine) -> float:
    return _finite_optimum(_explicit_model(description, expression)[0]).value


def worst_case(block: Block, decision: Mapping[Symbol, float]) -> float:
    """The value of the explicit dual at a decision."""
    # A poor decision may be as large as a loose bound. The worst case is proportional to the loss.
    scale = max(loss_size(block, decision) / LARGEST_LOSS, 1)
    return scale * _solved_dual(block, _loss(block, decision, 1 / scale))[0]


def primal_and_dual(block: Block, decision: Mapping[Symbol, float]) -> tuple[float, float]:
    """The values of both explicit programs. A CVaR's primal is taken at the dual's threshold."""
    loss = _loss(block, decision)
    dual, threshold = _solved_dual(block, loss)
    if block.level is not None:
        loss = _tail_loss(loss, block.level, threshold)
    problem = dm.FixedLoss(loss, **_ambiguity_arguments(block.uncertainty))
    return _finite_optimum(problem.primal_model()).value, dual


def convex_value(term: ConvexTerm, decision: Mapping[Symbol, float]) -> float:
    entries = np.array([entry.at(decision) for entry in term.entries])
    if term.kind == "abs":
        return np.abs(entries).sum()
    return np.linalg.norm(entries) if term.kind == "norm" else entries @ entries


def loss_size(block: Block, decision: Mapping[Symbol, float]) -> float:
    """The mean of the absolute losses at the samples."""
    loss = _loss(block, decision)
    losses = loss.losses if block.scenarios else loss(block.uncertainty.samples)
    return np.average(np.abs(losses), weights=block.uncertainty.weights)


def _finite_optimum(model: Any) -> conic.Optimum:
    optimum = conic.solve(model)
    if optimum.point is None:
        raise conic.NoReferenceError(f"A program that has an optimum came out as {optimum.value}")
    return optimum


def _explicit_model(description: Description, cost: Affine) -> tuple[Any, dict[Symbol, Any]]:
    model = pyo.ConcreteModel()
    model.variables = pyo.VarList()
    model.rows = pyo.ConstraintList()
    model.cones = ConeConstraint(pyo.Any, kind=SECOND_ORDER)
    symbols = {}
    for symbol, variable in description.variables.items():
        symbols[symbol] = model.variables.add()
        symbols[symbol].bounds = (variable.lower, variable.upper)
        symbols[symbol].domain = pyo.Integers if variable.is_integer else pyo.Reals
    for symbol, term in description.convex_terms.items():
        symbols[symbol] = _epigraph(model, term.kind, [entry.at(symbols) for entry in term.entries])
    for number, (symbol, block) in enumerate(description.blocks.items()):
        dual = _dual(block, _loss(block, symbols))
        model.add_component(f"block_{number}", dual)
        symbols[symbol] = dual.bound
    for row in description.rows + description.link_rows() + description.definition_rows() + description.chance_rows():
        model.rows.add((row.lower, row.body.at(symbols), row.upper))
    model.cost = pyo.Objective(expr=cost.at(symbols))
    return model, symbols


def _epigraph(model: Any, kind: str, entries: list[Any]) -> Any:
    """An affine expression that is at least the convex term, and can equal it."""
    if kind == "abs":
        sizes = [model.variables.add() for _ in entries]
        for size, entry in zip(sizes, entries, strict=True):
            model.rows.add(entry <= size)
            model.rows.add(-entry <= size)
        return sum(sizes)
    bound = model.variables.add()
    if kind == "norm":
        model.cones.state(len(model.cones), bound, *entries)
    else:
        # Σe² ≤ t is ‖(t − 1, 2e)‖ ≤ t + 1.
        model.cones.state(len(model.cones), bound + 1, bound - 1, *(2 * entry for entry in entries))
    return bound


def _dual(block: Block, loss: Any) -> Any:
    arguments = {"loss": loss, **_ambiguity_arguments(block.uncertainty)}
    if block.level is None:
        return dm.WorstCaseExpectation(**arguments)
    return dm.WorstCaseCVaR(cvar_level=block.level, **arguments)


def _solved_dual(block: Block, loss: Any) -> tuple[float, float | None]:
    """The worst case, and the value at risk if the block has one."""
    model = pyo.ConcreteModel()
    model.risk = _dual(block, loss)
    model.cost = pyo.Objective(expr=model.risk.bound)
    optimum = _finite_optimum(model)
    return optimum.value, None if block.level is None else optimum.point[model.risk.threshold]


def _loss(block: Block, values: Mapping[Symbol, Any], factor: float = 1.0) -> Any:
    """The loss with its sum of maxima multiplied out, so that no rule for splitting sums is trusted."""

    def total(parts: Iterable[Affine]) -> Any:
        return (factor * sum(parts, ZERO)).at(values)

    if block.scenarios:
        return dm.ScenarioLoss([total([loss]) for loss in block.scenarios])
    slopes = []
    intercepts = []
    for pieces in itertools.product(*block.maxima):
        slopes.append([total(piece.slopes.get(label, ZERO) for piece in pieces) for label in block.uncertainty.labels])
        intercepts.append(total(piece.intercept for piece in pieces))
    return dm.MaxAffine(slopes, intercepts)


def _tail_loss(loss: Any, level: float, threshold: float) -> Any:
    """τ + (loss − τ)₊ / (1 − level), of a numeric loss."""
    if isinstance(loss, dm.ScenarioLoss):
        return dm.ScenarioLoss(threshold + np.maximum(loss.losses - threshold, 0) / (1 - level))
    slopes = np.vstack([loss.slopes, np.zeros_like(loss.slopes[0])]) / (1 - level)
    return dm.MaxAffine(slopes, threshold + np.append(loss.intercepts - threshold, 0) / (1 - level))


def _ambiguity_arguments(uncertainty: Uncertainty) -> dict[str, Any]:
    arguments = {"ambiguity": uncertainty.ball, "weights": uncertainty.weights}
    if uncertainty.labels:
        arguments["samples"] = uncertainty.samples
    if uncertainty.box is not None:
        arguments["support"] = dm.Box(*uncertainty.box)
    if uncertainty.polyhedron is not None:
        arguments["support"] = dm.Polyhedron(*uncertainty.polyhedron)
    return arguments
