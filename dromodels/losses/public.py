"""The losses that users write. Entries are numbers or affine Pyomo expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.adversary import Adversary
from dromodels.ambiguity.balls import Ball, require_ball
from dromodels.ambiguity.costs import CandidateCost, SoftBallCost
from dromodels.ambiguity.supports import Support
from dromodels.inputs import (
    Array,
    Expr,
    InputError,
    as_array,
    as_table,
    is_symbolic,
    require_type,
    store,
)
from dromodels.losses.pieces import Loss, Pieces, arrange, entries


def _as_entries(name: str, data: Any) -> Array:
    """An array of checked numbers, with any Pyomo expressions left as they are."""

    def nested(item: Any) -> Any:
        if isinstance(item, Mapping) or (hasattr(item, "is_indexed") and item.is_indexed()):
            item = list(item.values())
        elif is_symbolic(item) or isinstance(item, str) or not np.iterable(item):
            return item
        return [nested(inner) for inner in item]

    def numbers_only(item: Any) -> Any:
        if isinstance(item, list):
            return [numbers_only(inner) for inner in item]
        cells.append(item)
        return 0.0 if is_symbolic(item) else item

    if hasattr(data, "to_numpy"):
        data = data.to_numpy()
    if isinstance(data, np.ndarray) and data.dtype != object:
        return as_array(name, data)
    cells: list[Any] = []
    shape = as_array(name, numbers_only(nested(data))).shape
    return entries(cells).reshape(shape)


class Summand:
    """A loss that can be added to others, to numbers and to expressions."""

    # NumPy must hand `number + loss` to us, not broadcast it.
    __array_ufunc__ = None

    @property
    def parts(self) -> tuple[Any, ...]:
        return (self,)

    def __add__(self, other: Any) -> "SumOfMaxima":
        if isinstance(other, ScenarioLoss):
            raise InputError("A ScenarioLoss cannot be added to a maximum. Add its values point by point.")
        if isinstance(other, int) and other == 0:
            return SumOfMaxima(self.parts)
        return SumOfMaxima(self.parts + (other if isinstance(other, Summand) else Maximum(other)).parts)

    __radd__ = __add__


@dataclass(frozen=True, eq=False)
class MaxAffine(Summand):
    """L(z) = max over k of slopes[k] @ z + intercepts[k]. Call it on samples for their losses."""

    slopes: Any
    intercepts: Any

    def __post_init__(self) -> None:
        slopes, intercepts = _as_entries("slopes", self.slopes), _as_entries("intercepts", self.intercepts)
        if intercepts.ndim > 1 or not intercepts.size:
            raise InputError(f"intercepts needs one entry a piece, but its shape is {intercepts.shape}.")
        intercepts = intercepts.reshape(-1)
        if slopes.ndim < 2 and len(intercepts) in (1, slopes.size):
            slopes = slopes.reshape(len(intercepts), -1)
        if slopes.ndim != 2 or len(slopes) != len(intercepts):
            raise InputError(
                f"slopes has shape {slopes.shape} but there are {len(intercepts)} intercepts. "
                "Give one row of slopes and one intercept for each piece."
            )
        store(self, slopes=slopes, intercepts=intercepts)

    def __call__(self, samples: Any) -> Array:
        return (as_table("samples", samples, copy=False) @ self.slopes.T + self.intercepts).max(axis=1)


class Maximum(Summand):
    """The maximum of Pyomo expressions in the uncertain Params that a block is given."""

    def __init__(self, *expressions: Expr) -> None:
        if len(expressions) == 1 and not is_symbolic(expressions[0]) and np.iterable(expressions[0]):
            expressions = tuple(expressions[0])
        self.expressions = _as_entries("The arguments of Maximum", expressions)
        if self.expressions.ndim != 1 or not self.expressions.size:
            raise InputError("Maximum needs one or more numbers or Pyomo expressions.")


@dataclass(frozen=True, eq=False)
class SumOfMaxima(Summand):
    """What `MaxAffine(...) + MaxAffine(...)` gives."""

    summands: tuple[Any, ...]

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.summands

    def __call__(self, samples: Any) -> Array:
        return np.sum([part(samples) if callable(part) else part.expressions.max() for part in self.parts], 0)


@dataclass(frozen=True, eq=False)
class ScenarioLoss:
    """One loss for each of finitely many points. It need not be convex, and needs no samples."""

    losses: Any

    def __post_init__(self) -> None:
        losses = _as_entries("losses", self.losses)
        if losses.ndim != 1 or not losses.size:
            raise InputError(f"losses needs one entry a point, but its shape is {losses.shape}.")
        store(self, losses=losses)


def bind(
    loss: Any,
    samples: Array | None,
    ambiguity: Ball,
    weights: Any,
    support: Support | None,
    names: Sequence[str] | None,
) -> tuple[Loss, Adversary]:
    """Check that a user's loss, samples and ball fit each other, and bring them to standard form."""
    require_type("loss", loss, Summand | ScenarioLoss, "dm.MaxAffine(slopes, intercepts)")
    require_ball(ambiguity)
    cost = ambiguity.stages()[1]
    if isinstance(loss, ScenarioLoss):
        if isinstance(cost, SoftBallCost):
            raise InputError(
                "A ScenarioLoss is known only at its own points, but this ball moves mass to others. Use a "
                "DivergenceBall, or a transport cost between the points: dm.MatrixCost or dm.CandidateCost."
            )
        samples = np.zeros((len(loss.losses), 0)) if samples is None else samples
    elif samples is None:
        raise InputError("This loss needs samples. Give a table with one sample a row.")
    adversary = Adversary.around(samples, ambiguity, weights, support, names=names)
    if isinstance(loss, ScenarioLoss):
        if len(samples) != len(loss.losses):
            each = "candidate" if isinstance(cost, CandidateCost) else "sample"
            raise InputError(f"There are {len(loss.losses)} losses for {len(samples)} rows. Give one a {each}.")
        return (Pieces.listed(loss.losses),), adversary
    return arrange([_term(part, samples.shape[1]) for part in loss.parts], adversary), adversary


def _term(part: MaxAffine | Maximum, n_columns: int) -> Pieces:
    if isinstance(part, Maximum):
        return Pieces.affine(np.zeros((len(part.expressions), 0)), part.expressions)
    if part.slopes.shape[1] != n_columns:
        raise InputError(
            f"The loss has {part.slopes.shape[1]} slopes a piece, but the samples have {n_columns} columns. "
            "Give one slope for each column."
        )
    return Pieces.affine(part.slopes, part.intercepts)
