"""For users who define a divergence or a penalty of their own: a name in files, and a test."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dromodels.convex.divergences import DIVERGENCES, Divergence
from dromodels.convex.penalties import PENALTIES, Penalty
from dromodels.deadline import NEVER
from dromodels.inputs import Array, Expr, InputError, require_type


def register(name: str, kind: Any) -> None:
    """Let instance files name a divergence or penalty class. It must be a dataclass of numbers."""
    if not (isinstance(kind, type) and issubclass(kind, Divergence | Penalty) and dataclasses.is_dataclass(kind)):
        raise InputError(f"{kind!r} must be a dataclass that derives from dm.Divergence or dm.Penalty.")
    registry: dict[str, Any] = DIVERGENCES if issubclass(kind, Divergence) else PENALTIES
    taken = registry.get(name)
    if not str(name).isidentifier() or (taken and taken.__module__.startswith("dromodels.")):
        raise InputError(f"The name {name!r} is built in, or is not one word. Choose another.")
    registry[name] = kind


def check_convex(function: Divergence | Penalty) -> None:
    """Test that the methods of a divergence or penalty agree. Raises InputError at the first that does not.

    It checks the Fenchel-Young equality and inequality, and that each epigraph's least value is the
    numeric value.
    """
    require_type("function", function, Divergence | Penalty, "dm.KL() or dm.PowerPenalty()")
    points = np.array([0.0, 0.1, 0.5, 0.9, 1.0, 1.3, 2.0, 4.0])
    values = function.value(points)
    if isinstance(function, Divergence):
        _require("value(1) = 0", points[4:5], values[4:5], np.zeros(1))
        slopes = function.derivative(points[1:])
        _require(
            "Fenchel-Young equality at derivative",
            points[1:],
            function.conjugate(slopes),
            slopes * points[1:] - values[1:],
        )
        slopes = np.append(slopes, slopes[0] - 3)
    else:
        _require("value(0) = 0", points[:1], values[:1], np.zeros(1))
        slopes = points * (function.linear_rate / 5 if function.linear_rate else 2)
    best, conjugates = function.conjugate_derivative(slopes), function.conjugate(slopes)
    _require(
        "Fenchel-Young equality at conjugate_derivative",
        slopes,
        conjugates,
        slopes * best - function.value(best),
    )
    below = (slopes[:, None] * points - values).max(axis=1)
    _require("Fenchel-Young inequality", slopes, np.maximum(conjugates, below), conjugates)

    # A scale other than 1 shows whether the epigraphs are perspectives.
    scale, finite = 0.7, np.isfinite(values) & ((points > 0) | ~np.isfinite(values[1]))
    if isinstance(function, Divergence):
        least = [_least(function.epigraph, point) for point in points[finite]]
    else:
        least = [_least(function.epigraph, scale * point, scale) / scale for point in points[finite]]
    _require("epigraph equals value", points[finite], np.array(least), values[finite])
    least = [_least(function.conjugate_epigraph, scale * slope, scale) / scale for slope in slopes]
    _require("conjugate_epigraph equals conjugate", slopes, np.array(least), conjugates)


def _require(claim: str, points: Array, found: Array, expected: Array) -> None:
    wrong = ~np.isclose(found, expected, rtol=1e-6, atol=1e-6)
    if wrong.any():
        at = wrong.argmax()
        raise InputError(
            f"{claim} fails at {points[at]:g}: {found[at]:.9g} is not {expected[at]:.9g}. Correct that method."
        )


def _least(epigraph: Callable[..., Expr], *arguments: float) -> float:
    import pyomo.environ as pyo

    from dromodels.models.compiling import Compiled
    from dromodels.models.cones import ConeWriter
    from dromodels.solvers.conic.backends import outcomes

    model = pyo.ConcreteModel()
    model.argument = pyo.Var(range(len(arguments)), bounds=lambda _, j: (arguments[j],) * 2)
    model.least = pyo.Var()
    bound = epigraph(ConeWriter(model, "term", [0]).at(0), *model.argument.values())
    model.covers = pyo.Constraint(expr=bound <= model.least)
    model.objective = pyo.Objective(expr=model.least)
    program = Compiled(model).program
    solved = (each for each in outcomes(program, "auto", NEVER) if each.status == "optimal")
    return next((program.objective(each.x) for each in solved if each.x is not None), math.inf)
