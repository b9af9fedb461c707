"""What the variants have shown so far about the model that the user wrote."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from dromodels.controls import FINEST_GAP, Controls, controlled_by
from dromodels.interfaces import Request
from dromodels.models.chance.reading import Chance
from dromodels.models.chance.stating import state_rows
from dromodels.problems.chance.variants import Forms, Trial, Variants
from dromodels.progress import Bounds, Progress
from dromodels.results.solution import Solution, Status
from dromodels.solvers.chance.quantile_rows import fixed_rows


@dataclass(eq=False)
class Standing:
    """`best` meets every constraint. `bounding` has the best lower bound, from the forms `proof`.

    `verdict` proves that there is no optimum. Of many chance constraints few bind, so a variant states only those
    that are `awake`, and those that are exact as `rows`.
    """

    variants: Variants
    request: Request
    progress: Progress
    best: Trial | None = None
    bounding: Trial | None = None
    verdict: Trial | None = None
    last: Trial | None = None
    proof: Forms = field(default_factory=dict)
    awake: list[Chance] = field(default_factory=list)
    # Why the gap may stay open, in sentences.
    obstacles: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rows: Forms = {
            chance: partial(state_rows, chance=chance, rows=fixed_rows(chance.pieces, chance.quantiles))
            for chance in self.variants.chances
            if chance.pieces is not None and chance.pieces.is_one_inequality
        }
        self.others = [chance for chance in self.variants.chances if chance not in self.rows]

    @property
    def is_finished(self) -> bool:
        is_closed = self.best is not None and self.bounds().status == Status.OPTIMAL
        return is_closed or self.verdict is not None or self.request.deadline.passed

    def bounds(self) -> Solution:
        """The bounds on the minimised objective, with their gap."""
        lower = -math.inf if self.bounding is None else self.bounding.solution.lower
        if self.best is None or self.best.assessment is None:
            return Solution(Status.INACCURATE, lower)
        with controlled_by(Controls(max(self.request.gap, FINEST_GAP))):
            return Solution.on_scale(lower, self.best.solution.upper, self.best.assessment.scale)

    def wake(self, chances: Iterable[Chance]) -> bool:
        """Returns whether any was asleep."""
        asleep = [chance for chance in dict.fromkeys(chances) if chance not in self.awake]
        self.awake += asleep
        return bool(asleep)

    def wake_for(self, trial: Trial) -> bool:
        """Wake those that the trial shows to be missing. Returns whether any was."""
        return self.wake(self.others if trial.solution.status == Status.UNBOUNDED else trial.failing)

    def solve(
        self, title: str, forms: Forms, request: Request, *, relaxes: bool = False, restricts: bool = False
    ) -> Trial:
        """Solve a variant, and keep what it shows.

        It `relaxes` if it admits every feasible decision that is as good as the best so far. It `restricts` if it
        admits no decision that breaks a chance constraint that it states.
        """
        self.announce(title)
        forms = {**self.rows, **forms}
        trial = self.variants.solve(forms, request)
        if relaxes:
            self._keep_bound(trial, forms)
            self._reconsider(trial)
        self.keep(trial, restricts=restricts and len(forms) == len(self.variants.chances))
        return trial

    def announce(self, title: str) -> None:
        """Before a variant, which starts from the best decision."""
        self.progress.route(f"chance constraints, {title}")
        if self.best is not None and self.best.x is not None:
            self.variants.model.compiled.load(self.best.x)

    def keep(self, trial: Trial, *, restricts: bool = False) -> None:
        self.last = trial
        if restricts and trial.solution.status == Status.UNBOUNDED:
            self.verdict = trial
        if trial.is_feasible and (self.best is None or trial.is_as_good_as(self.best)):
            self.best = trial
        bounds = self.bounds()
        self.progress.bounds(Bounds(bounds.lower, bounds.upper, bounds.gap), "chance constraints")

    def _reconsider(self, trial: Trial) -> None:
        """A quantile can lie a hair past a support's edge. A point on that edge then breaks only our own row."""
        if trial.rejected is None or self.request.deadline.passed:
            return
        self.variants.model.compiled.load(trial.rejected)
        if (held := self.variants.held_plan(self.request)) is not None:
            self.keep(replace(held, solution=replace(held.solution, solver=trial.solution.solver)))

    def _keep_bound(self, trial: Trial, forms: Forms) -> None:
        if trial.solution.status == Status.INFEASIBLE:
            self.verdict = trial if self.best is None else None
        elif self.bounding is None or trial.solution.lower >= self.bounding.solution.lower:
            self.bounding = trial
            self.proof = forms
