"""Solves a rewritten model with `dm.solve`, and judges the solution in the terms of the clean description."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pyomo.common.log import LoggingIntercept

import dromodels as dm
from benchmarks.reliability.trials import TIME_LIMIT, Trial, Verdict, crash_report
from benchmarks.reliability.user_models import reference
from benchmarks.reliability.user_models.conic import NoReferenceError
from benchmarks.reliability.user_models.description import Affine, Block, Description, Row, Symbol
from benchmarks.reliability.user_models.drawing import draw_description
from benchmarks.reliability.user_models.rewrites import REWRITES, Variant, rewrite
from benchmarks.reliability.user_models.writing import write

# Relative to the terms of a clean row or cost. `optimal` allows 1e-6 in the gap, in each block and in each row.
TOLERANCE = 5e-6
# A written objective is rounded relative to its constant, by a few units in the last place.
ROUNDING = 8 * np.finfo(float).eps
CERTIFIED = ("optimal", "infeasible", "unbounded")


@dataclass(frozen=True)
class Case:
    seed: int
    clean: Description
    variant: Variant
    reference: reference.Reference

    @cached_property
    def model(self) -> Any:
        """The rewritten Pyomo model."""
        # Pyomo logs each error in a component before it raises it.
        with LoggingIntercept(module="pyomo.core"):
            return write(self.variant, self.seed)

    def __str__(self) -> str:
        clean = self.clean
        traits = [clean.family, "max" if clean.maximise else "min", self.reference.status]
        if any(variable.is_integer for variable in clean.variables.values()):
            traits.append("integer")
        traits += [term.kind for term in clean.convex_terms.values()]
        if clean.definitions:
            traits.append("definition")
        blocks = "; ".join(map(_block_summary, clean.blocks.values()))
        return f"{' '.join(traits)} | {blocks} | {', '.join(self.variant.applied) or 'clean'}"


def draw_case(seed: int, rewrites: Collection[str] = REWRITES) -> Case:
    """The seed's model and its reference. Of the rewrites that the seed draws, it gets those in `rewrites`."""
    clean = draw_description(seed)
    return Case(seed, clean, rewrite(clean, seed, rewrites), reference.solve(clean))


def run(seed: int, rewrites: Collection[str] = REWRITES) -> Trial:
    subject = ""
    seconds = 0.0
    try:
        case = draw_case(seed, rewrites)
        subject = str(case)
        disagreement = next(_duality_gaps(case), None)
        if disagreement is not None:
            return Trial(seed, subject, Verdict.DUALITY_GAP, disagreement, seconds)
        started = time.perf_counter()
        try:
            solution = dm.solve(case.model, time_limit=TIME_LIMIT)
        except dm.InputError as error:
            return Trial(seed, subject, Verdict.NOT_CERTIFIED, f"refused: {error!s:.200}", seconds)
        seconds = time.perf_counter() - started
        return Trial(seed, subject, *judge(case, solution), seconds)
    except NoReferenceError as error:
        return Trial(seed, subject, Verdict.NO_REFERENCE, str(error), seconds)
    except Exception as error:
        return Trial(seed, subject, Verdict.CRASHED, crash_report(error), seconds)


def judge(case: Case, solution: dm.Solution) -> tuple[Verdict, str]:
    """The verdict and its reason. Whatever the status, the bounds must hold and a decision must be feasible."""
    fault = next(_faults(case, solution), None)
    if fault is not None:
        return Verdict.WRONG, f"{solution.status} ({solution.solver}), but {fault}"
    if solution.status in CERTIFIED:
        return Verdict.AGREES, solution.status
    notes = " ".join(solution.notes)
    return Verdict.NOT_CERTIFIED, f"{solution.status} ({solution.solver}), gap {solution.gap:.0e}: {notes:.200}"


def _duality_gaps(case: Case) -> Iterator[str]:
    decision = case.reference.decision
    if not decision:
        return
    for symbol, block in case.clean.blocks.items():
        primal, dual = reference.primal_and_dual(block, decision)
        if not abs(primal - dual) <= TOLERANCE * max(abs(dual), reference.loss_size(block, decision), 1):
            yield f"{symbol.name} has the primal {primal:.9g} and the dual {dual:.9g}"


def _faults(case: Case, solution: dm.Solution) -> Iterator[str]:
    truth = case.reference
    if solution.status in CERTIFIED and solution.status != truth.status:
        yield f"the model is {truth.status}"

    tolerance = _Point(case.clean, truth.decision).tolerance(case.clean.cost) if truth.decision else TOLERANCE
    # The reported numbers hold the constant, and are no more exact than it is. The decision has no such excuse.
    reported_tolerance = tolerance + ROUNDING * _constant_size(case.variant)
    lower, upper = sorted(_clean_cost(case, bound) for bound in (solution.lower, solution.upper))
    if not lower - reported_tolerance <= truth.cost <= upper + reported_tolerance:
        yield f"the least cost {truth.cost:.9g} is outside [{lower:.9g}, {upper:.9g}]"
    value = _clean_cost(case, solution.value)
    if solution.status == "optimal" and not abs(value - truth.cost) <= reported_tolerance:
        yield f"the value is {value:.9g} and the least cost {truth.cost:.9g}"
    if not math.isfinite(value):
        return

    point = _Point(case.clean, _clean_decision(case, solution.decision))
    yield from point.violations()
    cost = case.clean.cost.at(point.values)
    if solution.status == "optimal" and not abs(cost - truth.cost) <= tolerance:
        yield f"the decision costs {cost:.9g} and the best {truth.cost:.9g}"
    if not cost <= value + reported_tolerance + point.tolerance(case.clean.cost):
        yield f"the decision costs {cost:.9g}, more than its value {value:.9g}"


def _constant_size(variant: Variant) -> float:
    """The sum of the added constants' sizes. They may cancel in the objective, but their rounding does not."""
    model = variant.description
    fixed = [variable.lower for variable in model.variables.values() if variable.lower == variable.upper]
    return sum(map(abs, [model.cost.constant, *fixed, *variant.shifts.values()]))


def _clean_cost(case: Case, objective: float) -> float:
    return case.variant.clean_cost(-objective if case.clean.maximise else objective)


def _clean_decision(case: Case, written: Mapping[str, Any]) -> dict[Symbol, float]:
    decision = {}
    for symbol in case.clean.variables:
        value = written[symbol.name] if symbol.index is None else written[symbol.name][symbol.index]
        decision[symbol] = case.variant.clean_value(symbol, value)
    return decision


class _Point:
    """A decision, with the values and sizes that it gives to every symbol of a description."""

    def __init__(self, description: Description, decision: Mapping[Symbol, float]) -> None:
        self.description = description
        self.decision = decision

    @cached_property
    def values(self) -> dict[Symbol, float]:
        values = dict(self.decision)
        for symbol, term in self.description.convex_terms.items():
            values[symbol] = reference.convex_value(term, self.decision)
        for symbol, block in self.description.blocks.items():
            values[symbol] = reference.worst_case(block, self.decision)
        return values

    def _size(self, symbol: Symbol) -> float:
        """A worst case or a defined variable may be near 0 only because larger numbers cancel in it."""
        size = abs(self.values[symbol])
        if symbol in self.description.blocks:
            return max(size, reference.loss_size(self.description.blocks[symbol], self.decision))
        if symbol in self.description.definitions:
            return max(size, self._size_of_terms(self.description.definitions[symbol]))
        return size

    def _size_of_terms(self, expression: Affine) -> float:
        return sum(abs(factor) * self._size(symbol) for symbol, factor in expression.terms.items())

    def tolerance(self, expression: Affine) -> float:
        return TOLERANCE * max(self._size_of_terms(expression), 1)

    def violations(self) -> Iterator[str]:
        model = self.description
        for symbol, variable in model.variables.items():
            value = self.decision[symbol]
            allowed = np.clip(np.round(value) if variable.is_integer else value, variable.lower, variable.upper)
            if not abs(value - allowed) <= TOLERANCE * max(abs(allowed), 1):
                yield f"{symbol.name}[{symbol.index}] is {value:.9g}"
        # A link is judged by what it means, so that no big-M widens its tolerance.
        closed = [Row("link", link.amount, upper=0.0) for link in model.links if self.decision[link.switch] < 0.5]
        for row in model.rows + closed + model.definition_rows() + model.chance_rows():
            value = row.body.at(self.values)
            excess = max(row.lower - value, value - row.upper)
            if not excess <= self.tolerance(row.body):
                yield f"the row {row.name} is broken by {excess:.3g}"


def _block_summary(block: Block) -> str:
    data = block.uncertainty
    ball = data.ball
    words = [block.kind.removeprefix("WorstCase"), f"{type(ball).__name__}({ball.radius:.2g})"]
    if isinstance(ball, dm.WassersteinBall):
        words.append(f"order {ball.order:g} norm {ball.norm:g}")
    if hasattr(ball, "divergence"):
        words.append(type(ball.divergence).__name__)
    if hasattr(ball, "cost"):
        words.append(type(getattr(ball.cost, "penalty", ball.cost)).__name__)
    words += [name for name in ("weights", "box", "polyhedron") if getattr(data, name) is not None]
    return " ".join(words)
