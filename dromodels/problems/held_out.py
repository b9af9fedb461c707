"""A problem on other samples than those it was built with."""

from dataclasses import replace
from typing import Any

from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.inputs import InputError, as_table, column_names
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
    names = column_names(samples) if hasattr(samples, "columns") else None
    if names is not None and set(problem.dims) <= set(names):
        samples = samples.iloc[:, [names.index(name) for name in problem.dims]]
    elif names is not None and set(problem.dims) & set(names):
        raise InputError(
            f"held_out has no column {min(set(problem.dims) - set(names))!r}. Give it the problem's columns."
        )
    table = as_table("held_out", samples, copy=False)
    if table.shape[1] != len(problem.dims):
        raise InputError(
            f"held_out has {table.shape[1]} columns, but the problem has {len(problem.dims)}. Give the same."
        )
    name = next(name for name in ("x", "returns", "demand", "samples") if hasattr(problem, name))
    return replace(problem, **{name: table}, **fields)
