"""Reading text, and writing it so that a file is never left half written."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dromodels.inputs import InputError, nearest

MOST_BYTES = 1_000_000_000


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file to read, if it is within the limit."""
    path = Path(path)
    try:
        size = path.stat().st_size
        stream = path.open("rb")
    except FileNotFoundError:
        others = [other.name for other in path.parent.glob(f"*{path.suffix}")]
        raise InputError(f"{path} does not exist.{nearest(path.name, others) or ' Check the path.'}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}. Name a file.") from None
    with stream:
        if size > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of {MOST_BYTES:,} bytes. Pass arrays in Python.")
        try:
            yield stream
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the file.") from None


@contextmanager
def read_as(path: str, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Put a library's complaints about a file into our words."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except errors as error:
        raise InputError(
            f"{path} cannot be read as {kind}: {error!s:.200}. Save it again, or correct the ending of its name."
        ) from None


def read_text(path: str | os.PathLike[str]) -> str:
    not_text = f"{path} is not UTF-8 text. Save it again as plain text with the UTF-8 encoding."
    try:
        with opened(path) as stream, io.TextIOWrapper(stream, encoding="utf-8-sig") as decoded:
            text = decoded.read(MOST_BYTES)
    except UnicodeDecodeError:
        raise InputError(not_text) from None
    if "\0" in text:
        raise InputError(not_text)
    return text


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file to write.")
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Check that its folder exists.") from None
    finally:
        if os.path.exists(temporary):
            temporary.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
