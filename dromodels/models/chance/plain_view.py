"""What Pyomo's own solvers, writers and printers see of a chance constraint, where that is not the CVaR's dual."""

from typing import Any

import pyomo.environ as pyo

from dromodels.models.chance.reading import Chance, NoExactForm
from dromodels.models.chance.stating import require_within_limits, state_binary_form, state_rows
from dromodels.solvers.chance.binary_form import binary_form
from dromodels.solvers.chance.quantile_rows import fixed_rows
from dromodels.solvers.chance.region import MissingBound


def exact_form(chance: Chance) -> Any:
    """A block whose big-Ms rest on the variables' own bounds. The model's rows could change unseen."""
    block = pyo.Block(concrete=True, doc="the exact form of the chance constraint")
    if chance.is_one_inequality:
        assert chance.pieces is not None
        state_rows(block, chance, fixed_rows(chance.pieces, chance.quantiles), chance.block.bound)
        return block
    region = chance.own_region()
    try:
        rules = chance.exact_rules(region)
        assert chance.pieces is not None and rules.sufficient is not None
        require_within_limits(chance, rules.sufficient)
        state_binary_form(block, chance, binary_form(chance.pieces, rules.sufficient, chance.quantiles, region))
    except NoExactForm as reason:
        _state_refusal(block, chance, f"{reason} Or use dm.solve with method='auto'")
    except MissingBound as missing:
        _state_refusal(block, chance, f"{chance.described(missing)} for the big-M. Give it one, or use dm.solve")
    else:
        if not rules.is_exact:
            block.doc = "the chance constraint without its support, which is enough for it"
    return block


def _state_refusal(block: Any, chance: Chance, reason: str) -> None:
    """Merely looking at a model must not fail. So a Param without a value stops any solver, and its index says why."""
    block.refused = pyo.Param([reason], mutable=True, doc="why there is no exact form")
    block.cannot_be_stated = pyo.Constraint(expr=chance.block.bound >= block.refused[reason])
