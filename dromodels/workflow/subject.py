"""What `sweep`, `choose_radius` and `report` ask of the thing that they study: a ready problem or a user's model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from dromodels.inputs import Array, as_weights
from dromodels.results.solution import Solution, Status

CANNOT_SPLIT_CANDIDATES = "Candidate points cannot be split into folds. Choose their radius with dm.sweep."


class SampleRows(NamedTuple):
    """What folds are drawn from. Every fold should hold its share of each of the `strata`."""

    samples: Array
    weights: Array
    y: Array | None = None
    strata: Array | None = None


class Split(NamedTuple):
    """Row numbers. A row counts as often as it is listed."""

    train: Array
    test: Array


def weights_on(weights: Array, rows: Array) -> Array:
    """The weights with only these rows, each counted as often as it is listed."""
    return as_weights(weights * np.bincount(rows, minlength=len(weights)), len(weights))


class Trial(NamedTuple):
    """A fit's minimised objective in sample and on the test rows. Both are NaN if there is no decision.

    `excesses` has, by name, how far each constraint on a worst case is exceeded on the test rows. At most 0 holds.
    `shares` has, by name, the share of the test rows on which each chance constraint's event holds.
    """

    value: float
    score: float
    status: Status
    excesses: Mapping[str, float] = {}
    shares: Mapping[str, float] = {}

    @classmethod
    def undecided(cls, fit: Solution) -> "Trial":
        return cls(math.nan, math.nan, fit.status)


class Subject(ABC):
    """Something that can be solved at any radius and on any of its rows, and is never changed by that."""

    # 1 if the user's objective is minimised, and −1 if it is maximised.
    sign: int = 1
    # Whether it has constraints on worst cases, which can fail out of sample.
    has_limits: bool = False

    # Along the radius.

    @abstractmethod
    def path(
        self, radii: Array, solver: Any = "auto", time_limit: float | None = None, **controls: Any
    ) -> Iterator[Solution]:
        """The solution at each radius, each started from the one before. `controls` are the keywords of `solve`."""

    @abstractmethod
    def radius_scale(self) -> float:
        """The radius that lets the samples move about as far as they are spread. It is 0 if no radius matters."""

    # Out of sample.

    @abstractmethod
    def sample_rows(self) -> SampleRows:
        """Refuses samples that cannot be split."""

    @abstractmethod
    def usable(self, splits: list[Split]) -> list[Split]:
        """The splits without what cannot be scored, or would swamp the scores."""

    def for_validation(self, **controls: Any) -> Self:
        """What to fit and score in its place."""
        return self

    @abstractmethod
    def trials(self, radii: Array, split: Split, **controls: Any) -> list[Trial]:
        """For each radius, fit on the training rows, with the `controls` of `path`, and score on the test rows."""

    # In a report.

    @abstractmethod
    def described(self) -> list[str]:
        """The goal, the samples and the balls, in paragraphs."""

    def details(self, solution: Solution) -> list[tuple[str, str]]:
        """More that is worth printing beside a solution."""
        return []

    @abstractmethod
    def around_own_radius(self) -> tuple["Subject", float]:
        """A subject to sweep, and the radius at which that is this one as it stands."""

    @property
    def radius_in_words(self) -> str:
        """What the radius of a sweep means, unless that is plain."""
        return ""
