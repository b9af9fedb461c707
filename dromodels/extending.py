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

# The ratios or distances at which `check_convex` tests a function.
_POINTS = np.array([0.0, 0.1, 0.5, 0.9, 1.0, 1.3, 2.0, 4.0])
# A mass or price other than 1 shows whether the epigraphs are perspectives.
_SCALE = 0.7
# The epigraphs are minimised by a solver, which is no more accurate than this.
_TOLERANCE = 1e-6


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
    if isinstance(function, Divergence):
        _check_divergence(function)
    else:
        zero = np.zeros(1)
        _require("value(0) = 0", zero, function.value(zero), 0.0)
    slopes = _slopes_to_test(function)
    _check_conjugate(function, slopes)
    _check_epigraph(function)
    least = [_least(function.conjugate_epigraph, _SCALE * slope, _SCALE) / _SCALE for slope in slopes]
    _require("conjugate_epigraph equals conjugate", slopes, least, function.conjugate(slopes))


def _check_divergence(divergence: Divergence) -> None:
    one = np.ones(1)
    _require("value(1) = 0", one, divergence.value(one), 0.0)
    ratios = _POINTS[_POINTS > 0]
    slopes = divergence.derivative(ratios)
    expected = slopes * ratios - divergence.value(ratios)
    _require("Fenchel-Young equality at derivative", ratios, divergence.conjugate(slopes), expected)


def _slopes_to_test(function: Divergence | Penalty) -> Array:
    """Slopes at which the conjugate is finite."""
    if isinstance(function, Divergence):
        slopes = function.derivative(_POINTS[_POINTS > 0])
        # One more, far below the others, at which the best ratio may be 0.
        return np.append(slopes, slopes[0] - 3)
    if function.linear_rate:
        return _POINTS * function.linear_rate / (_POINTS.max() + 1)
    return 2 * _POINTS


def _check_conjugate(function: Divergence | Penalty, slopes: Array) -> None:
    conjugates = function.conjugate(slopes)
    maximisers = function.conjugate_derivative(slopes)
    attained = slopes * maximisers - function.value(maximisers)
    _require("Fenchel-Young equality at conjugate_derivative", slopes, conjugates, attained)
    best_on_grid = (slopes[:, None] * _POINTS - function.value(_POINTS)).max(axis=1)
    _require("Fenchel-Young inequality", slopes, np.maximum(conjugates, best_on_grid), conjugates)


def _check_epigraph(function: Divergence | Penalty) -> None:
    values = function.value(_POINTS)
    is_tested = np.isfinite(values)
    # 0 lies on the edge of the cones, where solvers are inaccurate. It counts only if the domain ends there.
    if is_tested[1]:
        is_tested[0] = False
    points = _POINTS[is_tested]
    if isinstance(function, Divergence):
        least = [_least(function.epigraph, point) for point in points]
    else:
        least = [_least(function.epigraph, _SCALE * point, _SCALE) / _SCALE for point in points]
    _require("epigraph equals value", points, least, values[is_tested])


def _require(claim: str, points: Array, found: Any, expected: Any) -> None:
    found, expected = np.broadcast_arrays(found, expected)
    is_wrong = ~np.isclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE)
    if is_wrong.any():
        at = is_wrong.argmax()
        raise InputError(
            f"{claim} fails at {points[at]:g}: {found[at]:.9g} is not {expected[at]:.9g}. Correct that method."
        )


def _least(epigraph: Callable[..., Expr], *arguments: float) -> float:
    """The least value of the epigraph at these arguments, by a solver."""
    import pyomo.environ as pyo

    from dromodels.models.compiling import Compiled
    from dromodels.models.cones import ConeWriter
    from dromodels.solvers.conic.backends import outcomes

    model = pyo.ConcreteModel()
    model.argument = pyo.Var(range(len(arguments)), bounds=lambda _, j: (arguments[j], arguments[j]))
    model.least = pyo.Var()
    bound = epigraph(ConeWriter(model, "term", [0]).at(0), *model.argument.values())
    model.covers = pyo.Constraint(expr=bound <= model.least)
    model.objective = pyo.Objective(expr=model.least)
    program = Compiled(model).program
    solved = (each for each in outcomes(program, "auto", NEVER) if each.status == "optimal")
    return next((program.objective(each.x) for each in solved if each.x is not None), math.inf)
