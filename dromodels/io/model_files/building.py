"""Gives an AbstractModel its data, one component after another, so that each error can name its source."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import pyomo.environ as pyo
from pyomo.core.base.set import SetOperator

from dromodels.inputs import InputError
from dromodels.io.model_files.data import ModelData, in_one_line
from dromodels.io.model_files.sample_set import SampleSet, params_over, set_behind
from dromodels.io.model_files.samples import replace_block_samples
from dromodels.io.model_files.settings import ParamSettings
from dromodels.io.statements import read_statements
from dromodels.io.tables import TableOptions
from dromodels.models.risk import risk_blocks


class Source(Protocol):
    """Where some of a model's components get their data."""

    def gives(self, name: str) -> bool: ...

    def construct(self, component: Any) -> None: ...


def built(
    model: Any, data_files: Sequence[str], settings: Mapping[str, str], samples: str | None, options: TableOptions
) -> Any:
    """The concrete model. The table fills its set of samples if it has one, and otherwise goes to the blocks."""
    data = ModelData(model, [statement for path in data_files for statement in read_statements(Path(path))])
    sources: list[Source] = [ParamSettings(settings), data]
    empty_sets = _sets_without_members(model, data)
    open_sets = [name for name in empty_sets if _awaits_a_table(model, name, data)]
    if samples is not None and len(open_sets) == 1:
        _require_members(model, [name for name in empty_sets if name not in open_sets], data_files)
        return _with_sample_set(model, SampleSet(model, open_sets[0], samples, options), sources)
    _require_members(model, empty_sets, data_files)
    if samples is None:
        return _constructed(model, sources)

    blank = model.clone()
    blocks = risk_blocks(_constructed(model, sources))
    name = set_behind(blocks, model, data)
    if name is None:
        replace_block_samples(blocks, samples, options)
        return model
    # The rest of the model may use that set's Params too, so it is built again.
    sample_set = SampleSet(blank, name, samples, options)
    data.drop([name, *(param.local_name for param in sample_set.params)])
    return _with_sample_set(blank, sample_set, sources)


def _sets_without_members(model: Any, data: ModelData) -> list[str]:
    """Pyomo would leave them empty, and so leave out every constraint over them."""
    declared = (each for each in model.component_map(pyo.Set).values() if not isinstance(each, SetOperator))
    return [each.local_name for each in declared if each._init_values is None and not data.gives(each.local_name)]


def _awaits_a_table(model: Any, name: str, data: ModelData) -> bool:
    params = params_over(model, model.component(name))
    return bool(params) and not any(data.gives(param.local_name) for param in params)


def _require_members(model: Any, empty_sets: list[str], data_files: Sequence[str]) -> None:
    # A BuildAction may fill any set.
    if not empty_sets or len(model.component_map(pyo.BuildAction)):
        return
    name = empty_sets[0]
    if not data_files:
        raise InputError(f"The model is abstract, and its set {name} has no members. Pass its data with --data.")
    raise InputError(
        f"{', '.join(data_files)}: set {name} is missing. Add `set {name} := ...;`, even if it is empty. "
        "If it numbers the samples, you can pass them with --samples."
    )


def _with_sample_set(model: Any, sample_set: SampleSet, sources: Sequence[Source]) -> Any:
    """The sets that name the table's columns are constructed before it is read, even if they are declared later."""
    components = list(model.component_map().values())
    place = [each is sample_set.members for each in components].index(True)
    awaited = [each for each in sample_set.other_sets if not any(each is other for other in components[:place])]
    given = [each for each in components[place:] if not each.is_indexed() and _source_of(each, sources)]
    for component in components[:place] + (given + awaited if awaited else []):
        _construct(component, sources)
    return _constructed(model, [*sources, sample_set])


def _constructed(model: Any, sources: Sequence[Source]) -> Any:
    for component in model.component_map().values():
        _construct(component, sources)
    # This is how Pyomo's create_instance ends.
    model.construct()
    model.__class__ = pyo.ConcreteModel
    return model


def _source_of(component: Any, sources: Sequence[Source]) -> Source | None:
    return next((source for source in sources if source.gives(component.local_name)), None)


def _construct(component: Any, sources: Sequence[Source]) -> None:
    if component.is_constructed():
        return
    source = _source_of(component, sources)
    if source is not None:
        source.construct(component)
        return
    try:
        component.construct()
    except Exception as error:
        # The traceback is kept, for the line of the user's rule.
        words = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {in_one_line(error)}"
        raise InputError(f"{component.name} cannot be built. {words}").with_traceback(error.__traceback__) from None
