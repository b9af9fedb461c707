"""Ways to rewrite a model that cannot change its answer."""

import copy
import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from benchmarks.reliability.user_models.description import Affine, Description, Row, Symbol

# Each rewrite that fits the model is applied with this chance, so most models get three to five.
CHANCE = 0.3
UNIX_TIME = 1_700_000_000


@dataclass
class Variant:
    """A description with idle parts added, and how to write it down.

    A variable's value in the clean description is `units` times its written value, less its `shifts`.
    The written cost is `cost_factor` times the sum of the clean cost and `constant`.
    """

    description: Description
    applied: list[str] = field(default_factory=list)
    units: dict[Symbol, float] = field(default_factory=dict)
    shifts: dict[Symbol, float] = field(default_factory=dict)
    constant: float = 0.0
    cost_factor: float = 1.0
    row_factors: list[float] = field(default_factory=list)
    sample_offsets: dict[tuple[str, str], float] = field(default_factory=dict)
    column_order_seed: int | None = None
    label_order_seed: int | None = None
    declaration_order_seed: int | None = None

    def rows(self) -> list[Row]:
        """The rows that are written, in the order of `row_factors`."""
        return self.description.rows + self.description.link_rows() + self.description.definition_rows()

    def clean_value(self, symbol: Symbol, written: float) -> float:
        return self.units.get(symbol, 1.0) * written - self.shifts.get(symbol, 0.0)

    def clean_cost(self, written: float) -> float:
        return written / self.cost_factor - self.constant


def rewrite(clean: Description, seed: int, allowed: Collection[str]) -> Variant:
    """Each rewrite has a random stream of its own, so that leaving one out does not redraw the others."""
    variant = Variant(copy.deepcopy(clean))
    for number, (name, apply) in enumerate(REWRITES.items(), start=1):
        rng = np.random.default_rng([seed, number])
        if rng.random() >= _CHANCES.get(name, CHANCE) or name not in allowed:
            continue
        note = apply(variant, rng)
        if note is not None:
            variant.applied.append(f"{name} {note}".strip())
    return variant


# A rewrite changes the variant and returns a note for the report, or returns None if it does not fit the model.


def loose_bounds(variant: Variant, rng: Generator) -> str | None:
    model = variant.description
    bound = _power_of_ten(rng, 6, 30)
    is_common = rng.random() < 0.5
    sizes = []
    for symbol, variable in model.variables.items():
        is_bounded = math.isfinite(variable.lower) and math.isfinite(variable.upper)
        if is_bounded or symbol in model.escaping:
            continue
        sizes.append(bound if is_common else _power_of_ten(rng, 6, 30))
        variable.lower = max(variable.lower, -sizes[-1])
        variable.upper = min(variable.upper, sizes[-1])
    return _span(sizes)


def caps(variant: Variant, rng: Generator) -> str | None:
    """Caps on a weighted sum of the variables, and on some blocks' bounds."""
    model = variant.description
    cap = 1e15 if rng.random() < 0.6 else _power_of_ten(rng, 7, 25)
    idle = model.escaping | model.definitions.keys()
    weights = {symbol: float(rng.integers(1, 4)) for symbol in model.variables if symbol not in idle}
    model.add_row("cap", Affine(weights), upper=cap)
    for symbol, block in model.blocks.items():
        if rng.random() < 0.3 and symbol not in model.escaping and block.chance_limit is None:
            model.add_row("cap", Affine({symbol: 1.0}), upper=cap)
    return f"{cap:g}"


def duplicate_rows(variant: Variant, rng: Generator) -> str | None:
    rows = variant.description.rows
    if not rows:
        return None
    rows += [replace(rows[position], name="duplicate") for position in rng.integers(len(rows), size=2)]
    return ""


def implied_rows(variant: Variant, rng: Generator) -> str | None:
    """Sums of two inequalities."""
    model = variant.description
    at_most_zero = [row.body - row.upper for row in model.rows if math.isfinite(row.upper)]
    at_most_zero += [row.lower - row.body for row in model.rows if math.isfinite(row.lower)]
    sums = [first + 2 * second for first, second in itertools.combinations(at_most_zero, 2)]
    sums = [body for body in sums if any(body.terms.values())]
    if not sums:
        return None
    for position in rng.permutation(len(sums))[:2]:
        model.add_row("implied", sums[position], upper=0)
    return ""


def big_m(variant: Variant, rng: Generator) -> str | None:
    links = variant.description.links
    size = _power_of_ten(rng, 4, 12)
    links[:] = [replace(link, big_m=size) for link in links]
    return f"{size:g}" if links else None


def constant(variant: Variant, rng: Generator) -> str | None:
    amount = _large_constant(rng)
    variant.description.cost += amount
    variant.constant += amount
    return f"{amount:g}"


def fixed_constant(variant: Variant, rng: Generator) -> str | None:
    """A constant as a variable, which is fixed or has equal bounds."""
    model = variant.description
    amount = _large_constant(rng)
    model.cost += model.add_variable("overhead", lower=amount, upper=amount, is_fixed=rng.random() < 0.6)
    variant.constant += amount
    return f"{amount:g}"


def defined_constant(variant: Variant, rng: Generator) -> str | None:
    """A constant in the definition of the variable that is optimised, which moves that variable and its bounds."""
    model = variant.description
    symbol = next((symbol for symbol in model.cost.terms if symbol in model.definitions), None)
    if symbol is None:
        return None
    amount = _large_constant(rng)
    model.definitions[symbol] += amount
    model.variables[symbol].lower += amount
    model.variables[symbol].upper += amount
    variant.shifts[symbol] = amount
    variant.constant += model.cost.terms[symbol] * amount
    return f"{amount:g}"


def objective_scale(variant: Variant, rng: Generator) -> str | None:
    variant.cost_factor = _factor(rng)
    return f"{variant.cost_factor:.0e}"


def row_scales(variant: Variant, rng: Generator) -> str | None:
    variant.row_factors = [_factor(rng) for _ in variant.rows()]
    return _span(variant.row_factors)


def units(variant: Variant, rng: Generator) -> str | None:
    variables = variant.description.variables
    variant.units = {symbol: _factor(rng) for symbol, variable in variables.items() if not variable.is_integer}
    return _span(variant.units.values())


def sample_offset(variant: Variant, rng: Generator) -> str | None:
    """An offset in one column of the samples, which the loss takes off again."""
    uncertainties = [block.uncertainty for block in variant.description.blocks.values()]
    columns = [(each.name, label) for each in uncertainties for label in each.labels]
    if not columns:
        return None
    offset = UNIX_TIME if rng.random() < 0.3 else _power_of_ten(rng, 3, 9)
    variant.sample_offsets[columns[rng.integers(len(columns))]] = offset
    return f"{offset:g}"


def shuffled_columns(variant: Variant, rng: Generator) -> str | None:
    """The samples as a data frame whose columns are not in the order of the uncertain Params."""
    variant.column_order_seed = int(rng.integers(2**32))
    return ""


def shuffled_labels(variant: Variant, rng: Generator) -> str | None:
    """Weights, units, supports and cost matrices as pandas objects, each in an order of its own."""
    variant.label_order_seed = int(rng.integers(2**32))
    return ""


def shuffled_declarations(variant: Variant, rng: Generator) -> str | None:
    variant.declaration_order_seed = int(rng.integers(2**32))
    return ""


# Those that add rows or variables come before those that scale them.
REWRITES = {
    each.__name__: each
    for each in [
        duplicate_rows,
        implied_rows,
        loose_bounds,
        caps,
        big_m,
        constant,
        fixed_constant,
        defined_constant,
        objective_scale,
        row_scales,
        units,
        sample_offset,
        shuffled_columns,
        shuffled_labels,
        shuffled_declarations,
    ]
}
# Higher for the commonest in practice and for big-M, which few models have. Two constants share one chance.
_CHANCES = {"big_m": 0.5, "loose_bounds": 0.45, "units": 0.4, "constant": 0.15, "fixed_constant": 0.15}


def _power_of_ten(rng: Generator, least: int, most: int) -> float:
    return 10.0 ** int(rng.integers(least, most + 1))


def _large_constant(rng: Generator) -> float:
    return float(rng.choice([-1, 1, 1])) * _power_of_ten(rng, 4, 9)


def _factor(rng: Generator) -> float:
    return _power_of_ten(rng, -6, 6) if rng.random() < 0.5 else 10 ** rng.uniform(-6, 6)


def _span(numbers: Collection[float]) -> str | None:
    return f"{min(numbers):.0e}..{max(numbers):.0e}" if numbers else None
