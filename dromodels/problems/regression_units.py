"""The units of a regression: one for each feature, and then one for y."""

from typing import TypeVar

import numpy as np

from dromodels.ambiguity.balls import Ball, require_ball
from dromodels.inputs import InputError
from dromodels.labels import Axis, Names, Tagged

SomeBall = TypeVar("SomeBall", bound=Ball)


def with_regression_units(ball: SomeBall, features: Axis, response: object, *, perturb: str) -> SomeBall:
    """The ball with its labelled units in that order. `response` is y's name, or None.

    `perturb` is "all", "features" or "response". What does not move needs no unit.
    """
    require_ball(ball)
    units = ball.given_units
    if not isinstance(units, Tagged):
        return ball
    features_move = perturb != "response"
    every = np.arange(len(units.cells))
    position = _position_of_response(units, features, response, features_move)
    if position is not None and len(every) == 1 and not features_move:
        return ball.with_units(units.cells)
    others = units if position is None else units.take(np.delete(every, position))
    lengths = others.along("units", features).cells
    if position is not None:
        return ball.with_units(np.append(lengths, units.cells[position]))
    if perturb != "features":
        label = "y" if response is None else response
        raise InputError(
            f"units has the labels {units.rows}, and none for y, which moves too. "
            f"Add its unit under the label {label!r}; 0 freezes it."
        )
    return ball.with_units(np.append(lengths, 0.0))


def _position_of_response(units: Tagged, features: Axis, response: object, features_move: bool) -> int | None:
    names = units.rows
    assert names is not None
    last = len(names) - 1
    is_one_each = len(names) == features.size + 1 or (len(names) == 1 and not features_move)
    # If y has a feature's name, results call it by that name and an underscore.
    labels = [] if response is None else [response, f"{response}_"]
    for label in (Names((label,)) for label in [*labels, "y"]):
        position = int(names.locate(label)[0])
        if position >= 0 and not features.overlaps(label):
            if names.is_default and position != last:
                raise InputError(
                    f"units is numbered {names}, and y is named {response!r}, so its unit may be that one or the last. "
                    "Pass a plain list with y's unit last."
                )
            return position
    if not is_one_each:
        return None
    unknown = [at for at, label in enumerate(names.labels) if not features.overlaps(Names((label,)))]
    if len(unknown) == 1 and response is None:
        return unknown[0]
    return last if names.is_default or len(unknown) == len(names) else None
