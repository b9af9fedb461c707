"""The `solver_options` for our own back ends, and the words in which they refuse one."""

import math
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np

from dromodels.controls import current_controls
from dromodels.inputs import InputError, nearest


def user_options(backend: str) -> dict[str, Any]:
    """The current solve's options if it names this back end, as Python's own numbers, truth values and text."""
    return {name: _plain(backend, name, value) for name, value in current_controls().options_for(backend).items()}


def _plain(backend: str, name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, PurePath):
        value = str(value)
    if not isinstance(value, int | float | str) or (isinstance(value, float) and math.isnan(value)):
        raise bad_value(backend, name, value, "Give a number, a truth value or text.")
    return value


def unknown_option(backend: str, name: str, known: Iterable[str]) -> InputError:
    remedy = nearest(name, known) or " Check the name in its list of options."
    return InputError(f"{backend} has no option {name!r}.{remedy}")


def bad_value(backend: str, name: str, value: Any, remedy: str) -> InputError:
    return InputError(f"The option {name} of {backend} cannot be {value!r:.60}. {remedy}")
