"""A problem on other samples than those it was built with."""

from dataclasses import replace
from typing import Any

from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.inputs import InputError
from dromodels.labels import read_table
from dromodels.problems.base import Labels, Problem


def with_samples(problem: Any, samples: Any, ambiguity: Ball | None) -> Problem:
    """The problem on a table or a pair (x, y), with equal weights; without `ambiguity`, at radius 0."""
    fields: dict[str, Any] = {
        "weights": None,
        "labels": Labels(problem.dims),
        "ambiguity": ambiguity or WassersteinBall(0),
    }
    if ambiguity is None and problem.support is not None:
        fields["support"] = None
    if hasattr(problem, "y"):
        if not isinstance(samples, tuple) or len(samples) != 2:
            raise InputError("held_out must be a pair (x, y) for this problem.")
        samples, fields["y"] = samples
    if hasattr(problem, "classes"):
        fields["classes"] = problem.classes
    columns = replace(problem.column_axis, what="the problem's columns")
    table = read_table("held_out", samples, columns, by_row=[fields.get("y")], copy=False)
    name = next(name for name in ("x", "returns", "demand", "samples") if hasattr(problem, name))
    return replace(problem, **{name: table}, **fields)
