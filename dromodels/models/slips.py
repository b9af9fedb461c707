"""Refuses the usual slips with a block, each with its remedy."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any, NoReturn, ParamSpec

from dromodels.inputs import InputError, nearest

UPDATABLE = ("samples", "weights", "ambiguity", "support")
_FIXED = ("loss", "uncertain_params", "cvar_level", "probability", "method")
_WORDS_FOR_A_BALL = ("ball", "radius", "epsilon", "eps")
# Papers on chance constraints write ε for the share that may fail.
_WORDS_FOR_A_RISK = ("epsilon", "eps", "risk")
_WORDS_FOR_A_LOSS = ("expr", "rule")
_WORDS_FOR_A_LEVEL = ("alpha", "beta", "level", "confidence", "cvar_level", "probability")
_LEVELS = {
    "cvar_level": "cvar_level=0.95 is the mean of the worst 5%",
    "probability": "probability=0.95 lets the constraint fail in 5% of the outcomes",
}
# Pyomo's functions that take the body of an Expression or an Objective, and an operand.
_CALLERS_THAT_NEED_A_NUMBER = ("set_value", "_categorize_arg_type")

_Arguments = ParamSpec("_Arguments")


class NotANumber:
    """A block in an expression, where its `bound` was meant."""

    # NumPy must hand `number * block` to us, not broadcast it.
    __array_ufunc__ = None

    def refuse_as_number(self: Any, *_: Any) -> NoReturn:
        raise InputError(f"{self.name} is a block, not a number. Its worst case is the variable {_member(self)}.bound.")

    __add__ = __radd__ = __sub__ = __rsub__ = __neg__ = refuse_as_number
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = refuse_as_number
    __le__ = __ge__ = refuse_as_number

    def is_numeric_type(self) -> bool:
        """Pyomo also asks this of a block that is only on the way to a variable, so the caller decides."""
        if sys._getframe(1).f_code.co_name in _CALLERS_THAT_NEED_A_NUMBER:
            self.refuse_as_number()
        return False


def _member(block: Any) -> str:
    return f"{block.name}[index]" if block.is_indexed() else block.name


def refuse_assignment(block: Any, name: str) -> None:
    """Pyomo would store such a value on the block, where nothing reads it."""
    if name in (*UPDATABLE, "ball", "radius"):
        argument = name if name in UPDATABLE else "ambiguity"
        raise InputError(
            f"Assigning {block.name}.{name} would have no effect. Call {block.name}.update({argument}=...)."
        )
    if name in _FIXED:
        raise InputError(f"Assigning {block.name}.{name} would have no effect. Delete the block and add a new one.")


def require_keywords(kind: type, given: Collection[str]) -> None:
    """A block's constructor must get each keyword that it needs, and no others."""
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    keywords = {name: each for name, each in parameters.items() if each.kind == each.KEYWORD_ONLY}
    _require_known(kind.__name__, given, keywords)
    for name, parameter in keywords.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"{kind.__name__} needs {name}=. Pass its arguments by keyword.")


def with_checked_keywords(update: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """For `update`, which keeps its signature for editors and type checkers."""

    @functools.wraps(update)
    def checked(*positional: _Arguments.args, **keywords: _Arguments.kwargs) -> None:
        if len(positional) > 1:
            raise InputError("update takes its arguments by keyword, as in update(samples=table).")
        for name in keywords.keys() & _FIXED:
            raise InputError(f"update cannot change {name}. Delete the block and add a new one.")
        _require_known("update", keywords, UPDATABLE)
        update(*positional, **keywords)

    return checked


def _require_known(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"{owner} has no argument {name!r}.{_remedy(name, known)}")


def _remedy(name: str, known: Collection[str]) -> str:
    if name in _WORDS_FOR_A_RISK and "probability" in known:
        return f" Use probability, which is 1 − {name}: {_LEVELS['probability']}. A radius belongs to the ball."
    if name in _WORDS_FOR_A_LOSS and "loss" in known:
        return " Use loss=, which takes an expression or a rule."
    if name in _WORDS_FOR_A_BALL:
        return " Give the ball with its radius, as in ambiguity=dm.WassersteinBall(0.1)."
    for level, meaning in _LEVELS.items():
        if name in _WORDS_FOR_A_LEVEL and level in known:
            return f" Use {level}: {meaning}."
    return nearest(name, known) or f" It takes {', '.join(known)}."
