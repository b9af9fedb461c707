"""The limits on a portfolio and its trading costs, as numbers in the order of the assets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.supports import Polyhedron
from dromodels.inputs import Array
from dromodels.models.naming import labels_for
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.structured.allocations import Allocations, Rows

# What an interior-point method leaves in an asset that is not held, or between a share and its bound.
_NEGLIGIBLE_SHARE = 1e-9
# A row whose terms are all 0 may be off by what this share of the portfolio would add to it, times the tolerance.
_SMALL_SHARE = 1e-2


@dataclass(frozen=True, eq=False)
class Mandate:
    """The fields are those of `Portfolio`. None is no limit."""

    assets: Sequence[str]
    lower: Array
    upper: Array
    limits: Polyhedron | None
    previous: Array | None
    max_turnover: float | None
    costs: Array
    min_return: float | None
    max_assets: int | None

    def as_arguments(self) -> dict[str, Any]:
        return {
            "bounds": (self.lower, self.upper),
            "limits": self.limits,
            "previous": self.previous,
            "max_turnover": self.max_turnover,
            "transaction_costs": self.costs,
            "min_return": self.min_return,
            "max_assets": self.max_assets,
        }

    @property
    def has_own_bounds(self) -> bool:
        return bool(self.lower.any() or np.isfinite(self.upper).any())

    @property
    def counts_assets(self) -> bool:
        return self.max_assets is not None and self.max_assets < len(self.assets)

    @property
    def is_plain(self) -> bool:
        """Whether every long-only allocation is allowed, and free of cost."""
        has_others = any(each is not None for each in (self.limits, self.max_turnover, self.min_return))
        return not (self.has_own_bounds or has_others or self.counts_assets or self.costs.any())

    @property
    def rows(self) -> Rows:
        if self.limits is None:
            return Rows(np.zeros((0, len(self.assets))), np.zeros(0))
        return Rows(self.limits.matrix, self.limits.bound)

    @property
    def row_labels(self) -> list[Any]:
        return [] if self.limits is None else labels_for(self.limits.row_labels, len(self.limits.bound))

    def allocations(self) -> Allocations:
        """All but `min_return`, which depends on the ball, and `max_assets`, which is not convex."""
        previous = np.zeros(len(self.assets)) if self.previous is None else self.previous
        max_turnover = math.inf if self.max_turnover is None else self.max_turnover
        return Allocations(self.lower, self.upper, self.rows, previous, self.costs, max_turnover)

    def trading_cost(self, allocation: Array) -> float:
        return self.allocations().trading_cost(allocation) if self.costs.any() else 0.0

    def tidied(self, allocation: Array) -> Array:
        """A solver's allocation without its negligible shares and trades, within the bounds, and summing to 1."""
        if self.is_plain:
            allocation = np.where(allocation > _NEGLIGIBLE_SHARE, allocation, 0.0)
            return allocation / allocation.sum() if allocation.any() else np.full(len(allocation), 1 / len(allocation))
        is_free = np.ones(len(allocation), bool)
        for mark in (self.allocations().previous, 0.0, self.lower, self.upper):
            is_near = np.abs(allocation - mark) <= _NEGLIGIBLE_SHARE
            allocation = np.where(is_near, mark, allocation)
            is_free &= ~is_near
        allocation = np.clip(allocation, self.lower, self.upper)
        missing = 1 - allocation.sum()
        room = is_free * np.minimum(self.upper - allocation if missing > 0 else allocation - self.lower, 1.0)
        return allocation + missing * room / max(room.sum(), abs(missing)) if room.any() else allocation

    def breaches(self, allocation: Array) -> Iterator[str]:
        """In words, each limit that the allocation breaks, other than `min_return`."""
        if abs(allocation.sum() - 1) > TOLERANCE:
            yield f"its shares sum to {allocation.sum():.7g}, not 1"
        excess = np.maximum(self.lower - allocation, allocation - self.upper)
        if excess.max() > TOLERANCE:
            worst = int(excess.argmax())
            bounds = f"[{self.lower[worst]:g}, {self.upper[worst]:g}]"
            yield f"the share of {self.assets[worst]!r} is {allocation[worst]:.7g}, outside its bounds {bounds}"
        matrix, bound = self.rows
        sizes = np.abs(matrix) @ np.abs(allocation) + _SMALL_SHARE * np.abs(matrix).max(axis=1)
        for row in np.flatnonzero(matrix @ allocation - bound > TOLERANCE * sizes):
            yield f"row {self.row_labels[row]!r} of limits is {matrix[row] @ allocation:.7g}, above {bound[row]:g}"
        turnover = self.allocations().turnover(allocation)
        if self.max_turnover is not None and turnover > self.max_turnover + TOLERANCE:
            yield f"its turnover is {turnover:.7g}, above max_turnover = {self.max_turnover:g}"
        n_held = np.count_nonzero(allocation)
        if self.max_assets is not None and n_held > self.max_assets:
            yield f"it holds {n_held} assets, above max_assets = {self.max_assets}"

    def in_words(self) -> list[str]:
        """What the portfolio must have."""
        words = []
        if self.has_own_bounds:
            is_uniform = (self.lower == self.lower[0]).all() and (self.upper == self.upper[0]).all()
            span = f"from {self.lower[0]:g} to {self.upper[0]:g}" if is_uniform else "within their bounds"
            words.append(f"shares {span}")
        if self.limits is not None:
            count = len(self.limits.bound)
            words.append(f"{count} linear limit{'s' if count != 1 else ''}")
        if self.max_turnover is not None:
            words.append(f"a turnover of at most {self.max_turnover:g}")
        if self.min_return is not None:
            words.append(f"a worst-case mean return of at least {self.min_return:g}")
        if self.max_assets is not None:
            words.append(f"at most {self.max_assets} asset{'s' if self.max_assets != 1 else ''}")
        return words
