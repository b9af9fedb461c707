"""The forms of `set`, `param` and `table` statements, read strictly into grids of token positions."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array, nearest
from dromodels.io.statements import PUNCTUATION, Statement

_KEYWORDS = ("set", "param", "table", "include", "data", "end")


class Members(NamedTuple):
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
    statement: Statement
    default: int | None = None
    grids: list[Grid] = field(default_factory=list)


class Parsed:
    """The sets and parameters of some statements. `shapes` gives the sets that index each parameter."""

    def __init__(self, statements: Iterable[Statement], set_names: Sequence[str], shapes: Mapping[str, Sequence[str]]):
        self.set_names, self.shapes = set_names, shapes
        self.sets: dict[str, Members] = {}
        self.parameters: dict[str, Parameter] = {}
        for statement in statements:
            keyword = statement.tokens[0]
            if keyword in ("load", "store", "namespace", "import"):
                raise statement.error(0, f"`{keyword}` is not allowed in an instance. Write the data into the file.")
            if keyword not in ("set", "param", "table"):
                hint = nearest(keyword, _KEYWORDS) if keyword not in _KEYWORDS else " Is a semicolon missing?"
                raise statement.error(
                    0, f"a statement begins with set, param or table, not {statement.word(0)!r:.40}.{hint}"
                )
            _require_one_statement(statement)
            getattr(self, f"_{keyword}")(statement)

    def _name(self, statement: Statement, position: int, kind: str) -> str:
        name, is_set = statement.word(position), kind == "set"
        known, given = (self.set_names, self.sets) if is_set else (self.shapes, self.parameters)
        if name not in known:
            hint = nearest(name, known) or f" The names are {', '.join(known)}."
            if name in (self.shapes if is_set else self.set_names):
                hint = f" Write `{'param' if is_set else 'set'} {name}`."
            raise statement.error(position, f"there is no {kind} {name!r:.40}.{hint}")
        if name in given:
            first = given[name].statement.where()
            raise statement.error(position, f"{kind} {name} is repeated; it was given at {first}. Keep one.")
        return name

    def _add_set(self, members: Members, position: int) -> None:
        self.sets[self._name(members.statement, position, "set")] = members

    def _add_parameter(self, statement: Statement, position: int, default: int | None = None) -> tuple[Parameter, int]:
        name = self._name(statement, position, "param")
        self.parameters[name] = Parameter(statement, default)
        return self.parameters[name], len(self.shapes[name])

    def _set(self, statement: Statement) -> None:
        start = 3 if statement.tokens[2:3] == [":="] else 2
        self._add_set(Members(statement, _plain(statement, start)), 1)

    def _param(self, statement: Statement) -> None:
        tokens = statement.tokens
        if ":" in tokens[1:2] or (tokens[1:2] == ["default"] and ":" in tokens[3:4]):
            self._columns(statement)
            return
        default = 3 if tokens[2:3] == ["default"] and len(tokens) > 3 else None
        parameter, arity = self._add_parameter(statement, 1, default)
        position = 4 if default else 2
        if not arity:
            values = _plain(statement, position + (tokens[position : position + 1] == [":="]))
            if len(values) > 1 or not (values or default):
                raise statement.error(values.start, f"param {tokens[1]} takes one value, but has {len(values)}.")
            parameter.default = values.start if values else default
            return
        template: list[int | None] = [None] * arity
        transposed, marks = False, _marks(statement)
        while position < len(tokens):
            stop = int(marks[np.searchsorted(marks, position + 1)])
            if tokens[position] == ":=":
                position += 1
            elif tokens[position : position + 3] == ["(", "tr", ")"]:
                transposed, position = True, position + 3
            elif tokens[position] == "[" and tokens[stop : stop + 1] == ["]"] and stop - position == arity + 1:
                template = [None if tokens[index] == "*" else index for index in range(position + 1, stop)]
                transposed, position = False, stop + 1
            elif tokens[position] == ":" and tokens[stop : stop + 1] == [":="] and template.count(None) == 2:
                header, position = range(position + 1, stop), int(marks[np.searchsorted(marks, stop + 1)])
                rows = _rows(statement, range(stop + 1, position), len(header) + 1)
                cells = [_column(rows, offset + 1) for offset in range(len(header))]
                parameter.grids.append(
                    Grid(rows, cells, [header, rows] if transposed else [rows, header], 1 - transposed)
                )
            elif tokens[position] not in PUNCTUATION:
                rows = _rows(statement, range(position, stop), template.count(None) + 1)
                columns = (_column(rows, offset) for offset in itertools.count())
                keys = [next(columns) if fixed is None else range(fixed, fixed + 1) for fixed in template]
                parameter.grids.append(Grid(rows, [next(columns)], keys))
                position = stop
            else:
                indices = " and ".join(self.shapes[tokens[1]])
                raise statement.error(
                    position,
                    f"unexpected {tokens[position]!r} in param {tokens[1]}, which is indexed by {indices}.",
                )

    def _columns(self, statement: Statement) -> None:
        """param : a b :=  and  param : SET : a b :="""
        tokens = statement.tokens
        default = 2 if tokens[1] == "default" else None
        start = 4 if default else 2
        set_position = start if tokens[start + 1 : start + 2] == [":"] else None
        start += 2 if set_position else 0
        stop = _expect(statement, start, ":=")
        columns = [self._add_parameter(statement, position, default) for position in range(start, stop)]
        arities = {arity for _, arity in columns} | ({1} if set_position else set())
        if len(arities) != 1 or 0 in arities:
            raise statement.error(start, "the parameters of one statement need the same number of indices. Split it.")
        arity = arities.pop()
        rows = _rows(statement, _plain(statement, stop + 1), arity + len(columns))
        if set_position:
            self._add_set(Members(statement, rows), set_position)
        for offset, (parameter, _) in enumerate(columns):
            parameter.grids.append(
                Grid(rows, [_column(rows, arity + offset)], [_column(rows, key) for key in range(arity)])
            )

    def _table(self, statement: Statement) -> None:
        """table SET={column} name(key, ...)={column} : columns :=, or with columns=n and numbers for names."""
        tokens = statement.tokens
        if tokens[2:3] == [":="]:
            self._param(statement)
            return
        if ":=" not in tokens:
            raise statement.error(0, "this table has no `:=`. Put it before the rows.")
        body, position = tokens.index(":="), 1
        end = tokens.index(":") if ":" in tokens[:body] else body
        header = statement.words(range(end + 1, body))
        if tokens[1:3] == ["columns", "="] and tokens[3].isdecimal() and len(tokens[3]) < 6:
            header, position = header or [str(column + 1) for column in range(int(tokens[3]))], 4
        if not header or len(set(header)) < len(header):
            raise statement.error(0, "a table needs distinct column names after `:`, or columns=n.")
        rows = _rows(statement, _plain(statement, body + 1), len(header))
        columns = {name: _column(rows, offset) for offset, name in enumerate(header)}

        def named(positions: range) -> list[range]:
            for index in positions:
                if statement.word(index) not in columns:
                    raise statement.error(index, f"this table has no column {statement.word(index)!r:.40}.")
            return [columns[name] for name in statement.words(positions)]

        while position < end:
            name, keys, source = position, None, range(position, position + 1)
            position += 1
            if tokens[position] == "(":
                keys = named(range(position + 1, position := _expect(statement, position + 1, ")")))
                position += 1
            if tokens[position : position + 2] == ["=", "{"]:
                source = range(position + 2, position := _expect(statement, position + 2, "}"))
                position += 1
            if len(source) != 1:
                raise statement.error(name, f"{statement.word(name)!r:.40} takes exactly one column.")
            if keys is None:
                is_long = any(len(self.shapes.get(token, ())) > 1 for token in tokens[:end])
                self._add_set(Members(statement, named(source)[0], is_long), name)
                columns.setdefault(statement.word(name), named(source)[0])
                continue
            parameter, arity = self._add_parameter(statement, name)
            if len(keys) != arity or not arity:
                raise statement.error(
                    name, f"param {tokens[name]} has {arity} indices, but the table gives {len(keys)}."
                )
            parameter.grids.append(Grid(rows, named(source), keys))


def _column(rows: range, offset: int) -> range:
    return range(rows.start + offset, rows.stop, rows.step)


def _marks(statement: Statement) -> Array:
    """The positions of the punctuation, and then the end twice."""
    tokens, marks = statement.tokens, []
    for mark in PUNCTUATION:
        position = -1
        if mark in statement.text:
            for _ in range(tokens.count(mark)):
                marks.append(position := tokens.index(mark, position + 1))
    return np.array([*sorted(marks), len(tokens), len(tokens) + 1])


def _require_one_statement(statement: Statement) -> None:
    for keyword in ("set", "param"):
        if statement.text.count(keyword) > (statement.tokens[0] == keyword):
            for position, token in enumerate(statement.tokens):
                if position and token == keyword and {":=", ":"} & set(statement.tokens[position + 1 : position + 3]):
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
    marks = _marks(statement)
    position = int(marks[marks[:-1].searchsorted(start)])
    if position < len(statement.tokens):
        found = statement.tokens[position]
        raise statement.error(
            position, f"unexpected {found!r}. Values follow `:=`, and labels with such signs need quotes."
        )
    return range(start, len(statement.tokens))


def _rows(statement: Statement, body: range, width: int) -> range:
    """Where each row of `width` tokens starts."""
    rows = range(body.start, body.stop, width)
    # One short and one long row would otherwise shift the cells between them unnoticed.
    if len(body) % width or len(_line_lengths(statement, body)[0]) == len(rows):
        require_whole_rows(statement, rows)
    return rows


def _line_lengths(statement: Statement, body: range) -> tuple[Array, Array]:
    edges = np.unique(np.clip(np.append(statement.line_ends, 0), body.start, body.stop))
    return edges[:-1], np.diff(edges)


def require_whole_rows(statement: Statement, rows: range) -> None:
    """Refuse the first line that does not hold whole rows."""
    starts, lengths = _line_lengths(statement, rows)
    for start, length in zip(starts[lengths % rows.step > 0].tolist(), lengths[lengths % rows.step > 0], strict=True):
        fault = "short" if length < rows.step else "long"
        raise statement.error(
            start,
            f"the row {statement.word(start)!r:.40} is too {fault}: it has {length} items, and rows here have "
            f"{rows.step}, labels included. Give each cell one value, or `.` for none.",
        )
