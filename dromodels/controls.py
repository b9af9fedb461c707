"""The gap, the solver's options and the display of the solve that is running.

The driver makes one `Controls` current, so that the code between it and a solver need not pass them on.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from dromodels.progress import Bounds, Progress

DEFAULT_GAP = 1e-6
# Bounds that agree this well differ by rounding, so no further solver is asked for the sake of a smaller gap.
FINEST_GAP = 1e-12
# Branch and bound stops at this share of a loose gap, which leaves the rest to the certificate.
_SOLVER_SHARE = 0.9
# Branch and bound always stops at this gap, so that is not early.
SOLVER_GAP = 1e-8


@dataclass
class EarlyStop:
    """Lets branch and bound stop at a loose `gap`, or not at all if that is 0.

    It measures its gap against the whole objective, and the judge only against the part that a decision can change.
    So `reached`, the gap at which it last stopped early, may prove too wide.
    """

    gap: float = 0.0
    reached: float | None = None

    @classmethod
    def for_gap(cls, gap: float) -> "EarlyStop":
        return cls(_SOLVER_SHARE * gap if gap > DEFAULT_GAP else 0.0)

    def allows(self, lower: float, upper: float) -> bool:
        """Whether a search with these bounds may stop early. If so, it is taken to."""
        if not SOLVER_GAP * abs(upper) < upper - lower <= self.gap * abs(upper) < math.inf:
            return False
        self.reached = (upper - lower) / abs(upper)
        return True

    def tighten(self, excess: float) -> None:
        """The judge's gap was `excess` times the one asked for. Aim at half of that one next."""
        assert self.reached is not None
        self.gap = self.reached / excess / 2
        self.reached = None


@dataclass(frozen=True)
class BranchAndBound:
    """`solve` is called as HiGHS's is. Its bounds may lie this relative `error` below an optimum that it has found."""

    solve: Callable[..., Any]
    error: float = 0.0


@dataclass(frozen=True)
class Controls:
    """`gap` is the largest that counts as optimal. It has no part in any check of feasibility.

    `options` are for the back end named `solver`. `notes` collects what back ends have to tell the user.
    `branch_and_bound` takes the place of HiGHS's. `n_workers` solve a second stage's subproblems.
    """

    gap: float = DEFAULT_GAP
    solver: Any = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)
    early_stop: EarlyStop = field(default_factory=EarlyStop)
    notes: list[str] = field(default_factory=list)
    branch_and_bound: BranchAndBound | None = None
    n_workers: int = 1
    # Whether the integers only count what is held. HiGHS's cuts then gain little, so our own tree goes on for longer.
    only_counts: bool = False

    def options_for(self, backend: str) -> Mapping[str, Any]:
        return self.options if self.solver == backend else {}

    def for_checking(self) -> "Controls":
        """For the programs that a judge solves itself: silent, and without the user's options."""
        return Controls(self.gap, early_stop=EarlyStop(self.early_stop.gap), n_workers=self.n_workers)


_OUTSIDE_A_SOLVE = Controls()
_CURRENT = ContextVar("controls", default=_OUTSIDE_A_SOLVE)


def current_controls() -> Controls:
    return _CURRENT.get()


def is_solving() -> bool:
    return _CURRENT.get() is not _OUTSIDE_A_SOLVE


@contextmanager
def controlled_by(controls: Controls) -> Iterator[None]:
    token = _CURRENT.set(controls)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def report_round(lower: float, upper: float) -> None:
    """Show a route's bounds on the minimised objective after one of its rounds. They prove nothing."""
    width = max(upper - lower, 0.0)
    gap = width / max(abs(lower), abs(upper)) if 0 < width < math.inf else width
    current_controls().progress.bounds(Bounds(lower, upper, gap), "round")
