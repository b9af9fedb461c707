"""Checks a portfolio's limits as users give them, and brings them into the order of the assets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.supports import Box, Polyhedron
from dromodels.inputs import Array, InputError, as_array, as_count, as_number, require_non_negative, require_type
from dromodels.labels import Axis, Tagged, checked_vector, is_row, read
from dromodels.problems.portfolio.mandate import Mandate

_FORMS_OF_BOUNDS = (
    "bounds must be a pair (lower, upper), such as (0, 0.2), in which each side is a number, None or one number for "
    "each asset; or else a list, dict or frame with such a pair for each asset"
)


def read_mandate(given: Any, assets: Axis, names: Sequence[str]) -> Mandate:
    """`given` has the arguments of `Portfolio` as its attributes."""
    assets = replace(assets, what="the assets")
    lower, upper = _bounds(given.bounds, assets)
    for asset in np.flatnonzero((lower > upper) | np.isposinf(lower) | np.isneginf(upper)).tolist():
        raise InputError(
            f"bounds leave {names[asset]!r} no share: the lower one is {lower[asset]:g} and the upper one "
            f"{upper[asset]:g}. Swap or correct them."
        )
    costs = _for_each_asset("transaction_costs", given.transaction_costs, assets, default=0.0)
    require_non_negative("transaction_costs", costs)
    if given.previous is None and (costs.any() or given.max_turnover is not None):
        raise InputError(
            f"{'transaction_costs' if costs.any() else 'max_turnover'} needs previous, the allocation that trading "
            "starts from. Give it, with 0 for every asset if you start from cash."
        )
    mandate = Mandate(
        assets=tuple(names),
        lower=lower,
        upper=upper,
        limits=None if given.limits is None else _limits(given.limits, assets),
        previous=None if given.previous is None else _for_each_asset("previous", given.previous, assets, default=0.0),
        max_turnover=None if given.max_turnover is None else as_number("max_turnover", given.max_turnover, 0),
        costs=costs,
        min_return=None if given.min_return is None else as_number("min_return", given.min_return),
        max_assets=None if given.max_assets is None else as_count("max_assets", given.max_assets),
    )
    if mandate.counts_assets and not mandate.allocations().is_bounded:
        raise InputError("max_assets needs bounded positions. Give every asset a lower bound, as in bounds=(-1, None).")
    return mandate


def _for_each_asset(name: str, given: Any, assets: Axis, default: float) -> Array:
    """One number stands for all assets. Only a bound, whose default is infinite, may be infinite."""
    is_bound = bool(np.isinf(default))
    if not (is_row(given) or isinstance(given, Tagged)):
        return np.full(assets.size, as_array(name, default if given is None else given, infinite=is_bound))
    if is_bound and isinstance(given, Mapping):
        given = {asset: default if side is None else side for asset, side in given.items()}
    elif is_bound and isinstance(given, list | tuple):
        given = [default if side is None else side for side in given]
    cells = checked_vector(name, given, infinite=is_bound).along(name, assets, extra=assets.spare).cells
    if len(cells) != assets.size:
        raise InputError(f"{name} has {len(cells)} entries, but needs one for each of the {assets.size} assets.")
    return cells


def _bounds(given: Any, assets: Axis) -> tuple[Array, Array]:
    lower, upper = _sides(given, assets.size)
    return (
        _for_each_asset("the lower side of bounds", lower, assets, default=-np.inf),
        _for_each_asset("the upper side of bounds", upper, assets, default=np.inf),
    )


def _sides(given: Any, n_assets: int) -> tuple[Any, ...]:
    if isinstance(given, Box):
        return given.lower, given.upper
    if hasattr(given, "columns"):
        table = read("bounds", given)
        if table.rows is not None and table.shape[1] == 2:
            return tuple(Tagged(side, (table.rows,)) for side in table.cells.T)
    if isinstance(given, Mapping) and all(map(_is_pair, given.values())):
        return {asset: low for asset, (low, _) in given.items()}, {asset: high for asset, (_, high) in given.items()}
    if not isinstance(given, list | tuple | np.ndarray) or not np.iterable(given):
        raise InputError(f"{_FORMS_OF_BOUNDS}, but it is {given!r:.60}.")
    if _lists_pairs(given, n_assets):
        return [low for low, _ in given], [high for _, high in given]
    if len(given) != 2:
        raise InputError(f"{_FORMS_OF_BOUNDS}, but it has {len(given)} entries for {n_assets} assets.")
    return given[0], given[1]


def _is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and np.shape(item) == (2,) and not read("", item).is_labelled


def _lists_pairs(given: Any, n_assets: int) -> bool:
    """Whether there is a pair for each asset. With two assets, only the kinds of bracket can tell."""
    if len(given) != n_assets or not all(map(_is_pair, given)):
        return False
    if n_assets != 2:
        return True
    are_tuples = [isinstance(item, tuple) for item in given]
    if isinstance(given, tuple) and not any(are_tuples):
        return False
    if isinstance(given, list) and all(are_tuples):
        return True
    raise InputError(
        "bounds could be the two sides, or a pair for each of the two assets. Write the sides as "
        "([lower, lower], [upper, upper]), or the pairs as [(lower, upper), (lower, upper)]."
    )


def _limits(given: Any, assets: Axis) -> Polyhedron:
    require_type("limits", given, Polyhedron, "dm.Polyhedron(matrix, bound), for matrix @ allocation <= bound")
    limits = given.in_order_of(assets, "the matrix of limits")
    if limits.matrix.shape[1] != assets.size:
        raise InputError(
            f"limits has {limits.matrix.shape[1]} columns, but needs one for each of the {assets.size} assets."
        )
    return limits
