"""What every solve returns."""

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NoReturn

import numpy as np

from dromodels.inputs import Array, store
from dromodels.results.distribution import Distribution

TOLERANCE = 1e-6
# What a sum of floating-point terms can be off by, over the sum of their magnitudes.
ROUNDING = 1e-14
# A loss that is 0 everywhere has no size, and its bounds differ by the least price that we try.
_NOTHING = 1e-250


class Status(StrEnum):
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INACCURATE = "inaccurate"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    TIME_LIMIT = "time_limit"


class Labelled(np.ndarray):
    """A read-only array that can also be indexed by label, like a dict: `coef["income"]`.

    `labels` has one tuple for each axis. Arithmetic and slices give plain arrays.
    """

    labels: tuple[tuple[Any, ...], ...] = ()

    def __new__(cls, values: Any, *labels: Sequence[Any]) -> "Labelled":
        array = np.array(values, dtype=float).view(cls)
        array.labels = tuple(map(tuple, labels))
        array.flags.writeable = False
        return array

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return np.asarray(self)[key]
        for label, value in self.items():
            if str(label) == key:
                return value
        raise KeyError(key)

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __reduce__(self) -> Any:
        return Labelled, (np.asarray(self), *self.labels)

    def __deepcopy__(self, memo: Any) -> "Labelled":
        return Labelled(self, *self.labels)

    def __repr__(self) -> str:
        return repr(self.to_dict() if self.labels else np.asarray(self))

    __str__ = __repr__

    def items(self) -> Iterator[tuple[Any, Any]]:
        for label, value in zip(self.labels[0], np.asarray(self), strict=True):
            yield label, Labelled(value, *self.labels[1:]) if self.ndim > 1 else float(value)

    def to_dict(self) -> dict[Any, Any]:
        return {label: value.to_dict() if self.ndim > 1 else value for label, value in self.items()}


class FrozenDict(dict[Any, Any]):
    """A dict that cannot be changed, and pickles."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A solution cannot be changed. Copy its decision with dict(...) first.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> Any:
        return FrozenDict, (dict(self),)


def decision_rows(decision: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, str, float]]:
    """The name, the labels and the value of each number in a decision."""
    if isinstance(decision, Mapping | Labelled):
        for key, value in decision.items():
            yield from decision_rows(value, (*path, *key) if isinstance(key, tuple) else (*path, key))
    else:
        yield str(path[0]), ", ".join(map(str, path[1:])), decision


def relative_gap(lower: float, upper: float, size: float) -> float:
    """upper − lower over the largest of either bound's size and `size`."""
    if not (math.isfinite(lower) and math.isfinite(upper)):
        return math.inf
    return 0.0 if upper == lower else (upper - lower) / max(abs(lower), abs(upper), size, _NOTHING)


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A decision with bounds on the optimal value. `optimal` means that `gap` is at most 1e-6."""

    status: Status
    lower: float = -math.inf
    upper: float = math.inf
    value: float = math.nan
    gap: float = math.inf
    decision: Mapping[str, Any] = field(default_factory=dict)
    distribution: Distribution | None = None
    solver: str = ""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        store(self, decision=FrozenDict(self.decision), notes=tuple(dict.fromkeys(self.notes)))

    @classmethod
    def between(cls, lower: float, upper: float, size: float, **fields: Any) -> "Solution":
        """The solution that these bounds justify. `size` is the size of the loss."""
        scale = max((abs(bound) for bound in (lower, upper) if math.isfinite(bound)), default=0.0)
        return cls.on_scale(lower, upper, max(scale, size), **fields)

    @classmethod
    def on_scale(cls, lower: float, upper: float, scale: float, **fields: Any) -> "Solution":
        """The solution of a minimisation whose gap is upper − lower over `scale`."""
        lower = -math.inf if math.isnan(lower) else float(lower)
        upper = math.inf if math.isnan(upper) else 0.0 if abs(upper) < _NOTHING else float(upper)
        gap = (upper - lower) / max(scale, _NOTHING) if math.isfinite(upper - lower) else math.inf
        # Bounds cross by rounding. If they cross by more, the one that no decision attains is wrong.
        if gap < -TOLERANCE:
            lower = -math.inf
            gap = math.inf
        status = Status.OPTIMAL if gap <= TOLERANCE else Status.INACCURATE
        return cls(status, min(lower, upper), upper, upper, max(gap, 0.0), **fields)

    def negated(self) -> "Solution":
        """The same solution for the maximisation of minus the objective."""
        return replace(self, lower=0.0 - self.upper, upper=0.0 - self.lower, value=0.0 - self.value)

    def to_frame(self) -> Any:
        """The decision as a data frame, one number a row."""
        import pandas as pd

        return pd.DataFrame(decision_rows(self.decision), columns=["name", "label", "value"])

    def summary(self, most: int = 40) -> list[tuple[str, str]]:
        """The solution as (heading, text) pairs, with at most `most` numbers of the decision."""
        lines = [("status", f"{self.status} ({self.solver})")]
        if not math.isnan(self.value):
            lines.append(("value", f"{self.value:.10g}"))
            lines.append(("bounds", f"[{self.lower:.10g}, {self.upper:.10g}], gap {self.gap:.1e}"))
        rows = list(decision_rows(self.decision))
        lines += [(f"{name}[{label}]" if label else name, f"{value:.10g}") for name, label, value in rows[:most]]
        if len(rows) > most:
            lines.append(("...", f"{len(rows) - most} more numbers"))
        if self.distribution is not None:
            lines.append(("worst case", str(self.distribution)))
        return lines + [("note", note) for note in self.notes]

    def __repr__(self) -> str:
        return aligned(self.summary())

    def _repr_html_(self) -> str:
        return html_table(self.summary())


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Rows of text in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of text as a table whose first column holds the headings."""
    body = "".join(
        f'<tr><th style="text-align:left">{html.escape(heading)}</th>'
        + "".join(f'<td style="text-align:left">{html.escape(cell)}</td>' for cell in cells)
        + "</tr>"
        for heading, *cells in rows
    )
    return f"<table>{body}</table>"
