"""One fit of a linear model, whose radius and units can come from the data. It needs no scikit-learn."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.deadline import Deadline
from dromodels.estimators.criteria import Criterion
from dromodels.estimators.paths import Sampling
from dromodels.estimators.search import RadiusSearch
from dromodels.estimators.units import AutomaticUnits, spreads
from dromodels.inputs import Array, as_choice, as_count, as_number
from dromodels.results.solution import Solution
from dromodels.workflow.ready_subject import ReadySubject
from dromodels.workflow.solving import solve
from dromodels.workflow.splits import folds, without_wild_tests
from dromodels.workflow.subject import Split, weights_on
from dromodels.workflow.validation import Curve

DEFAULT_FOLDS = 5
# The share of a time limit that the search may take. The rest is for the fit itself.
_SEARCH_SHARE = 0.7
# Larger whole numbers, such as populations, say how much a row matters and not how often it was seen.
_MOST_REPEATS = 10


@dataclass(frozen=True, eq=False)
class Settings:
    """`groups` has a number for each row. `automatic_units` puts those in place of the ball's own."""

    automatic_units: bool = False
    cv: Any = None
    groups: Array | None = None
    random_state: Any = 0
    n_jobs: int | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """The problem as it was solved. `curve` is the cross-validation curve, if the radius was chosen."""

    problem: Any
    solution: Solution
    curve: Curve | None
    settings: Settings

    @property
    def radius(self) -> float:
        return float(self.problem.ambiguity.radius)

    @property
    def units(self) -> Array:
        """Passing these and the radius back reproduces the fit."""
        return _given_units(self.problem)


class Fitter:
    """What all fits to one table share: the folds, and the units on all rows and on each fold."""

    def __init__(self, problem: Any, settings: Settings) -> None:
        self.settings = settings
        self._automatic = AutomaticUnits.of(problem) if settings.automatic_units else None
        self._weights = problem.ambiguity_set.weights
        self._n_rows = effective_rows(problem)
        units = self.sampling(np.arange(len(self._weights))).units
        self.problem = problem if units is None else problem.changed(ambiguity=problem.ambiguity.with_units(units))

    def sampling(self, rows: Array) -> Sampling:
        """These rows, each as often as it is listed, with the units that they alone would get."""
        weights = weights_on(self._weights, rows)
        if self._automatic is None:
            return Sampling(weights)
        return Sampling(weights, self._automatic.on(weights, self._n_rows * self._weights[rows].sum()))

    def fit(
        self,
        problem: Any,
        radius: float | None,
        criterion: Criterion,
        seconds: float = math.inf,
        restated: Callable[[Any], Any] = lambda problem: problem,
    ) -> Fit:
        """`problem` is `self.problem` or a variant of it. A radius of None asks for cross-validation.

        `restated` gives an equivalent problem to solve at the end.
        """
        deadline = Deadline.after(seconds)
        curve = None
        if radius is None and self._splits:
            radius, curve = self._search(problem, criterion, Deadline.after(_SEARCH_SHARE * seconds)).run()
        problem = problem.at_radius(radius or 0.0)
        # A search that overruns its share must not leave the fit itself without time.
        solution = solve(restated(problem), time_limit=max(deadline.remaining, (1 - _SEARCH_SHARE) * seconds))
        notes = (*solution.notes, *notes_on_search(curve))
        return Fit(problem, replace(solution, notes=notes), curve, self.settings)

    def _search(self, problem: Any, criterion: Criterion, deadline: Deadline) -> RadiusSearch:
        return RadiusSearch(
            problem=ReadySubject(problem).for_validation(time_limit=deadline.remaining).problem,
            criterion=criterion,
            splits=self._splits,
            samplings=self._samplings,
            n_rows=self._n_rows,
            scale=1.0 if self.settings.automatic_units else _scale_in_own_units(problem),
            n_jobs=self.settings.n_jobs,
            deadline=deadline,
        )

    @cached_property
    def _splits(self) -> list[Split]:
        """A single sample has no folds, and is fitted at radius 0."""
        settings = self.settings
        cv = DEFAULT_FOLDS if settings.cv is None else settings.cv
        if len(self.problem.ambiguity_set.rows) == 1 and isinstance(cv, numbers.Integral):
            return []
        generator = as_generator(settings.random_state)
        splits = folds(self.problem, cv, time_ordered=False, generator=generator, groups=settings.groups)
        return without_wild_tests(self.problem, splits)

    @cached_property
    def _samplings(self) -> list[Sampling]:
        return [self.sampling(split.train) for split in self._splits]


def as_radius(given: Any) -> float | None:
    """None for "auto"."""
    if isinstance(given, str):
        as_choice("radius, unless it is a number,", given, ["auto"])
        return None
    return as_number("radius", given, 0)


def read_units(units: Any, chooses_radius: bool) -> tuple[Any, bool]:
    """The units that the user gave, if any, and whether the automatic ones apply."""
    if isinstance(units, str):
        as_choice("units, unless they are numbers,", units, ["auto"])
        return None, True
    return units, units is None and chooses_radius


def as_seconds(time_limit: Any) -> float:
    return math.inf if time_limit is None else as_number("time_limit", time_limit, 0, infinite=True)


def as_generator(random_state: Any) -> np.random.Generator:
    """As in scikit-learn, None draws from NumPy's global state, and a RandomState advances with each use."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(2**31 - 1)
    return np.random.default_rng(as_count("random_state", random_state, 0))


def effective_rows(problem: Any) -> float:
    """Small whole numbers as weights are repeats, as in scikit-learn. Others give Kish's effective sample size."""
    given = None if problem.weights is None else np.asarray(problem.weights, float)
    if given is not None and np.isin(given, range(_MOST_REPEATS + 1)).all():
        return float(given.sum())
    weights = problem.ambiguity_set.weights
    return float(1 / (weights @ weights))


def notes_on_search(curve: Curve | None) -> list[str]:
    if curve is None or np.isfinite(curve["score"]).all():
        return []
    n_scored = np.isfinite(curve["score"]).sum()
    return [
        f"Only {n_scored} of the {len(curve['score'])} radii were fitted on every fold, so the radius is partly a "
        "guess. Raise time_limit, or give a radius."
    ]


def _given_units(problem: Any) -> Array:
    units = problem.ambiguity.given_units
    return np.ones(problem.ambiguity_set.samples.shape[1]) * (1.0 if units is None else np.array(units))


def _scale_in_own_units(problem: Any) -> float:
    """For a Wasserstein ball, the largest deviation of a column that can move, in that column's unit."""
    if not isinstance(problem.ambiguity, WassersteinBall):
        return ReadySubject(problem).radius_scale() or 1.0
    units = _given_units(problem)
    can_move = units > 0
    return float(np.max(spreads(problem)[can_move] / units[can_move], initial=0)) or 1.0
