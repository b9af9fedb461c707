"""The forms of `set`, `param` and `table` statements, read strictly into grids of token positions."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array, InputError, nearest
from dromodels.io.statements import PUNCTUATION, Statement

_KEYWORDS = ("set", "param", "table", "include", "data", "end")
# Pyomo's statements that read or write other files, run code or hide data.
_FORBIDDEN = ("load", "store", "namespace", "import")
# `columns=n` makes n names at once, so n must stay small.
_MOST_DIGITS = 5


class Members(NamedTuple):
    """Where a set's members stand. In a table of several indices, each stands on many rows."""

    statement: Statement
    positions: range
    may_repeat: bool = False


class Grid(NamedTuple):
    """Rows of `width` tokens. `cells` holds the positions of one parameter's values, a row each.

    Each index of the parameter takes its labels from `keys`: positions that run along the rows, or
    along the columns (`across`), or just one.
    """

    rows: range
    cells: list[range]
    keys: list[range]
    across: int | None = None


@dataclass(eq=False)
class Parameter:
    """Where a parameter's values stand. `default` is the position of its default, or of a scalar's value."""

    statement: Statement
    default: int | None = None
    grids: list[Grid] = field(default_factory=list)


class Parsed:
    """The sets and parameters of some statements. `shapes` gives the sets that index each parameter."""

    def __init__(self, statements: Iterable[Statement], set_names: Sequence[str], shapes: Mapping[str, Sequence[str]]):
        self.set_names = set_names
        self.shapes = shapes
        self.sets: dict[str, Members] = {}
        self.parameters: dict[str, Parameter] = {}
        readers = {"set": self._set, "param": self._param, "table": self._table}
        for statement in statements:
            keyword = statement.tokens[0]
            if keyword not in readers:
                raise _wrong_keyword(statement)
            _require_one_statement(statement)
            readers[keyword](statement)

    def _new_name(self, statement: Statement, position: int, kind: str) -> str:
        """The name at `position`, which must be that of a known "set" or "param" that has not been given yet."""
        name = statement.word(position)
        known = {"set": self.set_names, "param": self.shapes}
        if name not in known[kind]:
            other_kind = "param" if kind == "set" else "set"
            hint = nearest(name, known[kind]) or f" The names are {', '.join(known[kind])}."
            if name in known[other_kind]:
                hint = f" Write `{other_kind} {name}`."
            raise statement.error(position, f"there is no {kind} {name!r:.40}.{hint}")
        if earlier := self.sets.get(name) or self.parameters.get(name):
            first = earlier.statement.where()
            raise statement.error(position, f"{kind} {name} is repeated; it was given at {first}. Keep one.")
        return name

    def _add_set(self, members: Members, position: int) -> None:
        self.sets[self._new_name(members.statement, position, "set")] = members

    def _add_parameter(self, statement: Statement, position: int, default: int | None = None) -> Parameter:
        parameter = Parameter(statement, default)
        self.parameters[self._new_name(statement, position, "param")] = parameter
        return parameter

    def _sets_of(self, statement: Statement, position: int) -> Sequence[str]:
        """The sets that index the parameter named at `position`."""
        return self.shapes[statement.word(position)]

    def _width_of_set(self, name: str) -> int:
        """How many labels each member of the set has."""
        return 1

    def _set(self, statement: Statement) -> None:
        """set NAME := members"""
        start = 3 if statement.has(2, ":=") else 2
        self._add_set(Members(statement, _plain(statement, start)), 1)

    def _param(self, statement: Statement) -> None:
        """param name [default value] := data"""
        if statement.has(1, ":") or (statement.has(1, "default") and statement.has(3, ":")):
            self._columns(statement)
            return
        has_default = statement.has(2, "default") and len(statement.tokens) > 3
        parameter = self._add_parameter(statement, 1, 3 if has_default else None)
        start = 4 if has_default else 2
        if sets := self._sets_of(statement, 1):
            parameter.grids += _grids(statement, start, sets)
        else:
            parameter.default = _scalar(statement, start, parameter.default)

    def _columns(self, statement: Statement) -> None:
        """param [default value] : [SET :] a b := rows"""
        default = 2 if statement.has(1, "default") else None
        start = 4 if default else 2
        set_position = None
        if statement.has(start + 1, ":"):
            set_position = start
            start += 2
        names = range(start, _expect(statement, start, ":="))
        parameters = [self._add_parameter(statement, position, default) for position in names]
        arities = {len(self._sets_of(statement, position)) for position in names}
        if set_position:
            arities.add(self._width_of_set(statement.word(set_position)))
        if len(arities) != 1 or 0 in arities:
            raise statement.error(start, "the parameters of one statement need the same number of indices. Split it.")
        arity = arities.pop()
        rows = _rows(statement, _plain(statement, names.stop + 1), arity + len(parameters))
        if set_position:
            self._add_set(Members(statement, rows), set_position)
        keys = [_column(rows, offset) for offset in range(arity)]
        for offset, parameter in enumerate(parameters, arity):
            parameter.grids.append(Grid(rows, [_column(rows, offset)], keys))

    def _table(self, statement: Statement) -> None:
        """table [columns=n] SET={column} name(key, ...)={column} [: header] := rows"""
        if statement.has(2, ":="):
            self._param(statement)
            return
        table = _Table(statement)
        members_repeat = any(len(self.shapes.get(token, ())) > 1 for token in statement.tokens[: table.heading.stop])
        for name, keys, source in table.declarations():
            if keys is None:
                column = table.column(source)
                self._add_set(Members(statement, column, members_repeat), name)
                # Later keys may name the set in place of its column.
                table.columns.setdefault(statement.word(name), column)
                continue
            parameter = self._add_parameter(statement, name)
            arity = len(self._sets_of(statement, name))
            if len(keys) != arity or not arity:
                cause = f"param {statement.word(name)} has {arity} indices, but the table gives {len(keys)}."
                raise statement.error(name, cause)
            parameter.grids.append(Grid(table.rows, [table.column(source)], keys))


class _Table:
    """The parts of a `table` statement. `heading` holds the positions of its declarations."""

    def __init__(self, statement: Statement) -> None:
        tokens = statement.tokens
        if ":=" not in tokens:
            raise statement.error(0, "this table has no `:=`. Put it before the rows.")
        assignment = tokens.index(":=")
        start = 1
        stop = tokens.index(":") if ":" in tokens[:assignment] else assignment
        header = statement.words(range(stop + 1, assignment))
        if statement.has(1, "columns", "=") and tokens[3].isdecimal() and len(tokens[3]) <= _MOST_DIGITS:
            header = header or [str(number + 1) for number in range(int(tokens[3]))]
            start = 4
        if not header or len(set(header)) < len(header):
            raise statement.error(0, "a table needs distinct column names after `:`, or columns=n.")
        self.statement = statement
        self.heading = range(start, stop)
        self.rows = _rows(statement, _plain(statement, assignment + 1), len(header))
        self.columns = {name: _column(self.rows, offset) for offset, name in enumerate(header)}

    def column(self, position: int) -> range:
        """The cells of the column that is named at `position`."""
        name = self.statement.word(position)
        if name not in self.columns:
            raise self.statement.error(position, f"this table has no column {name!r:.40}.")
        return self.columns[name]

    def declarations(self) -> Iterator[tuple[int, list[range] | None, int]]:
        """For each: the position of its name, its columns of keys (None for a set), and where its column is named."""
        statement = self.statement
        position = self.heading.start
        while position < self.heading.stop:
            name = position
            keys = None
            sources = range(name, name + 1)
            position += 1
            if statement.has(position, "("):
                key_names = range(position + 1, _expect(statement, position + 1, ")"))
                keys = list(map(self.column, key_names))
                position = key_names.stop + 1
            if statement.has(position, "=", "{"):
                sources = range(position + 2, _expect(statement, position + 2, "}"))
                position = sources.stop + 1
            if len(sources) != 1:
                raise statement.error(name, f"{statement.word(name)!r:.40} takes exactly one column.")
            yield name, keys, sources.start


def _wrong_keyword(statement: Statement) -> InputError:
    keyword = statement.tokens[0]
    if keyword in _FORBIDDEN:
        return statement.error(0, f"`{keyword}` is not allowed in an instance. Write the data into the file.")
    hint = " Is a semicolon missing?" if keyword in _KEYWORDS else nearest(keyword, _KEYWORDS)
    return statement.error(0, f"a statement begins with set, param or table, not {statement.word(0)!r:.40}.{hint}")


def _scalar(statement: Statement, start: int, default: int | None) -> int:
    """The position of a scalar's one value, or else of its default."""
    values = _plain(statement, start + 1 if statement.has(start, ":=") else start)
    if len(values) == 1:
        return values.start
    if values or default is None:
        raise statement.error(values.start, f"param {statement.word(1)} takes one value, but has {len(values)}.")
    return default


def _grids(statement: Statement, position: int, sets: Sequence[str]) -> Iterator[Grid]:
    """An indexed parameter's data from `position` on: lists and tables, each perhaps after a slice or `(tr)`."""
    tokens = statement.tokens
    marks = _marks(statement)
    # For each index, the position of the label at which the current slice holds it, or None if it is free.
    fixed: list[int | None] = [None] * len(sets)
    is_transposed = False
    while position < len(tokens):
        stop = _next_mark(marks, position + 1)
        if statement.has(position, ":="):
            position += 1
        elif statement.has(position, "(", "tr", ")"):
            is_transposed = True
            position += 3
        elif tokens[position] + statement.word(stop) in ("[]", "()") and stop - position - 1 == len(sets):
            fixed = [None if tokens[index] == "*" else index for index in range(position + 1, stop)]
            is_transposed = False
            position = stop + 1
        elif statement.has(position, ":") and statement.has(stop, ":=") and fixed.count(None) == 2:
            body = range(stop + 1, _next_mark(marks, stop + 1))
            yield _table_grid(statement, range(position + 1, stop), body, fixed, is_transposed)
            position = body.stop
        elif tokens[position] not in PUNCTUATION:
            yield _list_grid(statement, range(position, stop), fixed)
            position = stop
        else:
            indices = " and ".join(sets)
            cause = f"unexpected {tokens[position]!r} in param {statement.word(1)}, which is indexed by {indices}."
            raise statement.error(position, cause)


def _table_grid(
    statement: Statement, header: range, body: range, fixed: Sequence[int | None], is_transposed: bool
) -> Grid:
    """Rows of one label, and a value for each label in the header."""
    rows = _rows(statement, body, len(header) + 1)
    cells = [_column(rows, offset + 1) for offset in range(len(header))]
    keys = _keys(fixed, [header, rows] if is_transposed else [rows, header])
    return Grid(rows, cells, keys, across=[each is header for each in keys].index(True))


def _list_grid(statement: Statement, body: range, fixed: Sequence[int | None]) -> Grid:
    """Rows of a label for each free index, and one value."""
    n_free = fixed.count(None)
    rows = _rows(statement, body, n_free + 1)
    return Grid(rows, [_column(rows, n_free)], _keys(fixed, [_column(rows, offset) for offset in range(n_free)]))


def _keys(fixed: Sequence[int | None], free: Sequence[range]) -> list[range]:
    """The labels of each index: the one at which a slice holds it, or else the next of `free`."""
    remaining = iter(free)
    return [next(remaining) if position is None else range(position, position + 1) for position in fixed]


def _column(rows: range, offset: int) -> range:
    return range(rows.start + offset, rows.stop, rows.step)


def _marks(statement: Statement) -> list[int]:
    """The positions of the punctuation, and then the end. Large tables make a loop over all tokens too slow."""
    tokens = statement.tokens
    marks = []
    for mark in PUNCTUATION:
        position = -1
        if mark in statement.text:
            for _ in range(tokens.count(mark)):
                position = tokens.index(mark, position + 1)
                marks.append(position)
    return [*sorted(marks), len(tokens)]


def _next_mark(marks: list[int], start: int) -> int:
    """The position of the first punctuation from `start` on, or else the end."""
    return marks[min(bisect_left(marks, start), len(marks) - 1)]


def _require_one_statement(statement: Statement) -> None:
    """Refuse what looks like the start of a second statement."""
    tokens = statement.tokens
    for keyword in ("set", "param"):
        expected = 1 if tokens[0] == keyword else 0
        if statement.text.count(keyword) <= expected:
            continue
        for position, token in enumerate(tokens[1:], 1):
            if token == keyword and {":=", ":"} & set(tokens[position + 1 : position + 3]):
                raise statement.error(position - 1, "this statement has no semicolon. End it with one.")


def _expect(statement: Statement, start: int, mark: str) -> int:
    """The position of `mark`, which must be the next punctuation."""
    for position in range(start, len(statement.tokens)):
        if statement.tokens[position] in PUNCTUATION:
            if statement.tokens[position] == mark:
                return position
            break
    raise statement.error(start, f"expected `{mark}` after the names here.")


def _plain(statement: Statement, start: int) -> range:
    """The positions from `start` on, which must hold no punctuation."""
    position = _next_mark(_marks(statement), start)
    if position < len(statement.tokens):
        found = statement.tokens[position]
        raise statement.error(
            position, f"unexpected {found!r}. Values follow `:=`, and labels with such signs need quotes."
        )
    return range(start, len(statement.tokens))


def _rows(statement: Statement, body: range, width: int) -> range:
    """Where each row of `width` tokens starts."""
    rows = range(body.start, body.stop, width)
    line_starts, _ = _lines(statement, body)
    # With a row to each line, one short and one long row would otherwise shift the cells between them unnoticed.
    if len(body) % width or len(line_starts) == len(rows):
        require_whole_rows(statement, rows)
    return rows


def _lines(statement: Statement, body: range) -> tuple[Array, Array]:
    """Where each line of the body starts, and how many tokens it has."""
    edges = np.unique(np.clip(np.append(statement.line_ends, 0), body.start, body.stop))
    return edges[:-1], np.diff(edges)


def require_whole_rows(statement: Statement, rows: range) -> None:
    """Refuse the first line that does not hold whole rows."""
    starts, lengths = _lines(statement, rows)
    broken = np.flatnonzero(lengths % rows.step)
    if len(broken):
        start = int(starts[broken[0]])
        length = lengths[broken[0]]
        fault = "short" if length < rows.step else "long"
        raise statement.error(
            start,
            f"the row {statement.word(start)!r:.40} is too {fault}: it has {length} items, and rows here have "
            f"{rows.step}, labels included. Give each cell one value, or `.` for none.",
        )
