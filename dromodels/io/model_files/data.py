"""The `.dat` data of a user's AbstractModel, read as strictly as an instance, and never by Pyomo's own reader."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import InputError, nearest
from dromodels.io.model_files.members import Member, heading_of, members_of
from dromodels.io.statements import Statement
from dromodels.io.syntax import Parameter, Parsed, require_whole_rows
from dromodels.io.values import is_number

_TRUTH_VALUES = {"true": True, "false": False}
_INTEGER = re.compile(r"[+-]?\d+", re.ASCII)
# Labels such as 007 and inf are names, and differ from 7 and from infinity.
_NAME_LIKE = re.compile(r"0\d|[+-]?inf", re.IGNORECASE)


def as_value(word: str) -> Any:
    """An unquoted word as Pyomo would have it: a truth value, a whole number, a real number or text."""
    if not is_number(word):
        return _TRUTH_VALUES.get(word.lower(), word)
    if _INTEGER.fullmatch(word):
        return int(word)
    number = float(word)
    return int(number) if number.is_integer() and "." not in word else number


def _as_label(word: str) -> Any:
    return word if _NAME_LIKE.match(word) else as_value(word)


def _read_at(statement: Statement, position: int, read: Callable[[str], Any] = _as_label) -> Any:
    """What is in quotes is always text."""
    word = statement.word(position)
    return read(word) if word == statement.tokens[position] else word


def as_index(labels: Iterable[Any]) -> Any:
    parts = tuple(labels)
    return parts if len(parts) > 1 else next(iter(parts), None)


def index_sets(component: Any) -> list[Any]:
    return list(component.index_set().subsets()) if component.is_indexed() else []


def _width_of(members: Any) -> int | None:
    """How many labels each member of a set has, as declared, or None if it was not."""
    width = members._init_dimen(None, None) if members.is_indexed() else members.dimen
    if isinstance(width, int):
        return width
    if members.is_indexed() or members.domain is members or members.domain is pyo.Any:
        return None
    return sum(_width_of(part) or 1 for part in members.domain.subsets())


def holds_labels(param: Any) -> bool:
    """Whether the Param was declared within Any or within one of the model's sets."""
    domain = param.parent_component().domain
    return domain is pyo.Any or (isinstance(domain, pyo.Set) and domain.isfinite())


class ModelData(Parsed):
    """Statements that give members to a model's Sets and values to its Params."""

    def __init__(self, model: Any, statements: Iterable[Statement]) -> None:
        self.widths = {name: _width_of(each) for name, each in model.component_map(pyo.Set).items()}
        # For each set and each of its indices, the statement and the members in it.
        self.listed: dict[str, dict[Any, tuple[Statement, list[Member]]]] = {}
        self.indexed_sets = {name for name, each in model.component_map(pyo.Set).items() if each.is_indexed()}
        shapes = {name: _shape_of(param) for name, param in model.component_map(pyo.Param).items()}
        super().__init__(statements, list(self.widths), shapes)
        for name, (statement, rows, may_repeat) in self.sets.items():
            members = [tuple(range(row, row + self._width_of_set(name))) for row in rows]
            if may_repeat:
                members = list({statement.word(member[0]): member for member in members}.values())
            self._list(name, None, statement, members)

    def _width_of_set(self, name: str) -> int:
        return self.widths.get(name) or 1

    def _set(self, statement: Statement) -> None:
        name, index, start = heading_of(statement)
        if name not in self.widths:
            hint = nearest(name, self.widths) or f" Its sets are {', '.join(self.widths) or 'none'}."
            raise statement.error(1, f"the model has no set {name!r:.40}.{hint}")
        if bool(index) != (name in self.indexed_sets):
            raise statement.error(1, f"set {name} {'has no index' if index else 'needs an index in brackets'}.")
        labels = [_as_label(each) if isinstance(each, str) else _read_at(statement, each) for each in index]
        self._list(name, as_index(labels), statement, list(members_of(statement, start, self.widths[name])))

    def _list(self, name: str, index: Any, statement: Statement, members: list[Member]) -> None:
        by_index = self.listed.setdefault(name, {})
        if index in by_index:
            raise statement.error(1, f"set {name} is repeated; it is also given at {by_index[index][0].where()}.")
        by_index[index] = statement, members

    def gives(self, name: str) -> bool:
        return name in self.listed or name in self.parameters

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self.listed.pop(name, None)
            self.parameters.pop(name, None)

    def construct(self, component: Any) -> None:
        if component.ctype is pyo.Set:
            _construct_set(component, self.listed[component.local_name])
        else:
            _construct_param(component, self.parameters[component.local_name])


def _shape_of(param: Any) -> list[str]:
    """The name of the set from which each label of an index comes."""
    return [each.local_name for each in index_sets(param) for _ in range(_width_of(each) or 1)]


def _construct_set(component: Any, by_index: dict[Any, tuple[Statement, list[Member]]]) -> None:
    members = {index: _distinct_members(component, *listed) for index, listed in by_index.items()}
    try:
        component.construct(members)
    except (ValueError, KeyError) as error:
        statement, _ = next(iter(by_index.values()))
        raise statement.error(0, f"the model refuses these members. {in_one_line(error)}") from None


def _distinct_members(component: Any, statement: Statement, listed: list[Member]) -> list[Any]:
    members: dict[Any, None] = {}
    for positions in listed:
        member = as_index(_read_at(statement, position) for position in positions)
        if member in members:
            raise statement.error(max(positions), f"{member!r:.40} is repeated in set {component.name}. Keep one.")
        members[member] = None
    return list(members)


def _construct_param(param: Any, given: Parameter) -> None:
    statement = given.statement
    positions = _positions_by_index(param, given)
    has_default = param.is_indexed() and given.default is not None
    if has_default:
        param.set_default(_values(param, statement, [given.default])[0])
    values = dict(zip(positions, _values(param, statement, list(positions.values())), strict=True))
    try:
        param.construct(values)
    except (RuntimeError, ValueError) as error:
        raise _why_refused(param, given, positions, values, error) from None


def _positions_by_index(param: Any, given: Parameter) -> dict[Any, Any]:
    """Where the value of each entry stands."""
    if not param.is_indexed():
        return {None: given.default}
    positions: dict[Any, int] = {}
    for index, position in _cells(given):
        if index in positions:
            raise given.statement.error(position, f"{_entry(param, index)} is repeated. Keep one value.")
        if given.statement.tokens[position] != ".":
            positions[index] = position
    return positions


def _cells(given: Parameter) -> Iterator[tuple[Any, int]]:
    for grid in given.grids:
        keys = [[_read_at(given.statement, position) for position in positions] for positions in grid.keys]
        for column, cells in enumerate(grid.cells):
            # Labels that are the same all down this column are repeated.
            along = [[labels[column]] if axis == grid.across else labels for axis, labels in enumerate(keys)]
            whole = [labels * len(cells) if len(labels) == 1 else labels for labels in along]
            yield from zip(map(as_index, zip(*whole, strict=True)), cells, strict=True)


def _values(param: Any, statement: Statement, positions: list[Any]) -> list[Any]:
    """Unless the Param is declared to hold labels, a word among numbers, or one like 1/3, is a slip."""
    if holds_labels(param):
        read = _as_label if param.domain is not pyo.Any else as_value
        return [_read_at(statement, position, read) for position in positions]
    values = [_read_at(statement, position, as_value) for position in positions]
    texts = [position for position, value in zip(positions, values, strict=True) if isinstance(value, str)]
    for position in texts:
        if len(texts) < len(values) or not _may_be_text(statement, position):
            cause = f"param {param.name} needs a number, but has {statement.word(position)!r:.40}."
            raise statement.error(position, f"{cause} Write it like 0.25 or 1e-3, or declare the Param within Any.")
    return values


def _may_be_text(statement: Statement, position: int) -> bool:
    word = statement.word(position)
    return word != statement.tokens[position] or (word[0].isalpha() and word.lower() not in ("nan", "na"))


def _why_refused(
    param: Any, given: Parameter, positions: dict[Any, int], values: dict[Any, Any], error: Exception
) -> InputError:
    statement = given.statement
    for members in index_sets(param):
        if given.grids and isinstance(members.dimen, int) and len(given.grids[0].keys) < members.dimen:
            return statement.error(0, f"set {members.name} holds tuples. Declare it with dimen={members.dimen}.")
    for index, position in positions.items():
        if index not in param.index_set():
            # A label out of place more likely comes from a row of the wrong length.
            for grid in given.grids:
                require_whole_rows(statement, grid.rows)
            return statement.error(position, f"there is no {_entry(param, index)}: {_unknown_label(param, index)}")
        if values[index] not in param.domain:
            cause = f"{_entry(param, index)} is {values[index]!r:.40}, but the model declares it in {param.domain}."
            return statement.error(position, cause)
    return statement.error(0, f"the model refuses this param. {in_one_line(error)}")


def _unknown_label(param: Any, index: Any) -> str:
    labels = index if isinstance(index, tuple) else (index,)
    for members in index_sets(param):
        width = members.dimen if isinstance(members.dimen, int) else 1
        member = as_index(labels[:width])
        if member not in members:
            known = [each for each in members if isinstance(each, str)]
            hint = nearest(member, known) or " Add it to the set, or correct it."
            return f"{member!r:.40} is not a member of {members.name}.{hint}"
        labels = labels[width:]
    return "it has too many labels."


def _entry(param: Any, index: Any) -> str:
    labels = index if isinstance(index, tuple) else (index,)
    return f"{param.name}[{', '.join(map(str, labels))}]" if param.is_indexed() else param.name


def in_one_line(error: Exception) -> str:
    return " ".join(str(error).split())
