"""The values in parsed statements as labels, numbers and arrays, with a record of which were used."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dromodels.inputs import LARGEST_ENTRY, Array, InputError, as_choice, nearest
from dromodels.io.statements import Statement
from dromodels.io.syntax import Grid, Parameter, Parsed, require_whole_rows

MOST_CELLS = 200_000_000
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_NOT_IN_NUMBERS = re.compile(r"[^-+.0-9eE]")
# The spellings that Pyomo reads as truth values.
_FLAGS = {"True": True, "true": True, "TRUE": True, "False": False, "false": False, "FALSE": False}
_REQUIRED: Any = object()


def is_number(text: str) -> bool:
    return len(text) < 400 and _NUMBER.fullmatch(text) is not None


class Values:
    """`supplied` holds sets and arrays that come from elsewhere, such as a table, and replace the file's."""

    def __init__(self, parsed: Parsed, source: str) -> None:
        self.parsed, self.source = parsed, source
        self.supplied: dict[str, Any] = {}
        self.used: set[str] = set()
        self._members: dict[str, list[str]] = {}

    def has(self, name: str) -> bool:
        return name in self.supplied or name in self.parsed.parameters or name in self.parsed.sets

    def where(self, name: str) -> str:
        entry = self.parsed.parameters.get(name) or self.parsed.sets.get(name)
        return self.source if entry is None or name in self.supplied else entry.statement.where()

    def _parameter(self, name: str) -> Parameter:
        self.used.add(name)
        if name not in self.parsed.parameters:
            raise InputError(f"{self.source}: param {name} is missing, and this instance needs it. Add it.")
        return self.parsed.parameters[name]

    def members(self, name: str) -> list[str]:
        self.used.add(name)
        if name in self.supplied:
            return self.supplied[name]
        if name not in self.parsed.sets:
            raise InputError(f"{self.source}: set {name} is missing. Add `set {name} := ...;`.")
        if name not in self._members:
            statement, positions, may_repeat = self.parsed.sets[name]
            labels = statement.words(positions)
            self._members[name] = list(dict.fromkeys(labels))
            if len(self._members[name]) < len(labels) and not may_repeat:
                position = positions[_first_repeat(labels)]
                raise statement.error(
                    position, f"{statement.word(position)!r:.40} is repeated in set {name}. Keep one."
                )
            if not labels and name != "DIMS":
                raise statement.error(0, f"set {name} is empty. List its members.")
        return self._members[name]

    def choice(self, name: str, options: Any, default: Any = _REQUIRED) -> str:
        if default is not _REQUIRED and not self.has(name):
            return default
        if not self.has(name):
            raise InputError(f"{self.source}: param {name} is missing. Add it, as one of {', '.join(options)}.")
        parameter = self._parameter(name)
        try:
            return as_choice(name, parameter.statement.word(parameter.default or 0), options)
        except InputError as error:
            raise InputError(f"{self.where(name)}: {error}") from None

    def number(self, name: str, default: Any = _REQUIRED) -> Any:
        if default is not _REQUIRED and not self.has(name):
            return default
        parameter = self._parameter(name)
        return float(_numbers(parameter.statement, np.array([parameter.default]), name, infinite=True)[0])

    def flag(self, name: str, default: bool) -> float:
        """True or False, or the number that the file gives in their place."""
        if not self.has(name):
            return default
        parameter = self._parameter(name)
        word = parameter.statement.word(parameter.default or 0)
        return _FLAGS[word] if word in _FLAGS else self.number(name)

    def array(self, name: str, *, infinite: bool = False, non_negative: bool = False) -> Array:
        if name in self.supplied:
            self.used.add(name)
            return self.supplied[name]
        statement, positions = self._parameter(name).statement, self._positions(name)
        numbers = _numbers(statement, positions.ravel(), name, infinite)
        if non_negative and (numbers < 0).any():
            position = positions.flat[numbers.argmin()]
            raise statement.error(position, f"param {name} has the value {numbers.min():g}, but must be 0 or more.")
        return numbers.reshape(positions.shape)

    def class_labels(self, name: str) -> Array:
        """Numbers or truth values if every label is an unquoted one, so that 10 is larger than 9; else text."""
        if name in self.supplied:
            return self.array(name)
        statement, positions = self._parameter(name).statement, self._positions(name).tolist()
        tokens = [statement.tokens[position] for position in positions]
        if all(token in _FLAGS for token in tokens):
            return np.array([_FLAGS[token] for token in tokens])
        if not all(map(is_number, tokens)):
            return np.array(list(map(statement.word, positions)))
        numbers = self.array(name)
        return numbers.astype(int) if (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53 else numbers

    def _positions(self, name: str) -> Array:
        """The position of the token that gives each entry."""
        parameter, sets = self._parameter(name), self.parsed.shapes[name]
        statement, axes = parameter.statement, [self.members(each) for each in sets]
        shape = tuple(map(len, axes))
        if np.prod(shape, dtype=float) > MOST_CELLS:
            raise statement.error(0, f"param {name} would have more than the limit of {MOST_CELLS:,} entries.")
        places = [{label: place for place, label in enumerate(axis)} for axis in axes]
        found, given = [np.zeros(0, int)], [np.zeros(0, int)]
        for grid in parameter.grids:
            cells = np.add.outer(np.arange(len(grid.rows)) * grid.rows.step, [column.start for column in grid.cells])
            indices = [self._indices(statement, grid, axis, sets[axis], places[axis]) for axis in range(len(sets))]
            found.append(
                np.broadcast_to(np.ravel_multi_index(indices, shape), cells.shape).ravel() if cells.size else found[0]
            )
            given.append(cells.ravel().astype(int))
        entries, cells = np.concatenate(found), np.concatenate(given)
        if "." in statement.tokens:
            valued = np.array(statement.tokens, object)[cells] != "."
            entries, cells = entries[valued], cells[valued]
        positions = np.zeros(shape, int)
        positions.flat[entries] = cells

        def key(entry: Any) -> str:
            return ", ".join(axis[index] for axis, index in zip(axes, np.unravel_index(entry, shape), strict=True))

        if np.count_nonzero(positions) < len(entries):
            repeat = _first_repeat(entries.tolist())
            raise statement.error(cells[repeat], f"{name}[{key(entries[repeat])}] is repeated. Keep one value.")
        if parameter.default is None and not positions.all():
            raise statement.error(
                0, f"{name}[{key(positions.argmin())}] is missing. Give it a value, or the param a default."
            )
        return np.where(positions, positions, parameter.default or 0)

    def _indices(self, statement: Statement, grid: Grid, axis: int, set_name: str, places: dict[str, int]) -> Array:
        labels = statement.words(grid.keys[axis])
        try:
            indices = np.array([places[label] for label in labels], int)
        except KeyError as unknown:
            label = unknown.args[0]
            position = grid.keys[axis][labels.index(label)]
            if position >= grid.rows.start and is_number(label):
                require_whole_rows(statement, grid.rows)
            hint = nearest(label, list(places)[:1000]) or " Add it to the set, or correct it."
            raise statement.error(position, f"{label!r:.40} is not a member of {set_name}.{hint}") from None
        return indices[None, :] if axis == grid.across else indices[:, None]

    def unused(self) -> list[str]:
        return [name for name in (*self.parsed.parameters, *self.parsed.sets) if name not in self.used]


def _first_repeat(items: Sequence[Any]) -> int:
    first: dict[Any, int] = {}
    return next(place for place, item in enumerate(items) if first.setdefault(item, place) != place)


def _numbers(statement: Statement, positions: Array, name: str, infinite: bool) -> Array:
    tokens = statement.tokens
    texts = [tokens[position] for position in positions.tolist()]
    try:
        # float() also takes "nan", "1_000" and digits of other scripts, so look for those first.
        if _NOT_IN_NUMBERS.search("".join(texts)):
            texts = list(map(statement.word, positions.tolist()))
            if not all(map(is_number, set(texts))):
                raise ValueError
        numbers = np.array(texts, dtype=float)
    except ValueError:
        position = next(place for place in sorted(positions.tolist()) if not is_number(statement.word(place)))
        cause = f"param {name} needs a number, but has {statement.word(position)!r:.40}. Write it like 0.25 or 1e-3."
        raise statement.error(position, cause) from None
    too_large = (np.abs(numbers) > LARGEST_ENTRY) & ~(np.isinf(numbers) & infinite)
    if too_large.any():
        position = positions[too_large.argmax()]
        raise statement.error(
            position,
            f"param {name} has {statement.word(position):.40}, but must be within ±{LARGEST_ENTRY:g}.",
        )
    return numbers
