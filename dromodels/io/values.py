"""The values in parsed statements as labels, numbers and arrays, with a record of which were used."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from dromodels.inputs import LARGEST_ENTRY, Array, InputError, as_choice, nearest
from dromodels.io.statements import Statement
from dromodels.io.syntax import Grid, Parameter, Parsed, require_whole_rows

MOST_CELLS = 200_000_000
# A float holds every whole number below this one exactly.
EXACT_INTEGERS = 2**53
# No float needs more characters, and the limit keeps the pattern below from backtracking for long.
_LONGEST_NUMBER = 400
# A suggestion for a misspelt label is sought among this many members, since each comparison is slow.
_MOST_COMPARED = 1000
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_NOT_IN_NUMBERS = re.compile(r"[^-+.0-9eE]")
# The spellings that Pyomo reads as truth values.
_FLAGS = {"True": True, "true": True, "TRUE": True, "False": False, "false": False, "FALSE": False}


def is_number(text: str) -> bool:
    return len(text) < _LONGEST_NUMBER and _NUMBER.fullmatch(text) is not None


class Values:
    """`supplied` holds sets and arrays that come from elsewhere, such as a table, and replace the file's."""

    def __init__(self, parsed: Parsed, source: str) -> None:
        self.parsed = parsed
        self.source = source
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

    def _word(self, name: str) -> str:
        """The value of a scalar parameter, as text."""
        parameter = self._parameter(name)
        return parameter.statement.word(parameter.default or 0)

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

    def choice(self, name: str, options: Collection[str]) -> str:
        if not self.has(name):
            raise InputError(f"{self.source}: param {name} is missing. Add it, as one of {', '.join(options)}.")
        try:
            return as_choice(name, self._word(name), options)
        except InputError as error:
            raise InputError(f"{self.where(name)}: {error}") from None

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and not self.has(name):
            return default
        parameter = self._parameter(name)
        return float(_numbers(parameter.statement, np.array([parameter.default]), name, infinite=True)[0])

    def flag(self, name: str) -> float:
        """True or False, or the number that the file gives in their place."""
        word = self._word(name)
        return _FLAGS[word] if word in _FLAGS else self.number(name)

    def array(self, name: str, *, infinite: bool = False, non_negative: bool = False) -> Array:
        if name in self.supplied:
            self.used.add(name)
            return self.supplied[name]
        statement = self._parameter(name).statement
        positions = self._positions(name)
        numbers = _numbers(statement, positions.ravel(), name, infinite)
        if non_negative and (numbers < 0).any():
            position = positions.flat[numbers.argmin()]
            raise statement.error(position, f"param {name} has the value {numbers.min():g}, but must be 0 or more.")
        return numbers.reshape(positions.shape)

    def class_labels(self, name: str) -> Array:
        """Numbers or truth values if every label is an unquoted one, so that 10 is larger than 9; else text."""
        if name in self.supplied:
            return self.array(name)
        statement = self._parameter(name).statement
        positions = self._positions(name).tolist()
        tokens = [statement.tokens[position] for position in positions]
        if all(token in _FLAGS for token in tokens):
            return np.array([_FLAGS[token] for token in tokens])
        if not all(map(is_number, tokens)):
            return np.array(list(map(statement.word, positions)))
        numbers = self.array(name)
        are_whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < EXACT_INTEGERS
        return numbers.astype(int) if are_whole else numbers

    def _positions(self, name: str) -> Array:
        """The position of the token that gives each entry."""
        parameter = self._parameter(name)
        statement = parameter.statement
        axes = [_Axis(set_name, self.members(set_name)) for set_name in self.parsed.shapes[name]]
        shape = tuple(len(axis.labels) for axis in axes)
        if math.prod(shape) > MOST_CELLS:
            raise statement.error(0, f"param {name} would have more than the limit of {MOST_CELLS:,} entries.")
        entries, cells = _given_entries(parameter, axes, shape)
        # No value stands at position 0, so that marks an entry without one.
        positions = np.zeros(shape, int)
        positions.flat[entries] = cells

        def named(entry: Any) -> str:
            labels = [axis.labels[index] for axis, index in zip(axes, np.unravel_index(entry, shape), strict=True)]
            return f"{name}[{', '.join(labels)}]"

        if np.count_nonzero(positions) < len(entries):
            repeat = _first_repeat(entries.tolist())
            raise statement.error(cells[repeat], f"{named(entries[repeat])} is repeated. Keep one value.")
        if parameter.default is not None:
            return np.where(positions, positions, parameter.default)
        if not positions.all():
            missing = named(positions.argmin())
            raise statement.error(0, f"{missing} is missing. Give it a value, or the param a default.")
        return positions

    def unused(self) -> list[str]:
        return [name for name in (*self.parsed.parameters, *self.parsed.sets) if name not in self.used]


class _Axis:
    """A set that indexes a parameter."""

    def __init__(self, name: str, labels: list[str]) -> None:
        self.name = name
        self.labels = labels
        self._places = {label: place for place, label in enumerate(labels)}

    def places(self, statement: Statement, keys: range, rows: range) -> Array:
        """The places in the set of the labels at the positions `keys`, in a grid with these rows."""
        labels = statement.words(keys)
        try:
            return np.array([self._places[label] for label in labels], int)
        except KeyError as unknown:
            label = unknown.args[0]
        position = keys[labels.index(label)]
        # A number in place of a label more likely comes from a row of the wrong length.
        if position >= rows.start and is_number(label):
            require_whole_rows(statement, rows)
        hint = nearest(label, self.labels[:_MOST_COMPARED]) or " Add it to the set, or correct it."
        raise statement.error(position, f"{label!r:.40} is not a member of {self.name}.{hint}")


def _given_entries(parameter: Parameter, axes: Sequence[_Axis], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """For each value in the statement: the flat index of its entry, and the position of its token."""
    statement = parameter.statement
    entries = [np.zeros(0, int)]
    cells = [np.zeros(0, int)]
    for grid in parameter.grids:
        indices = _indices(statement, grid, axes)
        row_offsets = np.arange(len(grid.rows)) * grid.rows.step
        positions = np.add.outer(row_offsets, [column.start for column in grid.cells])
        if positions.size:
            entries.append(np.broadcast_to(np.ravel_multi_index(indices, shape), positions.shape).ravel())
            cells.append(positions.ravel())
    all_entries = np.concatenate(entries)
    all_cells = np.concatenate(cells)
    if "." not in statement.tokens:
        return all_entries, all_cells
    has_value = np.array(statement.tokens, object)[all_cells] != "."
    return all_entries[has_value], all_cells[has_value]


def _indices(statement: Statement, grid: Grid, axes: Sequence[_Axis]) -> list[Array]:
    """Each cell's place along each axis, as arrays that broadcast to the grid."""
    places = [axis.places(statement, keys, grid.rows) for axis, keys in zip(axes, grid.keys, strict=True)]
    return [each[None, :] if number == grid.across else each[:, None] for number, each in enumerate(places)]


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
