"""A regression's fit under a Wasserstein ball, whose radius and units can be chosen from the data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.inputs import Array, as_choice, as_count, as_number
from dromodels.problems.scales import standard_deviations
from dromodels.results.solution import Solution
from dromodels.workflow.solving import solve
from dromodels.workflow.splits import Split, folds, without_wild_tests
from dromodels.workflow.validation import Curve, Validation, best_radii


class RadiusFit(NamedTuple):
    """`curve` is the cross-validation curve, if the radius was chosen."""

    radius: float
    solution: Solution
    curve: Curve | None


@dataclass(frozen=True, eq=False)
class RadiusFitter:
    """What all fits to one table share. `ball` gives the order and the norm. `scale` is the largest radius tried."""

    ball: WassersteinBall
    units: Array
    scale: float
    splits: list[Split]
    n_jobs: int | None

    @classmethod
    def of(cls, problem: Any, chooses_radius: bool, cv: Any, seed: Any, n_jobs: int | None) -> "RadiusFitter":
        """A chosen radius is in each column's standard deviation, unless the problem's ball has units."""
        ball = problem.ambiguity
        units = np.broadcast_to(1.0 if ball.units is None else ball.units, problem.samples.shape[1])
        if not chooses_radius:
            return cls(ball, units, 1.0, [], n_jobs)
        deviations = spreads(problem)
        if ball.units is None:
            units = deviations
        return cls(ball, units, _largest_in_units(deviations, units), _splits(problem, cv, seed), n_jobs)

    def fit(self, problem: Any, radius: float | None) -> RadiusFit:
        """None asks for the best radius by cross-validation."""
        problem = problem.changed(ambiguity=WassersteinBall(radius or 0.0, self.ball.order, self.ball.norm, self.units))
        if radius is not None or not self.splits:
            return RadiusFit(radius or 0.0, solve(problem), None)
        curve = Validation(problem, self.splits, self.n_jobs).search(self.scale)
        # Among equally good radii, the largest leaves no coefficient arbitrary.
        chosen = float(best_radii(curve).max())
        return RadiusFit(chosen, solve(problem.at_radius(chosen)), curve)


def as_radius(given: Any) -> float | None:
    """None for "auto"."""
    if isinstance(given, str):
        as_choice("radius, unless it is a number,", given, ["auto"])
        return None
    return as_number("radius", given, 0)


def _largest_in_units(deviations: Array, units: Array) -> float:
    """The largest deviation of a column that can move, in that column's unit; 1 if there is none."""
    can_move = units > 0
    return float(np.max(deviations[can_move] / units[can_move], initial=0)) or 1.0


def _splits(problem: Any, cv: Any, seed: Any) -> list[Split]:
    """The folds. A single sample has none, and is fitted at radius 0."""
    if len(problem.ambiguity_set.rows) == 1 and isinstance(cv, int):
        return []
    generator = np.random.default_rng(as_count("random_state", seed, 0))
    return without_wild_tests(problem, folds(problem, cv, time_ordered=False, generator=generator))


def spreads(problem: Any) -> Array:
    """Each column's standard deviation without its wild values, which makes the fit follow any change of units."""
    ambiguity_set = problem.ambiguity_set
    found = standard_deviations(ambiguity_set.samples, ambiguity_set.weights)
    if problem.fit_intercept:
        # A constant feature tells nothing. If it can move, its coefficient is 0 and not arbitrary.
        constants = np.abs(ambiguity_set.samples[ambiguity_set.rows[0], :-1])
        found[:-1] = np.where(found[:-1] > 0, found[:-1], np.where(constants > 0, constants, 1.0))
    return found
