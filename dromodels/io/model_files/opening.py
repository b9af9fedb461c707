"""The model or the problem that a Python file defines, ready to solve."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import InputError
from dromodels.io.model_files.building import built
from dromodels.io.model_files.params_in_use import require_values
from dromodels.io.model_files.running import Script
from dromodels.io.model_files.samples import replace_block_samples, samples_for, with_table
from dromodels.io.model_files.settings import apply_to_model, problem_with, scalar_params, two_stage_with
from dromodels.io.tables import TableOptions
from dromodels.models.risk import risk_blocks
from dromodels.problems.base import ReadyProblem
from dromodels.workflow.two_stage.problem import TwoStage

_KINDS = (pyo.Model, ReadyProblem, TwoStage)


@dataclass(frozen=True)
class Inputs:
    """What the command line gives a file: `.dat` files, settings, and a table with the options for reading it."""

    data_files: Sequence[str] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    samples: str | None = None
    target: str | None = None
    options: TableOptions = field(default_factory=TableOptions)


@contextmanager
def opened_python_file(path: str, inputs: Inputs) -> Iterator[Any]:
    """Runs the file. Its neighbours can be imported until the context ends."""
    if inputs.samples is None and (inputs.target is not None or any(inputs.options)):
        raise InputError("A target and the options for tables apply to a table of samples. Give the table too.")
    with Script(path) as script:
        item = _defined_item(path, script.run())
        if inputs.data_files and not _is_abstract(item):
            raise InputError(f"{path} holds its own data, so --data would be ignored. Only an AbstractModel takes it.")
        if isinstance(item, TwoStage):
            yield _two_stage(item, inputs)
        else:
            yield _problem(item, inputs) if isinstance(item, ReadyProblem) else _model(item, inputs, script)


def _defined_item(path: str, names: Mapping[str, Any]) -> Any:
    # A two-stage problem is built on a model, which is seldom called anything else.
    if isinstance(names.get("problem"), TwoStage):
        return names["problem"]
    for name in ("model", "problem"):
        if isinstance(names.get(name), _KINDS):
            return names[name]
    others = [name for name, value in names.items() if isinstance(value, _KINDS)]
    remedy = f"Add `model = {others[0]}`." if others else "Assign one outside any function or `if __name__` block."
    raise InputError(f"{path} defines no Pyomo model called `model`, and no problem called `problem`. {remedy}")


def _is_abstract(item: Any) -> bool:
    return isinstance(item, pyo.Model) and not item.is_constructed()


def _problem(problem: ReadyProblem, inputs: Inputs) -> ReadyProblem:
    if inputs.samples is not None:
        problem = with_table(problem, inputs.samples, inputs.target, inputs.options)
    for name, text in inputs.settings.items():
        problem = problem_with(problem, name, text)
    return problem


def _two_stage(problem: TwoStage, inputs: Inputs) -> TwoStage:
    _require_no_target(inputs)
    if inputs.samples is not None:
        problem = problem.changed(samples=samples_for(problem.data().inputs, inputs.samples, inputs.options))
    for name, text in inputs.settings.items():
        problem = two_stage_with(problem, name, text)
    return problem


def _require_no_target(inputs: Inputs) -> None:
    if inputs.target is not None:
        raise InputError("A model takes its columns by name, and needs no target. Drop it.")


def _model(model: Any, inputs: Inputs, script: Script) -> Any:
    _require_no_target(inputs)
    as_data: dict[str, str] = {}
    if _is_abstract(model):
        as_data = {name: text for name, text in inputs.settings.items() if name in scalar_params(model)}
        with script.running():
            model = built(model, inputs.data_files, as_data, inputs.samples, inputs.options)
        require_values(model)
    elif inputs.samples is not None:
        replace_block_samples(risk_blocks(model), inputs.samples, inputs.options)
    for name, text in inputs.settings.items():
        if name not in as_data:
            apply_to_model(model, name, text)
    return model
