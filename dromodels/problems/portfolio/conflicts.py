"""Says why a portfolio has no optimum: which of its limits cannot be met together."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.deadline import Deadline
from dromodels.problems.portfolio.as_model import highest_mean, refutation
from dromodels.problems.portfolio.mandate import Mandate
from dromodels.results.printing import listed
from dromodels.results.solution import TOLERANCE, Status

_UNBOUNDED = (
    "Ever larger long and short positions lower the value without end. Give bounds, such as bounds=(-1, None), or "
    "raise the radius or the risk aversion."
)
# Each row takes one small solve to rule out.
_MOST_ROWS = 40


def why_no_optimum(status: Status, mandate: Mandate, ambiguity_set: AmbiguitySet, deadline: Deadline) -> str:
    return _UNBOUNDED if status == Status.UNBOUNDED else _why_infeasible(mandate, ambiguity_set, deadline)


def _why_infeasible(mandate: Mandate, ambiguity_set: AmbiguitySet, deadline: Deadline) -> str:
    """Names limits that conflict, none of which is needless. Each is dropped in turn, for good if the rest conflict."""
    conflicting = mandate
    for changes in _relaxations(mandate):
        relaxed = _relaxed(conflicting, **changes)
        is_stated = relaxed.allocations().is_bounded or not relaxed.counts_assets
        if is_stated and not deadline.passed and refutation(relaxed, ambiguity_set, deadline):
            conflicting = relaxed
    names = list(_names(conflicting))
    is_one = len(names) == 1 and (conflicting.limits is None or len(conflicting.row_labels) == 1)
    conflict = f"{names[0]}. Relax that" if is_one else f"all of: {'; '.join(names)}. Relax one of them"
    note = f"No allocation that sums to 1 meets {conflict}."
    highest = None if conflicting.min_return is None else highest_mean(mandate, ambiguity_set, deadline)
    if highest is None or highest.status != Status.OPTIMAL:
        return note
    return f"{note} Under this ball and all the other limits, no worst-case mean return is above {highest.value:.6g}."


def _relaxations(mandate: Mandate) -> Iterator[dict[str, Any]]:
    """The limits that take longest to solve with go first."""
    for name in ("max_assets", "min_return", "max_turnover", "limits"):
        if getattr(mandate, name) is not None:
            yield {name: None}
    if len(mandate.row_labels) <= _MOST_ROWS:
        yield from ({"without_row": label} for label in mandate.row_labels)
    yield {"upper": np.full(len(mandate.assets), np.inf)}
    yield {"lower": np.full(len(mandate.assets), -np.inf)}


def _relaxed(mandate: Mandate, without_row: Any = None, **changes: Any) -> Mandate:
    if without_row is not None and mandate.limits is not None:
        kept = [row for row, label in enumerate(mandate.row_labels) if label != without_row]
        changes["limits"] = mandate.limits.with_rows(kept) if kept else None
    return replace(mandate, **changes)


def _names(mandate: Mandate) -> Iterator[str]:
    if np.isfinite(mandate.lower).any():
        yield "the lower bounds" if mandate.lower.any() else "the lower bounds of 0"
    if np.isfinite(mandate.upper).any():
        total = mandate.upper.sum()
        yield f"the upper bounds, which sum to {total:g}" if total < 1 else "the upper bounds"
    if mandate.limits is not None:
        yield f"limits[{listed(map(repr, mandate.row_labels))}]"
    for name in ("max_turnover", "min_return", "max_assets"):
        if getattr(mandate, name) is not None:
            yield f"{name} = {getattr(mandate, name):g}" + (
                _turnover_to_invest(mandate) if name == "max_turnover" else ""
            )


def _turnover_to_invest(mandate: Mandate) -> str:
    """Words to add if the limit does not even let the shares reach a sum of 1, as when they start from cash."""
    allocations = mandate.allocations()
    total = allocations.previous.sum()
    needed = abs(1 - total)
    return (
        f", since it takes {needed:g} to get there from a sum of {total:g}"
        if needed > allocations.max_turnover + TOLERANCE
        else ""
    )
