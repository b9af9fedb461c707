"""Runs a user's Python file, and words its errors by their place in it."""

import io
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyomo.common.log import LoggingIntercept

from dromodels.files import read_text
from dromodels.inputs import InputError

# Not `__main__`, so that the file's own script does not run.
_MODULE_NAME = "<model file>"
_LONGEST_CAUSE = 600


class Script:
    """A file that the user named. As a context, it forgets the modules that came from the file's folder.

    The next file may have other modules of the same names.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.location = os.path.realpath(path)
        self.folder = os.path.dirname(self.location)

    def __enter__(self) -> "Script":
        self._earlier_modules = set(sys.modules)
        # Workers need the folder, to unpickle rules. It comes last, so that it hides no library that we import later.
        sys.path.append(self.folder)
        return self

    def __exit__(self, *error: object) -> None:
        sys.path.reverse()
        sys.path.remove(self.folder)
        sys.path.reverse()
        for name in sys.modules.keys() - self._earlier_modules:
            if self._is_sibling(name, getattr(sys.modules[name], "__file__", None)):
                del sys.modules[name]

    def run(self) -> dict[str, Any]:
        """The names that the file defines."""
        if not os.path.isfile(self.path):
            read_text(self.path)
        with self.running():
            return runpy.run_path(self.location, run_name=_MODULE_NAME)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The user's code runs as under `python FILE`. Whatever it raises becomes one message."""
        arguments = sys.argv
        sys.argv = [self.path]
        sys.path.insert(0, self.folder)
        # Pyomo logs an error at length before it raises it.
        log = io.StringIO()
        try:
            with LoggingIntercept(log, "pyomo"):
                yield
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(self._described(error)) from None
        finally:
            sys.path.remove(self.folder)
            sys.argv = arguments
        sys.stderr.write(log.getvalue())

    def _is_sibling(self, module: str, file: str | None) -> bool:
        """Whether the module was found in the folder. An environment that merely lies below it does not count."""
        if file is None or not Path(file).is_relative_to(self.folder):
            return False
        top = Path(file).relative_to(self.folder).parts[0]
        return top.removesuffix(".py") == module.partition(".")[0] != "dromodels"

    def _described(self, error: BaseException) -> str:
        cause = _cause_of(error)
        place = self._place_of(error)
        if place is None:
            return cause if isinstance(error, InputError) else f"{self.path}: {cause}"
        file, line = place
        return f"{self.path if file == self.location else file}, line {line}: {cause}"

    def _place_of(self, error: BaseException) -> tuple[str, int] | None:
        """The last line of the user's own code that led to the error."""
        if isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
            return error.filename, error.lineno or 1
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            file = frame.f_code.co_filename
            if file == self.location or self._is_sibling(frame.f_globals.get("__name__", ""), file):
                return file, line
        return None


def _cause_of(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, SystemExit):
        return 'the file ends the program. Put its script under `if __name__ == "__main__":`.'
    words = " ".join(str(error.msg if isinstance(error, SyntaxError) else error).split())
    return f"{type(error).__name__}: {words[:_LONGEST_CAUSE]}".removesuffix(": ")
