"""Bounds the optimum from below, and where binaries are allowed, finds it."""

import math
import time
from dataclasses import replace
from functools import cached_property

from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models.chance.reading import Chance
from dromodels.problems.chance.descent import Descent
from dromodels.problems.chance.form_maker import FormMaker
from dromodels.problems.chance.standing import Standing
from dromodels.problems.chance.variants import Forms, Trial
from dromodels.results.solution import Status

# The method auto branches on at most this many binaries of its own, in forms of at most this many rows.
FEW_BINARIES = 100
_FEW_ROWS = 20_000
# It stops branching after this many seconds; or after this many times what the convex steps took, if that is longer.
PATIENCE = 10.0
_PATIENCE_FACTOR = 3
# Beyond this gap, it is worth taking convex steps again, from the linear relaxation's decision.
_WIDE_GAP = 0.01

_TOOK_TOO_LONG = (
    "Branch and bound on the exact form took too long, and was stopped. To let it go on, give the chance constraints "
    "method='exact'."
)


class Proving:
    """`branched` are the chance constraints whose last form had binaries."""

    def __init__(self, standing: Standing, descent: Descent, started: float) -> None:
        self.standing = standing
        self.descent = descent
        self.started = started
        self.maker = FormMaker(standing)
        self.branched: list[Chance] = []

    def run(self) -> None:
        standing = self.standing
        relaxed = None
        if standing.request.deadline.moment < math.inf:
            # Branch and bound may run out of time before it has any bound.
            relaxed = self._relax_linearly()
        trial = self._branch_on_all_that_matter()
        if trial is None and relaxed is None and not standing.is_finished:
            relaxed = self._relax_linearly()
        if standing.best is None or standing.bounds().gap > _WIDE_GAP:
            trial = trial or relaxed
        if trial is not None and not standing.is_finished:
            self._go_on_from(trial)

    def _branch_on_all_that_matter(self) -> Trial | None:
        """Each search may show more chance constraints that must be stated. None if the last was not finished."""
        while not self.standing.is_finished and (forms := self._binary_forms()):
            trial = self._branch(forms)
            if trial is None or not self.standing.wake_for(trial):
                return trial
        return None

    @property
    def _chances(self) -> list[Chance]:
        """Those that are awake, and that have some form other than one row."""
        standing = self.standing
        return [chance for chance in standing.awake if chance.pieces is not None and chance not in standing.rows]

    def _relax_linearly(self) -> Trial:
        forms = {chance: self.maker.linear(chance) for chance in self._chances}
        return self.standing.solve("a linear relaxation", forms, self.standing.request, relaxes=True)

    def _binary_forms(self) -> Forms:
        """For all under the method exact. For the others too, if theirs are few or nothing has found a decision."""
        optional = [chance for chance in self._chances if chance.block.method != "exact"]
        sizes = [self.maker.size(chance) for chance in optional]
        n_binaries = sum(size.n_binaries for size in sizes)
        is_few = n_binaries <= FEW_BINARIES or self.standing.best is None
        is_few &= sum(size.n_rows for size in sizes) <= _FEW_ROWS
        if not is_few and any(self.maker.rules(chance).is_exact for chance in optional):
            self.standing.obstacles.append(
                f"The exact form needs about {n_binaries:,} binaries, so only convex steps were taken. For the "
                "optimum, give the chance constraints method='exact', with a time_limit."
            )
        chosen = [chance for chance in self._chances if is_few or chance not in optional]
        forms = {chance: self.maker.with_binaries(chance, self.maker.rules(chance).necessary) for chance in chosen}
        self.branched = [chance for chance in chosen if forms[chance] is not None]
        return {chance: form for chance, form in forms.items() if form is not None}

    def _branch(self, forms: Forms) -> Trial | None:
        """Solve a relaxation with these forms. None if the method auto must do without."""
        standing = self.standing
        linear = {chance: self.maker.linear(chance) for chance in self._chances if chance not in forms}
        try:
            self._require_solver_for_binaries()
            trial = standing.solve(
                "with binaries", {**linear, **forms}, self._request, relaxes=True, restricts=self._is_exact
            )
        except InputError as refusal:
            if self._must_be_exact:
                raise
            standing.obstacles.append(str(refusal))
            self.branched = []
            return None
        if trial.solution.status == Status.TIME_LIMIT and not standing.request.deadline.passed:
            standing.obstacles.append(_TOOK_TOO_LONG)
            self.branched = []
            return None
        return trial

    def _go_on_from(self, trial: Trial) -> None:
        """A relaxation's decision is a good one to restrict around. Then binaries that are enough may do better yet."""
        standing = self.standing
        if trial.failing:
            self.descent.improve(trial)
        if self._is_exact or standing.is_finished:
            return
        forms = {}
        for chance in self.branched:
            rule = self.maker.rules(chance).sufficient
            if rule is not None and (form := self.maker.with_binaries(chance, rule)) is not None:
                forms[chance] = form
        if forms:
            standing.solve("with binaries that are enough", {**self.descent.forms_at_best(), **forms}, self._request)

    def _require_solver_for_binaries(self) -> None:
        solver = self.standing.request.solver
        if solver in ("clarabel", "ipopt"):
            name = self.branched[0].block.name
            raise InputError(f"The exact form of {name} needs binaries, which {solver} cannot take. Use solver='auto'.")

    @property
    def _is_exact(self) -> bool:
        """Whether the last forms with binaries stood exactly for all that are awake."""
        awake = [chance for chance in self.standing.awake if chance not in self.standing.rows]
        return all(chance in self.branched and self.maker.rules(chance).is_exact for chance in awake)

    @property
    def _must_be_exact(self) -> bool:
        return any(chance.block.method == "exact" for chance in self.branched)

    @property
    def _request(self) -> Request:
        request = self.standing.request
        return request if self._must_be_exact else replace(request, deadline=self._end_of_patience)

    @cached_property
    def _end_of_patience(self) -> Deadline:
        seconds = max(PATIENCE, _PATIENCE_FACTOR * (time.monotonic() - self.started))
        return Deadline(min(time.monotonic() + seconds, self.standing.request.deadline.moment))
