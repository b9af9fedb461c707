"""Bounds the optimum from below, and where binaries are allowed, finds it."""

import time
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models.chance.reading import Chance
from dromodels.models.chance.stating import state_binary_form, state_fractional_form, state_rows
from dromodels.problems.chance.descent import Descent
from dromodels.problems.chance.regions import Regions
from dromodels.problems.chance.standing import Standing
from dromodels.problems.chance.variants import Form, Trial
from dromodels.results.solution import Status
from dromodels.solvers.chance.binary_form import BinaryForm, binary_form, n_binaries
from dromodels.solvers.chance.event import tolerated_share
from dromodels.solvers.chance.quantile_rows import quantile_rows
from dromodels.solvers.chance.region import MissingBound
from dromodels.solvers.chance.rules import Count, Rules, rules_for
from dromodels.solvers.chance.verdict import Verdict

# The method auto branches on at most this many binaries of its own, in forms of at most this many rows.
FEW_BINARIES = 100
_FEW_ROWS = 20_000
# Up to this many rows, the form with fractions for binaries gives its far better bound in half a second.
_MOST_FRACTIONAL_ROWS = 2_000
# It stops branching after this many seconds; or after this many times what the convex steps took, if that is longer.
PATIENCE = 10.0
_PATIENCE_FACTOR = 3


class Proving:
    """`with_binaries` are the chance constraints whose last form had them, with their rules."""

    def __init__(self, standing: Standing, descent: Descent, started: float) -> None:
        self.standing = standing
        self.descent = descent
        self.started = started
        self.regions = Regions(standing.variants, standing.best, standing.request.deadline)
        self.with_binaries: dict[Chance, Rules] = {}
        self.may_branch = True

    def run(self) -> None:
        standing = self.standing
        trial = self._relaxed()
        while self.with_binaries and not standing.is_finished and self._wakes_more(trial):
            trial = self._relaxed()
        if standing.is_finished or not (self.with_binaries or standing.best is None):
            return
        if trial.failing:
            self.descent.improve(trial)
        is_exact = all(
            chance in self.with_binaries and self.with_binaries[chance].is_exact for chance in standing.awake
        )
        if not (is_exact or standing.is_finished):
            self._restricted()

    def _wakes_more(self, trial: Trial) -> bool:
        standing = self.standing
        return standing.wake(standing.others if trial.solution.status == Status.UNBOUNDED else trial.failing)

    def _relaxed(self) -> Trial:
        """Solve with a necessary condition for each chance constraint that is awake."""
        standing = self.standing
        chances = [chance for chance in standing.awake if chance.pieces is not None and chance not in standing.rows]
        self.with_binaries = self._rules_with_binaries(chances)
        forms = {chance: self._necessary_form(chance) for chance in chances}
        if not self.with_binaries:
            return standing.solve("a linear relaxation", forms, standing.request, relaxes=True)
        is_exact = len(self.with_binaries) == len(forms) and all(each.is_exact for each in self.with_binaries.values())
        try:
            self._require_solver_for_binaries()
            trial = standing.solve("with binaries", forms, self._request, relaxes=True, restricts=is_exact)
        except InputError as refusal:
            if self._must_be_exact:
                raise
            standing.obstacles.append(str(refusal))
            self.may_branch = False
            return self._relaxed()
        if trial.solution.status == Status.TIME_LIMIT and not standing.request.deadline.passed:
            self.may_branch = False
            standing.obstacles.append(
                "Branch and bound on the exact form took too long, and was stopped. To let it go on, give the chance "
                "constraints method='exact'."
            )
            # The search may not have got as far as a bound.
            return self._relaxed()
        return trial

    def _require_solver_for_binaries(self) -> None:
        solver = self.standing.request.solver
        if solver in ("clarabel", "ipopt"):
            name = next(iter(self.with_binaries)).block.name
            raise InputError(f"The exact form of {name} needs binaries, which {solver} cannot take. Use solver='auto'.")

    def _restricted(self) -> None:
        """Solve with the binaries of a sufficient rule where there is one, and with a restriction elsewhere."""
        standing = self.standing
        rules = {chance: each.sufficient for chance, each in self.with_binaries.items() if each.sufficient is not None}
        if not (rules and self.may_branch):
            return
        forms = {
            chance: form for chance, rule in rules.items() if (form := self._binary_form(chance, rule)) is not None
        }
        standing.solve("with binaries that are enough", {**self.descent.forms_at_best(), **forms}, self._request)

    @property
    def _must_be_exact(self) -> bool:
        return any(chance.block.method == "exact" for chance in self.with_binaries)

    @property
    def _request(self) -> Request:
        request = self.standing.request
        return request if self._must_be_exact else replace(request, deadline=self._end_of_patience)

    @cached_property
    def _end_of_patience(self) -> Deadline:
        seconds = max(PATIENCE, _PATIENCE_FACTOR * (time.monotonic() - self.started))
        return Deadline.after(min(seconds, self.standing.request.deadline.remaining))

    def _rules_with_binaries(self, chances: list[Chance]) -> dict[Chance, Rules]:
        """All under the method exact. The others too if theirs are few, or if nothing else has found a decision."""
        rules = {chance: rules_for(chance.pieces, self.regions.of(chance)) for chance in chances if chance.pieces}
        optional = {chance: each for chance, each in rules.items() if chance.block.method != "exact"}
        count = 0
        n_rows = 0
        for chance, each in optional.items():
            assert chance.pieces is not None
            count += n_binaries(chance.pieces, each.necessary, chance.quantiles)
            n_rows += len(chance.pieces) * len(chance.term.ambiguity_set.destinations)
        is_few = (count <= FEW_BINARIES or self.standing.best is None) and (n_rows <= _FEW_ROWS or not count)
        if not is_few and any(each.is_exact for each in optional.values()):
            self.standing.obstacles.append(
                f"The exact form needs about {count:,} binaries, so convex steps found this decision. For the optimum, "
                "give the chance constraints method='exact', with a time_limit."
            )
        return {
            chance: each for chance, each in rules.items() if chance not in optional or (is_few and self.may_branch)
        }

    def _necessary_form(self, chance: Chance) -> Form:
        assert chance.pieces is not None
        if chance in self.with_binaries:
            with_binaries = self._binary_form(chance, self.with_binaries[chance].necessary)
            if with_binaries is not None:
                return with_binaries
            del self.with_binaries[chance]
        if chance.pieces.is_fixed.all():
            count = Count(tolerated_share(chance.term.ambiguity_set, chance.term.risk))
            form = binary_form(chance.pieces, count, chance.quantiles, self.regions.of(chance))
            if (thinned := form.thinned(_MOST_FRACTIONAL_ROWS)) is not None:
                return partial(state_fractional_form, chance=chance, form=thinned)
        rows = quantile_rows(chance.pieces, chance.quantiles, self.regions.of(chance))
        return partial(state_rows, chance=chance, rows=rows)

    def _binary_form(self, chance: Chance, rule: Count) -> Form | None:
        """None if a big-M is infinite, and the method allows that."""
        assert chance.pieces is not None
        try:
            form = binary_form(chance.pieces, rule, chance.quantiles, self.regions.of(chance))
        except MissingBound as missing:
            cause = f"The exact form of {chance.block.name} needs a big-M, but {chance.described(missing)}. Give it one"
            if chance.block.method == "exact" and not self.standing.request.deadline.passed:
                raise InputError(f"{cause}, or use method='auto'.") from None
            self.standing.obstacles.append(f"{cause}.")
            return None
        return partial(state_binary_form, chance=chance, form=form, failing=self._failing_at_best(chance, form))

    def _failing_at_best(self, chance: Chance, form: BinaryForm) -> np.ndarray | None:
        best = self.standing.best
        if best is None or best.x is None:
            return None
        event = Verdict.of(chance.term, self.standing.variants.arguments(chance, best.x)).judged
        return (event.values + form.rule.reach * event.gains[:, None]).max(axis=0) > 0
