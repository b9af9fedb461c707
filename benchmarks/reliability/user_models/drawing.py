"""Draws a family's model, and adds what any model may have: limits on risk, definitions, and mistakes."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from benchmarks.reliability.user_models import reference
from benchmarks.reliability.user_models.description import Affine, Block, Description, Piece, dot
from benchmarks.reliability.user_models.families import FAMILIES

INFEASIBLE_SHARE = 0.06
UNBOUNDED_SHARE = 0.04
# More than any ball that we draw can raise an uncertain price to.
RESALE_PRICE = 500


def draw_description(seed: int) -> Description:
    rng = np.random.default_rng(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    model = Description(family.__name__, maximise=rng.random() < 0.35)
    chance = rng.random()
    limitable = family(model, rng)

    for number, block in enumerate(limitable):
        if rng.random() < 0.5 / len(limitable):
            _limit_risk(model, rng, f"limited_{number}", block)
    if chance < INFEASIBLE_SHARE:
        _make_infeasible(model, rng, limitable[0])
    elif chance < INFEASIBLE_SHARE + UNBOUNDED_SHARE:
        _make_unbounded(model, rng)
    if rng.random() < 0.3:
        _define_cost(model, rng)
    return model


def _limit_risk(model: Description, rng: Generator, name: str, block: Block, *, attainable: bool = True) -> None:
    """Bound the block's worst case by a row, by a row on a definition, or by a chance constraint."""
    form = rng.choice(["row", "definition", "chance"], p=[0.35, 0.2, 0.45])
    if form == "chance" or rng.random() < 0.5:
        block = replace(block, level=float(rng.choice([0.6, 0.8, 0.9])))
    bound = model.add_block(name, block)
    if form == "definition":
        bound = model.add_definition(f"{name}_total", bound + 2)
    limit = _limit_on(model, rng, bound, attainable=attainable)
    if form == "chance":
        model.blocks[bound.symbol] = replace(block, chance_limit=limit)
    else:
        model.add_row("risk_limit", bound, upper=limit)


def _limit_on(model: Description, rng: Generator, expression: Affine, *, attainable: bool) -> float:
    """A limit near the least that the expression can be, so that it often binds, yet clear of any tolerance."""
    least = reference.least(model, expression)
    margin = max(abs(least), 1) * 10 ** rng.uniform(-2, -0.7)
    return round(least + margin if attainable else least - margin, 3)


def _make_infeasible(model: Description, rng: Generator, block: Block) -> None:
    """Ask for too little risk, too low a cost, too little of everything, or an odd sum of even numbers."""
    cause = rng.choice(["risk", "cost", "total", "parity"], p=[0.45, 0.2, 0.25, 0.1])
    bounded = [Affine({symbol: 1.0}) for symbol, variable in model.variables.items() if variable.lower > -math.inf]
    if cause == "risk":
        _limit_risk(model, rng, "too_safe", block, attainable=False)
    elif cause == "parity":
        crates = model.add_variables("crates", ["small", "large"], upper=6, is_integer=True)
        model.add_row("odd_load", dot([2, 4], crates), lower=7, upper=7)
    else:
        expression = sum(bounded) if cause == "total" and bounded else model.cost
        model.add_row("budget", expression, upper=_limit_on(model, rng, expression, attainable=False))


def _make_unbounded(model: Description, rng: Generator) -> None:
    """Allow a trade that always pays. What it buys has a certain price, or an uncertain one inside a block."""
    resold = model.add_variable("resold", is_integer=rng.random() < 0.25)
    sourced = model.add_variable("sourced")
    model.add_row("resale", resold - sourced, upper=3)
    model.escaping |= {resold.symbol, sourced.symbol}

    symbol, block = next(iter(model.blocks.items()))
    if block.scenarios or rng.random() < 0.5:
        model.cost += sourced - rng.choice([1.01, 2]) * resold
        return
    trade = Piece({block.uncertainty.labels[0]: sourced}, -RESALE_PRICE * resold)
    model.blocks[symbol] = replace(block, maxima=[*block.maxima, [trade]])
    model.escaping.add(symbol)


def _define_cost(model: Description, rng: Generator) -> None:
    """Give the cost, or the profit, a variable of its own, and perhaps give that another.

    Convex terms stay in the objective, since an equality that held one would not be a convex constraint.
    """
    sign = -1 if model.maximise else 1
    convex = Affine({symbol: factor for symbol, factor in model.cost.terms.items() if symbol in model.convex_terms})
    linear = Affine({symbol: factor for symbol, factor in model.cost.terms.items() if symbol not in convex.terms})
    for name in ["total", "grand_total"][: rng.choice([1, 1, 2])]:
        defined = model.add_definition(name, sign * linear)
        if model.escaping:
            model.escaping.add(defined.symbol)
        linear = sign * defined
    model.cost = linear + convex
