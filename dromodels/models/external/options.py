"""The options for one run of a solver: ours, unless the user's say otherwise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.models.external.dialects import Dialect

# The solver gets this share of the gap. The rest is for its tolerances, and for its measuring against more than we do.
_GAP_SHARE = 0.5
# Some solvers take a limit of 0 for none, or refuse it.
_LEAST_SECONDS = 1e-3


class Controls(Protocol):
    """What the caller of `dm.solve` asked for."""

    @property
    def deadline(self) -> Deadline: ...

    @property
    def gap(self) -> float: ...

    @property
    def solver_options(self) -> Mapping[str, Any] | None: ...

    @property
    def tee(self) -> bool: ...


@dataclass(frozen=True)
class Options:
    """`passed` goes to the solver. The other fields say what it amounts to.

    `error` is the loosest tolerance by which the bound can be too high. `is_loosened` if the user's gap is the wider.
    """

    passed: dict[str, Any]
    seconds: float | None
    gap: float
    absolute_gap: float
    error: float
    is_loosened: bool
    tee: bool

    @classmethod
    def of(cls, dialect: Dialect, own_options: Mapping[str, Any], controls: Controls) -> "Options":
        """`own_options` are those that the solver object holds."""
        our_gap = _GAP_SHARE * controls.gap
        gaps = {name: value for name, value in [(dialect.gap, our_gap), (dialect.absolute_gap, 0.0)] if name}
        ours = {**gaps, **dialect.tolerances, **dialect.settings}
        given = {**own_options, **(controls.solver_options or {})}
        chosen = {dialect.our_name(name): value for name, value in given.items()}
        passed = {name: value for name, value in ours.items() if name not in chosen} | given

        def in_force(name: str | None, default: float = 0.0) -> float:
            return default if name is None else _as_float(name, chosen.get(name, ours.get(name, default)))

        seconds = None
        if controls.deadline.remaining < math.inf:
            seconds = max(min(controls.deadline.remaining, in_force(dialect.time_limit, math.inf)), _LEAST_SECONDS)
            seconds = math.ceil(seconds) if dialect.counts_whole_seconds else seconds
        if seconds is not None and dialect.time_limit is not None:
            spellings = [name for name in given if dialect.our_name(name) == dialect.time_limit]
            passed |= dict.fromkeys(spellings or [dialect.time_limit], seconds)
        gap = in_force(dialect.gap)
        absolute_gap = in_force(dialect.absolute_gap)
        error = max([dialect.error, *(abs(in_force(name)) for name in dialect.tolerances)])
        is_loosened = max(gap, absolute_gap) > controls.gap
        return cls(passed, seconds, gap, absolute_gap, error, is_loosened, controls.tee)


def _as_float(name: str, value: Any) -> float:
    """Pyomo's options may be text, as they are on its command line."""
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"The solver's option {name} must be a number, but it is {value!r:.60}.") from None
