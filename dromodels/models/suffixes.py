"""The Suffixes into which solvers write. We fill `dual`, and leave nothing from an earlier solve in any."""

from collections.abc import Mapping
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from dromodels.models.lazy_dual import duals_unseen

# These hold a solver's results even if they are exported too. Any other that is exported may hold the user's own data.
_RESULTS = ("dual", "rc", "slack")


def import_suffixes(model: Any) -> list[Any]:
    """The active ones, those of sub-blocks included."""
    with duals_unseen():
        return [suffix for suffix in model.component_objects(pyo.Suffix, active=True) if suffix.import_enabled()]


def dual_suffixes(model: Any) -> list[Any]:
    return [suffix for suffix in import_suffixes(model) if suffix.local_name == "dual"]


def clear_results(model: Any) -> None:
    """Deactivated blocks count too, since their entries are of a solve in which they took part."""
    if not isinstance(model, BlockData):
        return
    with duals_unseen():
        suffixes = list(model.component_objects(pyo.Suffix))
    for suffix in suffixes:
        if suffix.import_enabled() and (suffix.local_name in _RESULTS or not suffix.export_enabled()):
            suffix.clear()


def load_prices(suffixes: list[Any], prices: Mapping[Any, float]) -> None:
    """Each Suffix gets the constraints of its own block and of the blocks within that."""
    by_block = {id(suffix.parent_block()): suffix for suffix in suffixes}
    for constraint, price in prices.items():
        block = constraint.parent_block()
        while block is not None:
            if id(block) in by_block:
                by_block[id(block)][constraint] = price
            block = block.parent_block()
