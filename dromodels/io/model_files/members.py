"""The `set` statements of a model's data, whose members may be tuples and whose sets may be indexed."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dromodels.io.statements import PUNCTUATION, Statement
from dromodels.io.syntax import require_whole_rows

# The positions of the tokens of one member's labels.
Member = tuple[int, ...]


class Heading(NamedTuple):
    """`labels` has each one in `set NAME[a, b]`, or its position. The members begin at `start`."""

    name: str
    labels: Sequence[str | int]
    start: int


def heading_of(statement: Statement) -> Heading:
    # Brackets that touch the name, around plain labels, are one token with it.
    joined = re.fullmatch(r"(\w+)\[(.*)\]", statement.word(1))
    if joined:
        return Heading(joined[1], joined[2].replace(",", " ").split(), 2)
    if statement.has(2, "["):
        inside = _up_to(statement, 3, "]")
        return Heading(statement.word(1), inside, inside.stop + 1)
    return Heading(statement.word(1), [], 2)


def members_of(statement: Statement, position: int, width: int | None) -> Iterator[Member]:
    """The members from `position` on: plain labels, tuples, labels after a template such as (a, *), or a matrix.

    Each has `width` labels. If that is None, a tuple may have any number.
    """
    tokens = statement.tokens
    # The position of each label that the template fixes, or None where it has a star.
    template: list[int | None] = [None] * (width or 1)
    while position < len(tokens):
        if statement.has(position, ":="):
            position += 1
        elif statement.has(position, "("):
            inside = _up_to(statement, position + 1, ")")
            if len(inside) != (width or len(inside)) or not inside:
                raise statement.error(position, f"this tuple has {len(inside)} labels, but the set's have {width}.")
            if any(tokens[each] == "*" for each in inside):
                template = [None if tokens[each] == "*" else each for each in inside]
            else:
                yield tuple(inside)
            position = inside.stop + 1
        elif statement.has(position, ":") and width in (2, None):
            header = _up_to(statement, position + 1, ":=")
            body = _plain_from(statement, header.stop + 1)
            yield from _marked_pairs(statement, header, body)
            position = body.stop
        else:
            body = _plain_from(statement, position)
            yield from _filled_in(statement, body, template)
            position = body.stop


def _filled_in(statement: Statement, body: range, template: list[int | None]) -> Iterator[Member]:
    rows = range(body.start, body.stop, template.count(None))
    require_whole_rows(statement, rows)
    for row in rows:
        free = iter(range(row, body.stop))
        yield tuple(next(free) if fixed is None else fixed for fixed in template)


def _marked_pairs(statement: Statement, header: range, body: range) -> Iterator[Member]:
    """Each row has a label, and then + or - for each label of the header. As in Pyomo, the header's comes first."""
    rows = range(body.start, body.stop, len(header) + 1)
    require_whole_rows(statement, rows)
    for row in rows:
        for cell, column in enumerate(header, row + 1):
            if statement.tokens[cell] not in ("+", "-"):
                raise statement.error(cell, f"a set's matrix holds + or -, not {statement.word(cell)!r:.40}.")
            if statement.tokens[cell] == "+":
                yield column, row


def _next_punctuation(statement: Statement, start: int) -> int:
    tokens = statement.tokens
    return next((position for position in range(start, len(tokens)) if tokens[position] in PUNCTUATION), len(tokens))


def _plain_from(statement: Statement, start: int) -> range:
    """The labels from `start` to the next punctuation. There must be some."""
    body = range(start, _next_punctuation(statement, start))
    if not body:
        raise statement.error(start, f"expected a member here, but found {statement.word(start)!r}.")
    return body


def _up_to(statement: Statement, start: int, mark: str) -> range:
    stop = _next_punctuation(statement, start)
    if not statement.has(stop, mark):
        raise statement.error(start, f"expected `{mark}` after the labels here.")
    return range(start, stop)
