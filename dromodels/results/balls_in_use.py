"""The ball, the norm and the support that a result was found under, in words and as plain data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.costs import SoftBallCost
from dromodels.ambiguity.supports import Box, Polyhedron, Support
from dromodels.convex.divergences import DIVERGENCES
from dromodels.convex.penalties import PENALTIES
from dromodels.results.printing import listed

_MOST_GROUPS = 10


@dataclass(frozen=True, eq=False)
class BallInUse:
    """A ball with its support. `block` is its block's name, in a model. `columns` name the coordinates."""

    ball: Ball
    support: Support | None = None
    columns: Sequence[str] | None = None
    block: str | None = None

    @classmethod
    def of(cls, ambiguity_set: AmbiguitySet, columns: Sequence[str] | None, block: str | None = None) -> "BallInUse":
        return cls(ambiguity_set.ball, ambiguity_set.given_support, columns, block)

    def rows(self, *, with_radius: bool = True) -> tuple[tuple[str, str], ...]:
        radius = f", radius {self.ball.radius:.10g}" if with_radius else ""
        return ("ball", self._kind() + radius), ("norm", self._norm()), ("support", self._support())

    def record(self) -> dict[str, Any]:
        """With the names of an instance file. An infinite order or norm is "inf"."""
        divergence, cost = self.ball.stages()
        record = {"block": self.block, "kind": _kind_name(self.ball), "radius": self.ball.radius}
        if isinstance(self.ball, WassersteinBall):
            record["order"] = _exponent(self.ball.order)
        elif isinstance(cost, SoftBallCost):
            record |= {"delta": cost.delta, **_member("penalty", cost.penalty, PENALTIES)}
        if divergence is not None:
            record |= _member("divergence", divergence, DIVERGENCES)
        units = self.ball.given_units
        return record | {
            "norm": _exponent(cost.norm) if isinstance(cost, SoftBallCost) else None,
            "units": None if units is None else np.ravel(units).tolist(),
            "support": _support_record(self.support),
        }

    def _kind(self) -> str:
        if isinstance(self.ball, WassersteinBall):
            return f"Wasserstein of order {self.ball.order:g}"
        divergence, cost = self.ball.stages()
        stages = [] if divergence is None else [f"divergence {_with_parameters(divergence)}"]
        if isinstance(cost, SoftBallCost):
            free = f" beyond a free move of {cost.delta:g}" if cost.delta else ""
            stages.append(f"transport at {_with_parameters(cost.penalty)}{free}")
        elif cost is not None:
            stages.append(f"transport among {cost.shape[1]:,} points")
        return " and ".join(stages)

    def _norm(self) -> str:
        _, cost = self.ball.stages()
        if not isinstance(cost, SoftBallCost):
            return "none: samples do not move" if cost is None else "none: each move has its listed cost"
        return f"{cost.norm:g}" if cost.units is None else f"{cost.norm:g}, with a unit for each column"

    def _support(self) -> str:
        if isinstance(self.support, Polyhedron):
            n_facets = len(self.support.bound)
            return f"a polyhedron with {n_facets:,} facet{'s' if n_facets != 1 else ''}"
        if isinstance(self.support, Box):
            return _box_in_words(self.support, self.columns)
        _, cost = self.ball.stages()
        if isinstance(cost, SoftBallCost):
            return "unbounded"
        return "the samples" if cost is None else "the given points"


def ball_rows(balls: Sequence[BallInUse], *, with_radius: bool = True) -> list[tuple[str, str]]:
    """Three rows if all the balls are alike. Otherwise one row for each group of blocks that are."""
    groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for each in balls:
        groups.setdefault(each.rows(with_radius=with_radius), []).append(each.block or "the second stage")
    if len(groups) == 1:
        return list(next(iter(groups)))
    rows = [
        ("ball", f"of {listed(blocks)}: {kind}; norm {norm}; support: {support}")
        for ((_, kind), (_, norm), (_, support)), blocks in groups.items()
    ]
    if len(rows) > _MOST_GROUPS:
        return [*rows[:_MOST_GROUPS], ("...", f"{len(rows) - _MOST_GROUPS} more balls")]
    return rows


def _box_in_words(box: Box, columns: Sequence[str] | None) -> str:
    limits = [_limits(lower, upper) for lower, upper in zip(box.lower, box.upper, strict=True)]
    if len(set(limits)) == 1:
        return f"a box, every column {limits[0]}" if limits[0] else "unbounded"
    names = columns or [f"column {place}" for place in range(len(limits))]
    return "a box, " + listed(f"{name} {limit}" for name, limit in zip(names, limits, strict=False) if limit)


def _limits(lower: float, upper: float) -> str:
    if upper == math.inf:
        return "" if lower == -math.inf else f"at least {lower:g}"
    return f"at most {upper:g}" if lower == -math.inf else f"from {lower:g} to {upper:g}"


def _support_record(support: Support | None) -> dict[str, Any] | None:
    if isinstance(support, Box):
        return {"kind": "box", "lower": support.lower.tolist(), "upper": support.upper.tolist()}
    if isinstance(support, Polyhedron):
        return {"kind": "polyhedron", "matrix": support.matrix.tolist(), "bound": support.bound.tolist()}
    return None


def _kind_name(ball: Ball) -> str:
    return type(ball).__name__.removesuffix("Ball").lower()


def _exponent(value: float) -> float | str:
    return "inf" if value == math.inf else value


def _parameters(function: Any) -> dict[str, Any]:
    return {each.name: getattr(function, each.name) for each in fields(function)} if is_dataclass(function) else {}


def _with_parameters(function: Any) -> str:
    parameters = ", ".join(f"{name}={value!r}".removesuffix(".0") for name, value in _parameters(function).items())
    return f"{type(function).__name__}({parameters})" if parameters else type(function).__name__


def _member(family: str, function: Any, known: Mapping[str, type]) -> dict[str, Any]:
    names = {kind: name for name, kind in known.items()}
    parameters = {f"{family}_{name}": value for name, value in _parameters(function).items()}
    return {family: names.get(type(function), type(function).__name__), **parameters}
