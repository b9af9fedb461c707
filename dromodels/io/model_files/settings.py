"""`--set NAME=VALUE` for a model or a problem that a Python file defines."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.costs import SoftBallCost
from dromodels.inputs import InputError, is_symbolic, nearest
from dromodels.io.model_files.data import as_value, holds_labels
from dromodels.io.model_files.params_in_use import params_in_use
from dromodels.models.risk import RiskData, risk_blocks
from dromodels.problems.base import ReadyProblem
from dromodels.workflow.two_stage.problem import TwoStage
from dromodels.workflow.user_models.blocks import members_by_name, members_meant

_OF_A_BALL = ("radius", "order", "norm")


def scalar_params(model: Any) -> list[str]:
    return [name for name, param in model.component_map(pyo.Param).items() if not param.is_indexed()]


class ParamSettings:
    """Settings as the data of an AbstractModel's scalar Params. They come before that of a file."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self.settings = settings

    def gives(self, name: str) -> bool:
        return name in self.settings

    def construct(self, param: Any) -> None:
        text = self.settings[param.local_name]
        try:
            param.construct({None: _value_for(param, text)})
        except RuntimeError:
            raise _refused(param, text) from None


def _value_for(param: Any, text: str) -> Any:
    value = as_value(text)
    if isinstance(value, str) and not holds_labels(param):
        raise InputError(f"The setting {param.name}={text} needs a number. For text, declare the Param within Any.")
    return value


def _refused(param: Any, text: str) -> InputError:
    domain = param.parent_component().domain
    rule = "its validate rule" if as_value(text) in domain else f"its domain, {domain}"
    return InputError(f"The setting {param.name}={text} is refused by {rule}. Give another value.")


def apply_to_model(model: Any, name: str, text: str) -> None:
    """Set a Param of a concrete model, or else the radius, the order or the norm of its blocks."""
    blocks = risk_blocks(model)
    param = _param_named(model, name)
    owner, _, part = name.rpartition(".")
    if param is not None and param.parent_component().mutable and any(each is param for each in params_in_use(model)):
        try:
            param.set_value(_value_for(param, text))
        except InputError:
            raise
        except ValueError:
            raise _refused(param, text) from None
    elif part in _OF_A_BALL and (param is None or _is_copied_into(blocks, part, param)):
        _set_in_balls(members_meant("The setting", owner, members_by_name(blocks)) if owner else blocks, part, text)
    elif param is not None:
        raise InputError(
            f"Setting {name} would have no effect: the model holds only a copy of its value, or does not use it. "
            f"Declare it with mutable=True, and write the Param itself where it belongs."
        )
    else:
        raise _unknown_setting(name, [*_OF_A_BALL, *scalar_params(model)])


def _param_named(model: Any, name: str) -> Any:
    """A scalar Param, or one entry of a mutable Param; otherwise None."""
    try:
        found = model.find_component(name)
    except Exception:  # Pyomo's parser raises errors of many kinds for a malformed name.
        return None
    return found if getattr(found, "ctype", None) is pyo.Param and not found.is_indexed() else None


def _is_copied_into(blocks: Sequence[RiskData], part: str, param: Any) -> bool:
    """Whether a Param called `radius`, say, is what the balls were made from."""
    return all(_part_of(block.inputs.ball, part) == param(exception=False) for block in blocks)


def _set_in_balls(blocks: Sequence[RiskData], part: str, text: str) -> None:
    if not blocks:
        raise InputError(f"The model has no block, and so no ball whose {part} could be set. Add one.")
    if len({_part_of(block.inputs.ball, part) for block in blocks}) > 1:
        raise InputError(
            f"The model's balls differ in their {part}, so {part}={text} could mean any of them. "
            f"Name the block, as in {blocks[0].name}.{part}={text}."
        )
    for block in blocks:
        block.update(ambiguity=_with_part(block.inputs.ball, part, text))


def _holder_of(ball: Ball, part: str) -> Any:
    """The ball, or its transport cost if that has the norm. None if neither has this part."""
    if hasattr(ball, part):
        return ball
    _, cost = ball.stages()
    return cost if isinstance(cost, SoftBallCost) and part == "norm" else None


def _part_of(ball: Ball, part: str) -> float | None:
    value = getattr(_holder_of(ball, part), part, None)
    return pyo.value(value) if is_symbolic(value) else value


def _with_part(ball: Ball, part: str, text: str) -> Ball:
    holder = _holder_of(ball, part)
    if holder is None:
        raise InputError(f"This {type(ball).__name__} has no {part}. Drop the setting {part}={text}.")
    changed = replace(holder, **{part: as_value(text)})
    return changed if holder is ball else replace(ball, cost=changed)  # type: ignore[call-arg]


def problem_with(problem: ReadyProblem, name: str, text: str) -> ReadyProblem:
    """The problem with another radius, order or norm, or with another of its numbers, such as the quantile."""
    if name in _OF_A_BALL:
        return problem.changed(ambiguity=_with_part(problem.ambiguity, name, text))
    arguments = (each.name for each in fields(problem) if each.init)  # type: ignore[arg-type]
    scalars = [each for each in arguments if isinstance(getattr(problem, each), numbers.Real)]
    if name not in scalars:
        raise _unknown_setting(name, [*_OF_A_BALL, *scalars])
    return replace(problem, **{name: as_value(text)})  # type: ignore[type-var]


def two_stage_with(problem: TwoStage, name: str, text: str) -> TwoStage:
    """The problem with another radius, order, norm or level; or with a certain Param of its model set."""
    param = _param_named(problem.model, name)
    if name in _OF_A_BALL and (param is None or not param.parent_component().mutable):
        return problem.changed(ambiguity=_with_part(problem.ambiguity, name, text))
    if name == "cvar_level" and param is None:
        return problem.changed(cvar_level=as_value(text))
    if any(param is each for each in problem.data().params):
        raise InputError(f"{name} is uncertain, so its value plays no part. Give other --samples instead.")
    if param is problem.ambiguity.radius:
        param.set_value(_value_for(param, text))
    else:
        apply_to_model(problem.model, name, text)
    return problem


def _unknown_setting(name: str, known: list[str]) -> InputError:
    hint = nearest(name, known) or f" The settings are {', '.join(dict.fromkeys(known))}."
    return InputError(f"There is no scalar {name!r:.40} to set.{hint}")
