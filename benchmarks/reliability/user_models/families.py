"""Small models of the kinds that people write. Their data and their best plans have sizes from 0.1 to 100.

Each family fills in a description, with a block named `risk` in its cost. It returns the blocks that
could be limited on top of that. Their worst cases are bounded below.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from benchmarks.reliability.user_models import uncertainty
from benchmarks.reliability.user_models.description import ONE, Affine, Block, ConvexTerm, Description, Piece, dot

# Costs are positive, so a good plan stays far below this even where no row holds it there.
AMPLE_AMOUNT = 1000
BINARY = {"upper": 1.0, "is_integer": True}


def purchase(model: Description, rng: Generator) -> list[Block]:
    """Blend a quality from suppliers whose prices are uncertain."""
    suppliers = ["north", "south", "east", "west"][: rng.integers(2, 5)]
    demand = int(rng.choice([1, 7, 40]))
    is_whole = demand > 1 and rng.random() < 0.3
    capacity = math.ceil(0.7 * demand) if rng.random() < 0.4 else math.inf
    buy = model.add_variables("buy", suppliers, upper=capacity, is_integer=is_whole)
    model.add_row("enough", sum(buy), lower=demand, upper=rng.choice([demand, 2 * demand, math.inf, math.inf]))
    if rng.random() < 0.5:
        quality = _numbers(rng, 1, 3, len(buy))
        model.add_row("quality", dot(quality - quality.mean() + 0.3, buy), lower=0)

    prices = uncertainty.positive_samples(rng, "price", suppliers)
    bill = [[_linear(suppliers, buy)]]
    model.cost = dot(_numbers(rng, 0, 1, len(buy)), buy) if rng.random() < 0.5 else model.cost
    model.cost += model.add_block("risk", Block(prices, bill, level=_level(rng)))
    return [Block(prices, bill), Block(uncertainty.positive_samples(rng, "impurity", suppliers), bill)]


def portfolio(model: Description, rng: Generator) -> list[Block]:
    """Capped shares, with turnover, a quadratic or Euclidean term, or few assets. Returns are in percent."""
    assets = ["bonds", "gold", "stocks", "land"][: rng.integers(3, 5)]
    least = rng.choice([0, 0, -0.2])
    share = model.add_variables("share", assets, lower=least, upper=rng.choice([0.6, 1]))
    model.add_row("invested", sum(share), lower=1, upper=1)
    if least == 0 and rng.random() < 0.25:
        held = model.add_variables("held", assets, **BINARY)
        model.add_row("few_assets", sum(held), upper=2)
        for amount, switch in zip(share, held, strict=True):
            model.add_link(amount, switch, big_m=1)
    if rng.random() < 0.6:
        turnover = model.add_convex_term("turnover", ConvexTerm("abs", [each - 1 / len(assets) for each in share]))
        if model.links or rng.random() < 0.5:
            model.cost += _numbers(rng, 0.05, 1) * turnover
        else:
            model.add_row("little_trading", turnover, upper=_numbers(rng, 0.1, 0.6))
    if rng.random() < 0.6:
        exposures = [dot(row, share) for row in _numbers(rng, -1, 2, (len(assets), len(assets)))]
        kind = rng.choice(["squares", "quadratic_form", "norm"]).item()
        model.cost += _numbers(rng, 0.1, 2) * model.add_convex_term("spread", ConvexTerm(kind, exposures))

    samples = rng.normal(1, 2, (uncertainty.sample_count(rng), len(assets)))
    returns = uncertainty.around(rng, "returns", assets, samples)
    loss = [[_linear(assets, [-each for each in share])]]
    model.cost += model.add_block("risk", Block(returns, loss, level=_level(rng)))
    if rng.random() < 0.25:
        model.cost += 0.5 * model.add_block("tail", Block(returns, loss, level=0.8))
    return [Block(returns, loss)]


def newsvendor(model: Description, rng: Generator) -> list[Block]:
    """Stock several items, with one block for all or one for each."""
    items = ["bread", "milk", "eggs"][: rng.choice([1, 2, 2, 3])]
    order = model.add_variables("order", items, is_integer=rng.random() < 0.2)
    if rng.random() < 0.6:
        model.add_row("shelf", dot(_numbers(rng, 0.5, 1.5, len(items)), order), upper=6 * len(items))
    model.cost = dot(_numbers(rng, 0.1, 1, len(items)), order)

    mismatches = []
    shortages = []
    for item, stock in zip(items, order, strict=True):
        holding = _numbers(rng, 0.1, 2)
        shortage = _numbers(rng, 1, 6)
        left_over = Piece({item: -holding * ONE}, holding * stock)
        mismatches.append([left_over, Piece({item: shortage * ONE}, -shortage * stock)])
        shortages.append([Piece({item: ONE}, -stock), Piece({})])

    level = _level(rng)
    if rng.random() < 0.6:
        demand = uncertainty.positive_samples(rng, "demand", items)
        model.cost += model.add_block("risk", Block(demand, mismatches, level=level))
        largest_shortage = [piece for piece, _ in shortages] + [Piece({}, -ONE)]
        return [Block(demand, [largest_shortage])]
    for item, mismatch in zip(items, mismatches, strict=True):
        demand = uncertainty.positive_samples(rng, "demand", [item])
        model.cost += model.add_block("risk", Block(demand, [mismatch], level=level), index=item)
    return [Block(demand, [shortages[-1]])]


def facilities(model: Description, rng: Generator) -> list[Block]:
    """Open sites at fixed costs, and serve customers from them at uncertain costs."""
    sites = ["port", "city", "plain"][: rng.integers(2, 4)]
    demands = {customer: int(rng.integers(1, 8)) for customer in ["mill", "shop"]}
    is_exact = rng.random() < 0.5
    is_open = model.add_variables("is_open", sites, **BINARY)
    model.cost = dot(_numbers(rng, 2, 25, len(sites)), is_open)

    shipments = []
    for customer, demand in demands.items():
        ship = model.add_variables("ship", [(site, customer) for site in sites])
        model.add_row("served", sum(ship), lower=demand, upper=demand if is_exact else math.inf)
        model.cost += dot(_numbers(rng, 0.2, 5, len(sites)), ship)
        shipments.append(ship)
    outputs = [sum(from_site) for from_site in zip(*shipments, strict=True)]
    for output, switch in zip(outputs, is_open, strict=True):
        model.add_link(output, switch, big_m=sum(demands.values()) if is_exact else AMPLE_AMOUNT)

    loss = [[_linear(sites, outputs)]]
    unit_costs = uncertainty.positive_samples(rng, "unit_cost", sites)
    model.cost += model.add_block("risk", Block(unit_costs, loss, level=_level(rng)))
    return [Block(uncertainty.positive_samples(rng, "emission", sites), loss)]


def production(model: Description, rng: Generator) -> list[Block]:
    """Make whole numbers of products at uncertain margins, with overtime for hire."""
    products = ["chairs", "desks", "beds"][: rng.integers(2, 4)]
    make = model.add_variables("make", products, is_integer=True)
    overtime = model.add_variable("overtime", upper=5)
    model.add_row("labour", dot(_numbers(rng, 1, 4, len(make)), make) - overtime, upper=rng.integers(10, 30))
    model.add_row("wood", dot(rng.integers(1, 6, len(make)), make), upper=rng.integers(15, 40))
    model.add_row("contract", sum(make), lower=2)
    if rng.random() < 0.2:
        change = model.add_convex_term("change", ConvexTerm("norm", [each - 2 for each in make]))
        model.add_row("little_change", change, upper=_numbers(rng, 1.5, 4))

    margins = uncertainty.positive_samples(rng, "margin", products)
    loss = [[_linear(products, [-each for each in make])]]
    model.cost = _numbers(rng, 0.5, 3) * overtime + model.add_block("risk", Block(margins, loss, level=_level(rng)))
    return [Block(uncertainty.positive_samples(rng, "hours", products), [[_linear(products, make)]])]


def two_stage(model: Description, rng: Generator) -> list[Block]:
    """Make now, and rush the rest once demand is known: in any amount, in whole trucks, or after a setup."""
    demands = _numbers(rng, 2, 20, rng.integers(2, 6))
    recourse = rng.choice(["continuous", "continuous", "trucks", "setup"])
    make = model.add_variable("make", upper=rng.choice([12, math.inf]), is_integer=rng.random() < 0.2)
    rush_price = _numbers(rng, 1.5, 5)
    holding = _numbers(rng, 0.1, 1)

    losses = []
    for scenario, demand in enumerate(demands):
        rush = model.add_variable("rush", scenario, is_integer=recourse == "trucks")
        amount = 4 * rush if recourse == "trucks" else rush
        spare = model.add_variable("spare", scenario)
        model.add_row("balance", make + amount - spare, lower=demand, upper=demand)
        loss = rush_price * amount + holding * spare
        if recourse == "setup":
            set_up = model.add_variable("set_up", scenario, **BINARY)
            model.add_link(rush, set_up, big_m=AMPLE_AMOUNT)
            loss += 6 * set_up
        losses.append(loss)

    scenarios = uncertainty.scenarios(rng, len(demands))
    model.cost = make + model.add_block("risk", Block(scenarios, scenarios=losses, level=_level(rng)))
    return [Block(scenarios, scenarios=losses)]


def regression(model: Description, rng: Generator) -> list[Block]:
    """A quantile regression by hand, with free coefficients and perhaps a penalty on them."""
    features = ["age", "size"][: rng.integers(1, 3)]
    coef = model.add_variables("coef", features, lower=-math.inf)
    intercept = model.add_variable("intercept", lower=-math.inf)
    if rng.random() < 0.5:
        kind = rng.choice(["abs", "squares", "norm"]).item()
        model.cost = _numbers(rng, 0.02, 0.3) * model.add_convex_term("penalty", ConvexTerm(kind, coef))

    x = rng.normal(0, 2, (uncertainty.sample_count(rng) + 3, len(features)))
    y = x @ rng.normal(size=len(features)) + rng.normal(3, 1, len(x))
    data = uncertainty.around(rng, "observed", [*features, "y"], np.column_stack([x, y]))

    def residual(factor: float) -> Piece:
        slopes = [-factor * each for each in coef] + [factor * ONE]
        return Piece(dict(zip(data.labels, slopes, strict=True)), -factor * intercept)

    quantile = rng.choice([0.25, 0.5, 0.9])
    pinball = [residual(quantile), residual(quantile - 1)]
    model.cost += model.add_block("risk", Block(data, [pinball], level=_level(rng)))
    return [Block(data, [[residual(1), residual(-1)]])]


FAMILIES = [purchase, portfolio, newsvendor, facilities, production, two_stage, regression]


def _numbers(rng: Generator, low: float, high: float, shape: int | tuple[int, int] | None = None) -> np.ndarray:
    return np.round(rng.uniform(low, high, shape), 2)


def _level(rng: Generator) -> float | None:
    """The level of a CVaR, or None for an expectation."""
    return float(rng.choice([0.5, 0.75, 0.9])) if rng.random() < 0.35 else None


def _linear(labels: Sequence[str], amounts: Sequence[Affine]) -> Piece:
    return Piece(dict(zip(labels, amounts, strict=True)))
