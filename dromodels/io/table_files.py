"""Reads a table's file. The ending of its name says how, and nothing is guessed from its bytes."""

import importlib
import io
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dromodels.files import MOST_BYTES, opened, read_as
from dromodels.inputs import InputError
from dromodels.io.layout import Contents, contents_of_text

STANDARD_INPUT = "-"
EXCEL = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
# The module of the standard library for each ending.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".feather", ".zst")
# From this many characters, Arrow saves more time than it takes to import.
_LONG_TEXT = 2_000_000


def ending(path: str | Path) -> str:
    return Path(path).suffix.lower()


def source_name(path: str) -> str:
    """What messages call the table."""
    return "standard input" if path == STANDARD_INPUT else path


def read_contents(path: str, wanted: Sequence[str], encoding: str | None, sheet: str | None) -> Contents:
    """`wanted` names help to find the header. An `encoding` plays no part in Excel and Parquet files."""
    if ending(path) in OTHER_FORMATS:
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx, .csv or .parquet.")
    if sheet is not None and ending(path) not in EXCEL:
        raise InputError(f"Only an Excel file has sheets, and {source_name(path)} is none. Leave out --sheet.")
    if ending(path) in EXCEL:
        from dromodels.io.typed_tables import contents_of_excel

        return contents_of_excel(path, wanted, sheet)
    if ending(path) in PARQUET:
        from dromodels.io.typed_tables import contents_of_parquet

        return contents_of_parquet(path)
    text = _text(path, encoding or "UTF-8")
    if len(text) > _LONG_TEXT:
        from dromodels.io.long_text import contents_of_long_text

        if contents := contents_of_long_text(source_name(path), text, wanted):
            return contents
    return contents_of_text(source_name(path), text, wanted)


def _text(path: str, encoding: str) -> str:
    source = source_name(path)
    not_text = InputError(
        f"{source} is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16. "
        "A file that is compressed, Excel or Parquet needs a name with its own ending."
    )
    with _unpacked(path) as stream:
        content = stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise InputError(f"{source} holds more than the limit of {MOST_BYTES:,} bytes. Pass arrays in Python.")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as utf-8, cp1252 or utf-16.") from None
    except UnicodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text.removeprefix("\N{BYTE ORDER MARK}")


@contextmanager
def _unpacked(path: str) -> Iterator[IO[bytes]]:
    if path == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("The table - is standard input, but nothing is piped in. Name a file instead.")
        yield sys.stdin.buffer
        return
    with opened(path) as stream:
        if ending(path) == ".zip":
            with _only_member(path, stream) as member:
                yield member
        elif ending(path) in COMPRESSIONS:
            with _decompressed(path, stream) as unpacked:
                yield unpacked
        else:
            yield stream


@contextmanager
def _decompressed(path: str, stream: IO[bytes]) -> Iterator[IO[bytes]]:
    from lzma import LZMAError

    with (
        read_as(path, f"a {ending(path)} file", OSError, EOFError, LZMAError, zlib.error),
        importlib.import_module(COMPRESSIONS[ending(path)]).open(stream) as unpacked,
    ):
        yield unpacked


@contextmanager
def _only_member(path: str, stream: IO[bytes]) -> Iterator[IO[bytes]]:
    from zipfile import BadZipFile, ZipFile

    # A password, or a method that Python lacks, raises a RuntimeError.
    with read_as(path, "a .zip file", BadZipFile, EOFError, RuntimeError, zlib.error), ZipFile(stream) as archive:
        # macOS adds a folder of its own to every archive.
        names = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX/"))]
        if len(names) != 1:
            raise InputError(f"{path} must hold one CSV file, but it holds {names!s:.200}. Unpack it first.")
        with archive.open(names[0]) as member:
            yield member
