"""A CSV table as the samples of a model or a problem that a Python file defines."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.costs import MatrixCost
from dromodels.inputs import Array, InputError, nearest
from dromodels.io import cells
from dromodels.io.design import Feature, choose_features, dropped, read_columns
from dromodels.io.tables import Table, TableOptions
from dromodels.labels import Axis, Names
from dromodels.labels.reading import Tagged
from dromodels.losses.public import ScenarioLoss
from dromodels.models.block_inputs import BlockInputs
from dromodels.models.risk import RiskData
from dromodels.problems.base import ReadyProblem


class SampleTable:
    """Only the columns that are asked for are read. `wanted` names help to find the header."""

    def __init__(self, path: str, wanted: Sequence[str], options: TableOptions) -> None:
        self.path = path
        self.table = Table(path, wanted, options)
        self.kept_rows: Array = np.ones(len(self.table.lines), bool)
        ignored = set(map(self.table.name, options.ignore))
        self.header = Names(tuple(name for name in self.table.columns if name not in ignored))

    def find(self, wanted: Names) -> list[str | None]:
        """The column that each wanted label names, if there is one."""
        return [self.header.labels[position] if position >= 0 else None for position in self.header.locate(wanted)]

    def require(self, wanted: Names, reader: str) -> list[str]:
        found = self.find(wanted)
        if None in found:
            label = wanted.text[found.index(None)]
            suggestion = nearest(label, self.header.text)
            hint = f"{suggestion} If so, rename that column." if suggestion else f" It has {self.header}."
            raise InputError(f"{self.path} has no column {label!r}, which {reader} needs.{hint}")
        return list(filter(None, found))

    def columns_for(self, axis: Axis, reader: str, *, by_position: bool, taken: Sequence[str] = ()) -> list[str]:
        """By name. Failing that, if `by_position` allows it, the columns that are not dates or identifiers."""
        namings = [naming for naming in axis.namings if not naming.is_default]
        closest = min(namings, key=lambda naming: self.find(naming).count(None), default=None)
        if closest is not None and (any(self.find(closest)) or axis.size > 1 or not by_position):
            return self.require(closest, reader)
        if not by_position:
            raise InputError(
                f"The samples of {reader} have no column names, so nothing says which columns of {self.path} are "
                "theirs. Name them in the model, with a data frame or with uncertain_params."
            )
        return self._in_order(axis.size, reader, taken)

    def _in_order(self, n_columns: int, reader: str, taken: Sequence[str]) -> list[str]:
        features, notes = choose_features(self.table, taken, None, {})
        names = [feature.name for feature in features]
        if names and all(map(cells.marks_of, names)) and names != list(map(str, range(len(names)))):
            raise InputError(f"{self.path} seems to have no header. Add one.")
        if len(names) != n_columns:
            raise InputError(
                f"{reader} needs {n_columns} columns, but {self.path} has {len(names)}: {Names(names)}. "
                "Leave the others out with --ignore, or give the columns the model's names."
            )
        self._tell(notes)
        return names

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        """These columns as numbers, on the rows that have them all."""
        names = list(dict.fromkeys(names))
        columns, self.kept_rows = read_columns(self.table, list(map(Feature, names)))
        if not self.kept_rows.any():
            raise InputError(f"Every row of {self.path} has an empty cell. Fill some in.")
        self._tell(dropped(self.kept_rows))
        return dict(zip(names, columns[:, self.kept_rows], strict=True))

    def _tell(self, notes: list[str]) -> None:
        for note in notes:
            logging.getLogger("dromodels").warning("%s: %s", self.path, note)


def replace_block_samples(blocks: Sequence[RiskData], path: str, options: TableOptions) -> None:
    """Each block that has samples takes its columns of the table."""
    blocks = [block for block in blocks if not isinstance(block.inputs.loss, ScenarioLoss)]
    if not blocks:
        raise InputError(
            f"No block of this model has samples for {path} to replace. To take scenarios from a table, index their "
            "Params by one Set in an AbstractModel, and give that Set no members."
        )
    axes = [_axis_of(block) for block in blocks]
    table = SampleTable(path, [label for axis in axes for naming in axis.namings for label in naming.text], options)
    by_position = all(_has_the_same_samples(block, blocks[0]) for block in blocks)
    chosen = {
        block: table.columns_for(axis, block.name, by_position=by_position)
        for block, axis in zip(blocks, axes, strict=True)
    }
    require_own_columns([(name, param) for block in blocks for name, param in _params_by_column(block, chosen[block])])
    columns = table.read([name for names in chosen.values() for name in names])
    for block, names in chosen.items():
        _require_nothing_by_sample(block.name, block.inputs.weights, block.inputs.ball)
        block.update(samples=_labelled([columns[name] for name in names], block.inputs.columns or names))


def samples_for(inputs: BlockInputs, path: str, options: TableOptions) -> Any:
    """The table's columns for a two-stage problem that has these inputs."""
    _require_nothing_by_sample("the problem", inputs.weights, inputs.ball)
    axis = inputs.column_axis
    table = SampleTable(path, [label for naming in axis.namings for label in naming.text], options)
    names = table.columns_for(axis, "the problem", by_position=True)
    columns = table.read(names)
    return _labelled([columns[name] for name in names], inputs.columns or names)


def _axis_of(block: RiskData) -> Axis:
    """A member of an indexed block that has one column also finds it by its own index."""
    axis = block.inputs.column_axis
    return axis if block.index() is None else axis.also(Names((block.index(),), spellings=([block.name],)))


def _has_the_same_samples(block: RiskData, other: RiskData) -> bool:
    params = [list(map(id, each.inputs.params or ())) for each in (block, other)]
    is_alike = params[0] == params[1] and (bool(params[0]) or block.index() == other.index())
    return is_alike and np.array_equal(np.asarray(block.inputs.samples), np.asarray(other.inputs.samples))


def _params_by_column(block: RiskData, names: list[str]) -> list[tuple[str, str]]:
    return [(name, param.name) for name, param in zip(names, block.inputs.params or (), strict=False)]


def require_own_columns(uses: Sequence[tuple[str, str]]) -> None:
    """Refuse a column, such as `north`, that would stand for both price[north] and demand[north]."""
    first_uses: dict[str, str] = {}
    for column, use in uses:
        if first_uses.setdefault(column, use) != use:
            raise InputError(
                f"The column {column!r} could be {first_uses[column]} or {use}. Give each a column with its full name."
            )


def _require_nothing_by_sample(owner: str, weights: Any, ball: Ball) -> None:
    _, cost = ball.stages()
    if weights is not None or isinstance(cost, MatrixCost):
        what = "transport costs" if weights is None else "weights"
        raise InputError(f"The {what} of {owner} belong to the file's own samples. Remove them, or drop --samples.")


def _labelled(columns: Sequence[Array], names: Sequence[str]) -> Tagged:
    return Tagged(np.column_stack(columns), (None, Names(tuple(names))))


def with_table(problem: ReadyProblem, path: str, target: str | None, options: TableOptions) -> ReadyProblem:
    """The ready problem on the table's rows, with the same ball and support."""
    _require_nothing_by_sample("the problem", problem.weights, problem.ambiguity)
    observed = problem.observed_y
    if not problem.dims and observed is None:
        raise InputError("This problem has losses and no samples, so a table cannot replace them. Drop --samples.")
    if target is None and observed is not None:
        raise InputError("This problem needs a target column. Name it.")
    if target is not None and observed is None:
        raise InputError("This problem needs no target column. Drop it.")
    targets = [] if target is None else [target]
    table = SampleTable(path, [*problem.dims, *targets], options)
    targets = list(map(table.table.name, targets))
    names = table.columns_for(problem.column_axis, "the problem", by_position=True, taken=targets)
    has_text_classes = observed is not None and np.asarray(observed).dtype.kind in "OU"
    columns = table.read(names if has_text_classes else names + targets)
    x = _labelled([columns[name] for name in names], problem.dims)
    if not targets:
        return problem.on_samples(x, problem.ambiguity)
    y = np.array(table.table.text(targets[0]))[table.kept_rows] if has_text_classes else columns[targets[0]]
    return problem.on_samples((x, y), problem.ambiguity)
