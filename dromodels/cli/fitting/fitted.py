"""A table's fitted quantiles, with all that `fit` finds out about them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.cli.fitting.training_data import Rows, TrainingData
from dromodels.cli.output import record_of
from dromodels.estimators.bootstrap import Summary
from dromodels.estimators.fitting import Fit
from dromodels.estimators.held_out import HeldOutScores, predictions_of, scored
from dromodels.estimators.paths import theta_of
from dromodels.inputs import Array, as_weights
from dromodels.problems.sides import sides_of_fits
from dromodels.problems.uniqueness import COLLINEAR, tied_columns
from dromodels.results.labelled import Labelled
from dromodels.results.paired import Pair
from dromodels.results.printing import listed
from dromodels.results.solution import Solution
from dromodels.workflow.solving import solve

# It follows a radius that is in the automatic units.
AUTOMATIC = "u"
# What a solver leaves of a 0 moves no forecast by this share of the target's spread.
_SOLVER_NOISE = 1e-7


@dataclass(frozen=True, eq=False)
class Fitted:
    """No prediction lies below `floor`. `tested_on` says in words what the `held_out` rows were.

    `summaries` has each quantile's intervals at the `confidence`, if they were asked for.
    """

    data: TrainingData
    fits: list[Fit]
    floor: float
    chose_radii: bool
    held_out: HeldOutScores | None = None
    tested_on: str = ""
    summaries: list[Summary] | None = None
    confidence: float = 0.95

    @property
    def quantiles(self) -> Array:
        return np.array([fit.problem.quantile for fit in self.fits])

    @property
    def is_decided(self) -> bool:
        return all(fit.solution.decision for fit in self.fits)

    @property
    def is_robust(self) -> bool:
        return any(fit.radius for fit in self.fits)

    @property
    def radii(self) -> list[str]:
        """Each as `--radius` takes it, to the last digit."""
        return [repr(fit.radius).removesuffix(".0") + AUTOMATIC * fit.settings.automatic_units for fit in self.fits]

    @property
    def notes(self) -> list[str]:
        of_fits = [note for fit in self.fits for note in self._notes_on(fit)]
        return list(dict.fromkeys([*self.data.notes, *of_fits, *self._notes_on_floor(), *self._notes_on_errors()]))

    def _notes_on_floor(self) -> Iterator[str]:
        if self.floor != 0 or not self.is_decided:
            return
        rows = self.data.rows
        flat = self.quantiles[self.predictions(rows).max(axis=0) <= self._noise]
        if len(flat):
            yield (
                f"At quantile {listed(f'{each:g}' for each in flat)}, the forecast is 0 for every row. "
                f"So is the target in {np.mean(rows.y == 0):.1%} of the rows, which count as covered."
            )

    def _notes_on_errors(self) -> Iterator[str]:
        if any(np.isnan(summary.std_error).any() for summary in self.summaries or ()):
            yield "A coefficient that rests on a single row has no standard error."

    @cached_property
    def _noise(self) -> float:
        """A change of a forecast that is too small to mean anything."""
        distances = np.abs(self.data.rows.y - np.median(self.data.rows.y))
        return _SOLVER_NOISE * float(np.median(distances[distances > 0])) if distances.any() else 0.0

    @cached_property
    def _shown_columns(self) -> Array:
        return self.data.without_bases().fitted_columns(self.data.rows)

    def _notes_on(self, fit: Fit) -> list[str]:
        """A category's dummies add up to the intercept's column, which leaves the fit that is shown unique."""
        return [note for note in fit.solution.notes if COLLINEAR not in note or self._shows_collinear_columns]

    @cached_property
    def _shows_collinear_columns(self) -> bool:
        labels = self.data.shown_labels
        rows = self.fits[0].problem.ambiguity_set.rows
        return bool(tied_columns(self._shown_columns, rows, np.ones(len(labels), bool), labels, has_intercept=True))

    @cached_property
    def plain_solutions(self) -> list[Solution]:
        return [solve(fit.problem.at_radius(0.0)) if fit.radius else fit.solution for fit in self.fits]

    def shown(self, solution: Solution) -> Solution:
        """The solution with each category's coefficient relative to its base, which the intercept takes up."""
        if not solution.decision:
            return solution
        return self._with_theta(solution, self.data.contrasts @ theta_of(solution.decision))

    def printed(self, solution: Solution) -> Solution:
        """As it is `shown`, for people: what a solver leaves of a 0 is 0."""
        if not solution.decision:
            return solution
        return self._with_theta(solution, self.without_noise(theta_of(self.shown(solution).decision)))

    def without_noise(self, theta: Array) -> Array:
        sizes = np.append(np.abs(self._shown_columns).max(axis=0), 1.0)
        return np.where(np.abs(theta) * sizes <= self._noise, 0.0, theta)

    def _with_theta(self, solution: Solution, theta: Array) -> Solution:
        decision = {"coef": Labelled(theta[:-1], self.data.shown_labels), "intercept": float(theta[-1])}
        return replace(solution, decision=decision)

    def predictions(self, rows: Rows, solutions: list[Solution] | None = None) -> Array:
        """A column for each quantile: of the fits, or of other `solutions` to their problems."""
        thetas = np.array([theta_of(each.decision) for each in solutions or [fit.solution for fit in self.fits]])
        return predictions_of(thetas, self.data.fitted_columns(rows), self.quantiles, self.floor)

    def scored_on(self, rows: Rows) -> HeldOutScores:
        predictions = Pair(self.predictions(rows), self.predictions(rows, self.plain_solutions))
        return scored(rows.y, as_weights(rows.weights, len(rows.y)), predictions, self.quantiles)

    @cached_property
    def shares(self) -> list[dict[str, float]]:
        """For each quantile, those of the rows below, on and above it. Without a fit, all are 0."""
        rows = self.data.rows
        sides = np.full((1, len(self.fits)), np.nan)
        if self.is_decided:
            sides = sides_of_fits(rows.y, self.predictions(rows))
        names = {"below": -1, "on": 0, "above": 1}
        return [{name: float(np.mean(column == side)) for name, side in names.items()} for column in sides.T]

    def records(self) -> list[dict[str, Any]]:
        """What `--json` prints, and a saved fit holds."""
        return [self._record(place, fit) for place, fit in enumerate(self.fits)]

    def _record(self, place: int, fit: Fit) -> dict[str, Any]:
        data = self.data
        record = record_of(self.shown(fit.solution)) | {
            "notes": [*data.notes, *self._notes_on(fit)],
            "quantile": fit.problem.quantile,
            "radius": fit.radius,
            "radius_chosen": self.chose_radii,
            "radius_option": self.radii[place],
            "automatic_units": fit.settings.automatic_units,
            "non_negative": self.floor == 0,
            "order": fit.problem.ambiguity.order,
            "norm": fit.problem.ambiguity.norm,
            "units": dict(zip([*data.fitted_labels, data.target], fit.units.tolist(), strict=True)),
            "shares": self.shares[place],
            "rows": len(data.rows.y),
            "dropped_rows": data.rows.n_dropped,
            "held_out": self._held_out_record(place),
        }
        if self.summaries is not None:
            record["summary"] = self._summary_record(self.summaries[place])
        return record

    def _held_out_record(self, place: int) -> dict[str, Any] | None:
        if self.held_out is None:
            return None
        robust, plain = (
            {"loss": side.loss[place], "coverage": side.coverage[place], "band_coverage": side.band}
            for side in self.held_out.scores
        )
        return {"rows": self.held_out.n_rows, **robust, "non_robust": plain, "std_error": self.held_out.errors[place]}

    def _summary_record(self, summary: Summary) -> dict[str, Any]:
        """The intercept stands apart, as in the decision, since a column may have its name."""
        *coef, intercept = (dict(zip(summary._fields, row, strict=True)) for row in zip(*summary, strict=True))
        by_label = dict(zip(self.data.shown_labels, coef, strict=True))
        return {"confidence": self.confidence, "coef": by_label, "intercept": intercept}
