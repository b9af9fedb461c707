"""What every solve returns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from dromodels.controls import current_controls
from dromodels.inputs import store
from dromodels.results.balls_in_use import BallInUse, ball_rows
from dromodels.results.distribution import Distribution
from dromodels.results.labelled import FrozenDict, Labelled
from dromodels.results.printing import aligned, html_table, significant

# The relative error that checks allow, whatever the gap: in a constraint, or between two values that should agree.
TOLERANCE = 1e-6
# What a sum of floating-point terms can be off by, over the sum of their magnitudes.
ROUNDING = 1e-14
# A loss that is 0 everywhere has no size, and its bounds differ by the least price that we try.
LEAST_SCALE = 1e-250
# A decision is printed with this many. Later ones show only where the solver stopped.
DECISION_DIGITS = 7


class Status(StrEnum):
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INACCURATE = "inaccurate"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    TIME_LIMIT = "time_limit"


def decision_rows(decision: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, str, float]]:
    """The name, the labels and the value of each number in a decision."""
    if isinstance(decision, Mapping | Labelled):
        for key, value in decision.items():
            labels = key if isinstance(key, tuple) else (key,)
            yield from decision_rows(value, (*path, *labels))
    else:
        yield str(path[0]), ", ".join(map(str, path[1:])), decision


def entry_name(name: str, label: str) -> str:
    return f"{name}[{label}]" if label else name


def relative_gap(lower: float, upper: float, size: float) -> float:
    """upper − lower over the largest of either bound's size and `size`."""
    if not (math.isfinite(lower) and math.isfinite(upper)):
        return math.inf
    return 0.0 if upper == lower else (upper - lower) / max(abs(lower), abs(upper), size, LEAST_SCALE)


def proved_gap(gap: float) -> float:
    """What a relative gap proves, given that it is negative if the bounds cross.

    They cross by rounding, and are no more exact than that. If they cross by more, the lower one is wrong.
    """
    if not gap >= -TOLERANCE:
        return math.inf
    return 0.0 if -current_controls().gap <= gap <= 0 else abs(gap)


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A decision with bounds on the optimal value. `optimal` needs `gap` to be at most the one asked for.

    `balls` has the ball and the support that it was found under; for a model, those of each block.
    """

    status: Status
    lower: float = -math.inf
    upper: float = math.inf
    value: float = math.nan
    gap: float = math.inf
    decision: Mapping[str, Any] = field(default_factory=dict)
    distribution: Distribution | None = None
    solver: str = ""
    notes: tuple[str, ...] = ()
    balls: tuple[BallInUse, ...] = ()

    def __post_init__(self) -> None:
        store(self, decision=FrozenDict(self.decision), notes=tuple(dict.fromkeys(self.notes)))
        if not self.balls and self.distribution is not None:
            store(self, balls=(BallInUse.of(self.distribution.ambiguity_set, self.distribution.columns),))

    @classmethod
    def on_scale(cls, lower: float, upper: float, scale: float, **fields: Any) -> "Solution":
        """The solution of a minimisation whose gap is upper − lower over `scale`."""
        lower = -math.inf if math.isnan(lower) else float(lower)
        upper = math.inf if math.isnan(upper) else float(upper)
        if abs(upper) < LEAST_SCALE:
            upper = 0.0
        gap = (upper - lower) / max(scale, LEAST_SCALE) if math.isfinite(upper - lower) else math.inf
        gap = proved_gap(gap)
        if gap == math.inf and upper < lower:
            lower = -math.inf
        status = Status.OPTIMAL if gap <= current_controls().gap else Status.INACCURATE
        return cls(status, lower=min(lower, upper), upper=upper, value=upper, gap=gap, **fields)

    def negated(self) -> "Solution":
        """The same solution for the maximisation of minus the objective."""
        # Subtracting from 0, unlike negating, never gives −0.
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
        lines += [(entry_name(name, label), significant(value, DECISION_DIGITS)) for name, label, value in rows[:most]]
        if len(rows) > most:
            lines.append(("...", f"{len(rows) - most} more numbers"))
        lines += ball_rows(self.balls)
        if self.distribution is not None:
            lines.append(("worst case", str(self.distribution)))
        return lines + [("note", note) for note in self.notes]

    def __repr__(self) -> str:
        return aligned(self.summary())

    def _repr_html_(self) -> str:
        return html_table(self.summary())
