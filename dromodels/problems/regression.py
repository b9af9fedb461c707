"""What the regressions have in common: a loss of the residual y − x @ coef − intercept."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.inputs import Array, InputError, as_choice, as_flag, shaped_as_vector, store
from dromodels.interfaces import Decision
from dromodels.labels import read_response, read_table
from dromodels.problems.linear import LinearModel, variables
from dromodels.problems.regression_units import with_regression_units
from dromodels.solvers.structured.margins import Margins, SquaredLink, TwoPieceLink
from dromodels.sparsity import Matrix, last_column, side_by_side


class Regression(LinearModel):
    """`samples` holds x and then y."""

    x: Any
    y: Any
    samples: Matrix
    # The name that y came with, or None.
    y_name: Any

    def _read(self) -> None:
        given = read_table("x", self.x, by_row=[self.y, self.weights], copy=False, keep_sparse=True)
        y, given = read_response(self.y, given)
        store(self, y_name=y.title)
        y_values = shaped_as_vector("y", y.checked("y", copy=False).cells, given.rows.size, "row of x")
        self._store_samples(side_by_side(given.values, y_values))
        self._finish(self.x, given)

    def _store_samples(self, samples: Matrix) -> None:
        super()._store_samples(samples)
        store(self, x=samples[:, :-1], y=last_column(samples))

    @property
    def response(self) -> str:
        return "y" if self.y_name is None else str(self.y_name)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.dims, f"{self.response}_" if self.response in self.dims else self.response)

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        return {"coef": (self.dims,), "intercept": ()}

    def as_decision(self, given: Any, optional: Sequence[str] = ()) -> Decision:
        return {"intercept": 0.0} | super().as_decision(given, () if self.fit_intercept else ["intercept"])

    def declare(self, model: Any) -> Decision:
        coef = variables(model, "coef", self.dims, doc="β") if self.fixed_vector is None else self.fixed_vector
        intercept = variables(model, "intercept", doc="s, the intercept") if self.fit_intercept else 0.0
        return {"coef": coef, "intercept": intercept}

    def feasible(self, decision: Decision) -> Decision:
        """Where y is 0 and cannot move, the best fit is 0. A solver's remainder has no scale to be judged by."""
        samples = self.ambiguity_set.samples
        # The first entry usually spares a pass over the others.
        if self.ambiguity_set.units[-1] > 0 or samples[0, -1] or last_column(samples).any():
            return decision
        return self.zero_decision()

    @property
    def observed_y(self) -> Array:
        return self.y

    def _margins(self, link: TwoPieceLink | SquaredLink) -> Margins:
        return Margins(
            features=self.samples[:, :-1],
            targets=last_column(self.samples).copy(),
            intercept_column=np.ones(len(self.y)) if self.fit_intercept else None,
            weights=self.ambiguity_set.weights,
            link=link,
            norm=self._norm(),
        )


class PerturbedRegression(Regression):
    """The features move, and y does too unless `perturb` is "features"."""

    perturb: str

    def _read(self) -> None:
        as_choice("perturb", self.perturb, ["all", "features"])
        store(self, fit_intercept=as_flag("fit_intercept", self.fit_intercept))
        super()._read()
        if not self.dims and not self.fit_intercept:
            raise InputError("There is nothing to fit: x has no columns and fit_intercept is off. Turn it on.")

    def _ball(self) -> Ball:
        return with_regression_units(self.ambiguity, self.column_axis, self.y_name, perturb=self.perturb)

    def _ambiguity_set(self) -> AmbiguitySet:
        frozen = slice(-1, None) if self.perturb == "features" else slice(0)
        return AmbiguitySet.around(
            self.samples,
            self.ambiguity,
            self.weights,
            self.support,
            names=self.dims,
            n_responses=1,
            frozen=frozen,
        )
