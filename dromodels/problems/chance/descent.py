"""Finds good decisions by convex steps: from the CVaR form, through restrictions that each fit the last decision."""

import math
from dataclasses import replace
from functools import partial

from dromodels.inputs import Array
from dromodels.models.chance.reading import Chance
from dromodels.models.chance.stand_in import state_restriction
from dromodels.problems.chance.standing import Standing
from dromodels.problems.chance.variants import Forms, Trial
from dromodels.solvers.chance.event import only_counts, pays_by_distance
from dromodels.solvers.chance.restriction import Restriction

Restrictions = dict[Chance, Restriction]

# A CVaR within this share of its scale from 0 is likely to bind once the others are loosened.
_NEARLY_BINDING = 0.05
# Nearly all that steps can gain comes in the first few. Those that only find more constraints to state do not count.
_MOST_STEPS = 4
_MOST_SOLVES = 12
# A step that gains less than this share of the objective is the last of its kind.
_WORTHWHILE = 3e-4
# Without a feasible decision, more steps are worth their time.
_MOST_STEPS_TO_FEASIBILITY = 10


class Descent:
    """Our own back ends are named for the final program. These steps are free to use whichever is quickest."""

    def __init__(self, standing: Standing) -> None:
        self.standing = standing
        self.variants = standing.variants
        request = standing.request
        is_own = isinstance(request.solver, str)
        self.request = replace(request, solver="auto", solver_options=None) if is_own else request

    def run(self) -> None:
        standing = self.standing
        start = self._cvar_solution()
        if start.x is None and not standing.is_finished:
            standing.wake(standing.others)
            start = self._towards_feasibility()
        if start.x is not None:
            self.improve(start)

    def _cvar_solution(self) -> Trial:
        standing = self.standing
        standing.announce("the CVaR form")
        trial = self.variants.solve(standing.rows, self.request, as_cvar=dict.fromkeys(standing.others))
        standing.keep(trial, restricts=True)
        if trial.assessment is not None:
            found = {chance: trial.assessment.worst_cases[chance.block] for chance in standing.others}
            standing.wake(chance for chance, each in found.items() if each.upper >= -_NEARLY_BINDING * each.scale)
        return trial

    def _towards_feasibility(self) -> Trial:
        """Minimise the excess of the restrictions over their limits, until there is none or it stops falling."""
        standing = self.standing
        restrictions = self._plain()
        for _ in range(_MOST_STEPS_TO_FEASIBILITY):
            standing.announce("a step towards a feasible decision")
            forms = {**standing.rows, **_forms(restrictions, is_elastic=True)}
            trial = self.variants.solve_for_least_excess(forms, self.request)
            if trial.x is None or trial.is_feasible or standing.is_finished:
                break
            earlier = restrictions
            restrictions = self._near(trial.x)
            if _are_alike(restrictions, earlier):
                break
        return trial

    def improve(self, start: Trial) -> None:
        """`start` need not be feasible."""
        standing = self.standing
        standing.wake(start.failing)
        trial = start
        restrictions: Restrictions | None = None
        n_steps = 0
        for _ in range(_MOST_SOLVES):
            # A restriction that fits an infeasible decision may admit none, but one that fits the best admits that.
            anchor = trial if trial.x is not None else standing.best
            if standing.is_finished or n_steps == _MOST_STEPS or anchor is None or anchor.x is None:
                break
            earlier = restrictions
            restrictions = self._near(anchor.x)
            if earlier is not None and _are_alike(restrictions, earlier):
                restrictions = earlier
                break
            before = self._best_value
            trial = self._solved(restrictions)
            if not self._wakes_more(trial):
                n_steps += 1
                if self._has_stalled(trial, before):
                    break
        if restrictions and trial.x is not None:
            self._calibrate(restrictions, trial)

    def _calibrate(self, restrictions: Restrictions, trial: Trial) -> None:
        """Where no restriction is tight, move its limit until the chance constraint just holds.

        A limit also falls where a solver's tolerance has let the chance constraint fail.
        """
        for _ in range(_MOST_STEPS):
            if trial.x is None or self.standing.is_finished:
                return
            moved = {chance: self._recalibrated(chance, each, trial) for chance, each in restrictions.items()}
            is_unchanged = all(each.limit == restrictions[chance].limit for chance, each in moved.items())
            if not self._wakes_more(trial) and is_unchanged:
                return
            restrictions = self._near(trial.x) | moved
            before = self._best_value
            trial = self._solved(restrictions)
            if self._has_stalled(trial, before):
                return

    def _recalibrated(self, chance: Chance, restriction: Restriction, trial: Trial) -> Restriction:
        has_failed = chance in trial.failing
        if trial.x is None or (_has_tight_restrictions(chance) and not has_failed):
            return restriction
        x = self.variants.arguments(chance, trial.x)
        return restriction.recalibrated(chance.term, x, trial.excesses[chance], has_failed=has_failed)

    def _has_stalled(self, trial: Trial, before: float) -> bool:
        """Whether a step's decision is feasible, and hardly better than the best `before` it."""
        if not trial.is_feasible or trial.assessment is None:
            return False
        return before - trial.solution.upper <= _WORTHWHILE * trial.assessment.scale

    def forms_at_best(self) -> Forms:
        """Restrictions that admit the best decision; without one, the CVaR conditions."""
        best = self.standing.best
        return _forms(self._plain() if best is None or best.x is None else self._near(best.x))

    def _plain(self) -> Restrictions:
        return {chance: Restriction.plain(chance.term, chance.uncertain_pieces) for chance in self.standing.awake}

    @property
    def _best_value(self) -> float:
        best = self.standing.best
        return math.inf if best is None else best.solution.upper

    def _near(self, x: Array) -> Restrictions:
        return {
            chance: Restriction.near(chance.term, chance.uncertain_pieces, self.variants.arguments(chance, x))
            for chance in self.standing.awake
        }

    def _solved(self, restrictions: Restrictions) -> Trial:
        restricts = all(each.limit <= 0 for each in restrictions.values())
        forms = _forms(restrictions)
        return self.standing.solve("a convex step", forms, self.request, relaxes=not forms, restricts=restricts)

    def _wakes_more(self, trial: Trial) -> bool:
        standing = self.standing
        if not standing.wake_for(trial):
            return False
        standing.wake(chance for chance in trial.near if chance not in standing.rows)
        return True


def _forms(restrictions: Restrictions, *, is_elastic: bool = False) -> Forms:
    return {
        chance: partial(state_restriction, chance=chance, restriction=restriction, is_elastic=is_elastic)
        for chance, restriction in restrictions.items()
    }


def _are_alike(one: Restrictions, other: Restrictions) -> bool:
    return one.keys() == other.keys() and all(each.is_like(other[chance]) for chance, each in one.items())


def _has_tight_restrictions(chance: Chance) -> bool:
    ambiguity_set = chance.term.ambiguity_set
    return only_counts(ambiguity_set) or (pays_by_distance(ambiguity_set) and ambiguity_set.support is None)
