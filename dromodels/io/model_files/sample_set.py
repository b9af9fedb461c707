"""A CSV table as the members of an AbstractModel's set of samples, and as the values of the Params that it indexes."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Array, InputError
from dromodels.io.model_files.data import ModelData, as_index, in_one_line, index_sets
from dromodels.io.model_files.samples import SampleTable, require_own_columns
from dromodels.io.tables import TableOptions
from dromodels.labels import Axis, Names
from dromodels.models.risk import RiskData


def params_over(model: Any, members: Any) -> list[Any]:
    """The Params that the set indexes, and that have no rule of their own."""
    params = model.component_map(pyo.Param).values()
    return [param for param in params if any(each is members for each in index_sets(param)) and param._rule is None]


def set_behind(blocks: Sequence[RiskData], model: Any, data: ModelData) -> str | None:
    """The name of the set in the data whose Params hold a block's samples, if there is one."""
    for block, name in itertools.product(blocks, data.listed):
        members = model.component(name)
        rows = block.inputs.rows
        if block.inputs.samples is None or members.is_indexed() or len(members) != rows.size:
            continue
        values = {value for param in params_over(model, members) for value in param.extract_values().values()}
        has_its_labels = not rows.is_named or rows.matches(Names(tuple(members)))
        if has_its_labels and values.issuperset(block.inputs.samples.ravel().tolist()):
            return name
    return None


class SampleSet:
    """The rows are numbered from 1. `price[s]` takes the column `price`, and `demand[s, north]` takes `north`."""

    def __init__(self, model: Any, name: str, path: str, options: TableOptions) -> None:
        self.members = model.component(name)
        self.params = params_over(model, self.members)
        self.path = path
        self.options = options
        # For each Param, the column for each combination of its other indices.
        self.columns: dict[str, dict[tuple[Any, ...], Array]] = {}

    @property
    def other_sets(self) -> list[Any]:
        """The sets that name the columns. They need their members first."""
        return [each for param in self.params for each in self._other_sets_of(param)]

    def gives(self, name: str) -> bool:
        return name == self.members.local_name or name in self.columns

    def construct(self, component: Any) -> None:
        if component is self.members:
            component.construct({None: list(range(1, self._read() + 1))})
            return
        place = [each is self.members for each in index_sets(component)].index(True)
        values = {
            as_index((*others[:place], row, *others[place:])): value
            for others, column in self.columns[component.local_name].items()
            for row, value in enumerate(column.tolist(), 1)
        }
        try:
            component.construct(values)
        except RuntimeError as error:
            raise InputError(f"{self.path}: the model refuses a value. {in_one_line(error)}") from None

    def _other_sets_of(self, param: Any) -> list[Any]:
        return [each for each in index_sets(param) if each is not self.members]

    def _read(self) -> int:
        """Returns the number of rows."""
        keys = {param.local_name: list(itertools.product(*self._other_sets_of(param))) for param in self.params}
        wanted = {name: _column_names(name, others) for name, others in keys.items()}
        table = SampleTable(self.path, [label for names in wanted.values() for label in names.text], self.options)
        chosen = {}
        for param in self.params:
            name = param.local_name
            if param.default() is pyo.Param.NoValue or any(table.find(wanted[name])):
                axis = Axis(name, len(wanted[name]), (wanted[name],))
                chosen[name] = table.columns_for(axis, f"param {name}", by_position=len(self.params) == 1)
        require_own_columns([(column, f"param {name}") for name, columns in chosen.items() for column in columns])
        numbers = table.read([column for columns in chosen.values() for column in columns])
        for name, columns in chosen.items():
            self.columns[name] = {others: numbers[column] for others, column in zip(keys[name], columns, strict=True)}
        return int(np.sum(table.kept_rows))


def _column_names(param: str, keys: list[tuple[Any, ...]]) -> Names:
    if keys == [()]:
        return Names((param,))
    indices = tuple(map(as_index, keys))
    in_full = tuple(f"{param}[{','.join(map(str, key))}]" for key in keys)
    # Messages show the first spelling, and nobody would head a column with a tuple.
    if any(isinstance(index, tuple) for index in indices):
        return Names(in_full, spellings=(indices,))
    return Names(indices, spellings=(in_full,))
