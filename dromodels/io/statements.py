"""Splits a file in Pyomo's data syntax into statements of tokens that know their lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from dromodels.files import read_text
from dromodels.inputs import Array, InputError

_SPECIAL = re.compile(r"""\#[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|"(?:[^"\n]|"")*"|'(?:[^'\n]|'')*'|["']""")
# As in Pyomo, brackets that touch a word are part of a label, such as s[1]. Other brackets are slices.
_BRACKETED_LABEL = re.compile(r"(?<![\w.+\]-])(?<!param )[\w.+-]++\[[\w.+, \t-]++\]")
PUNCTUATION = frozenset([":=", ":", "[", "]", "(", ")", "{", "}", "="])
# A quoted string is replaced by this character and its number. Files that hold it are refused.
_QUOTED = "\0"
_MOST_NESTED = 20


@dataclass(frozen=True, eq=False)
class Statement:
    """The text before one semicolon, without comments. `first_line` is 0 for text that is not from a file."""

    source: str
    first_line: int
    text: str
    strings: list[str]

    @cached_property
    def _spaced(self) -> str:
        text = self.text.replace(",", " ")
        for mark in PUNCTUATION - {":="}:
            text = text.replace(mark, f" {mark} ")
        return re.sub(r":[ \t]+=", ":=", text)

    @cached_property
    def tokens(self) -> list[str]:
        return self._spaced.split()

    @cached_property
    def line_ends(self) -> Array:
        """How many tokens there are up to the end of each line."""
        return np.cumsum([len(line.split()) for line in self._spaced.split("\n")])

    def has(self, position: int, *tokens: str) -> bool:
        """Whether these tokens stand at `position`."""
        return tuple(self.tokens[position : position + len(tokens)]) == tokens

    def word(self, position: int) -> str:
        """The token at `position` without its quotes; nothing past the end."""
        token = self.tokens[position] if position < len(self.tokens) else ""
        return self.strings[int(token[1:])] if token.startswith(_QUOTED) else token

    def words(self, positions: range) -> list[str]:
        if not self.strings:
            return self.tokens[positions.start : positions.stop : positions.step]
        return list(map(self.word, positions))

    def line_of(self, position: int) -> int:
        """The line of a token, counting from 0 within this statement."""
        return int(np.searchsorted(self.line_ends, min(position, len(self.tokens) - 1), side="right"))

    def where(self, position: int = 0) -> str:
        return f"{self.source}, line {self.first_line + self.line_of(position)}" if self.first_line else self.source

    def error(self, position: int, cause: str) -> InputError:
        if re.search(r"\d,\d", self.text.split("\n")[self.line_of(position)]):
            cause += " If this line has a decimal comma, write a point: commas separate items."
        return InputError(f"{self.where(position)}: {cause}")


def _without_comments_or_quotes(text: str, source: str) -> tuple[str, list[str]]:
    """The text on the same lines, with placeholders for its quoted labels; and those labels."""
    strings: list[str] = []

    def placeholder(label: str) -> str:
        strings.append(label)
        return f" {_QUOTED}{len(strings) - 1} "

    def never_closed(kind: str, match: re.Match[str]) -> InputError:
        line = text.count("\n", 0, match.start()) + 1
        return InputError(f"{source}, line {line}: this {kind} is never closed. Close it or remove it.")

    def replacement(match: re.Match[str]) -> str:
        found = match.group()
        if found in ('"', "'"):
            raise never_closed("quote", match)
        if found.startswith("/*") and not found[2:].endswith("*/"):
            raise never_closed("comment", match)
        if found.startswith(("#", "/*")):
            return " " + "\n" * found.count("\n")
        quote = found[0]
        return placeholder(found[1:-1].replace(quote + quote, quote))

    # Searching for a plain string is much faster than running the patterns over a large file.
    has_special = any(mark in text for mark in ("#", "/*", '"', "'"))
    bare = _SPECIAL.sub(replacement, text) if has_special else text
    if "[" in bare:
        bare = _BRACKETED_LABEL.sub(lambda match: placeholder(match.group()), bare)
    return bare, strings


def split(text: str, source: str, *, numbered: bool = True) -> Iterator[Statement]:
    """The statements of a text, apart from `data;` and `end;`."""
    bare, strings = _without_comments_or_quotes(text, source)
    parts = bare.split(";")
    line = 1
    ended = False
    for number, part in enumerate(parts, 1):
        statement = Statement(source, line if numbered else 0, part, strings)
        line += part.count("\n")
        if not statement.tokens:
            continue
        if ended:
            raise statement.error(0, "this statement comes after `end;`. Move it up, or remove `end;`.")
        ended = statement.tokens == ["end"]
        if ended or statement.tokens == ["data"]:
            continue
        if number == len(parts) and statement.tokens[0] in ("set", "param", "table", "include"):
            raise statement.error(0, "the last statement has no semicolon, so the file may be cut short. Add one.")
        yield statement


def included_files(path: Path) -> list[Path]:
    """Every file that this one includes, directly or not."""
    seen: list[Path] = []
    for _ in read_statements(path, seen):
        pass
    return seen[1:]


def read_statements(path: Path, seen: list[Path] | None = None, depth: int = 0) -> Iterator[Statement]:
    """The statements of a file and of those that it includes, which must lie in its folder."""
    seen = [] if seen is None else seen
    text = read_text(path)
    seen.append(path.resolve())
    for statement in split(text, str(path)):
        if statement.tokens[0] != "include":
            yield statement
            continue
        if len(statement.tokens) != 2:
            raise statement.error(0, "include takes one file name. Put it in quotes.")
        included = path.parent / statement.word(1)
        try:
            resolved = included.resolve()
            exists = included.is_file()
        except (OSError, RuntimeError):
            raise statement.error(1, f"{statement.word(1)!r:.60} is not a usable file name.") from None
        if not resolved.is_relative_to(seen[0].parent):
            raise statement.error(1, f"include may not leave the folder of {seen[0].name}. Move the file into it.")
        if resolved in seen or depth >= _MOST_NESTED:
            raise statement.error(
                1, f"{included.name} is included twice, in a cycle or too deeply. Remove this include."
            )
        if not exists:
            raise statement.error(1, f"the included file {included} does not exist. Check its name.")
        yield from read_statements(included, seen, depth + 1)
