"""What a solve shows while it runs: nothing, a log on standard output, or one line on a terminal."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

# In seconds. A shorter solve ends before anybody wonders what it is doing.
QUIET_TIME = 2.0
REDRAW_TIME = 0.2


class Bounds(NamedTuple):
    """Bounds on the least objective, and the relative gap between them."""

    lower: float = -math.inf
    upper: float = math.inf
    gap: float = math.inf


class Progress:
    """Hears how a solve goes, and shows nothing.

    `sign` is −1 if the user maximises. It is None while a restated problem is solved, whose objective is not theirs.
    """

    shows_solver_log = False
    is_shown = False
    sign: float | None = 1.0

    def route(self, name: str) -> None:
        """A route starts."""

    def bounds(self, bounds: Bounds, source: str) -> None:
        """The bounds after a route's round, or after a candidate was certified."""

    def solver_gap(self, gap: float) -> None:
        """The relative gap within a branch and bound that is still running."""

    def in_words(self, bounds: Bounds) -> str:
        gap = f"gap {bounds.gap:.1e}"
        if self.sign is None:
            return gap
        # Adding 0 turns −0 into 0.
        lower, upper = sorted(self.sign * bound + 0.0 for bound in (bounds.lower, bounds.upper))
        return f"bounds [{lower:.8g}, {upper:.8g}], {gap}"


class Log(Progress):
    """What `tee` asks for: a line for each route and each pair of bounds, among the solvers' own logs."""

    shows_solver_log = True

    def __init__(self) -> None:
        self.started = time.monotonic()

    def route(self, name: str) -> None:
        self._write(f"route: {name}")

    def bounds(self, bounds: Bounds, source: str) -> None:
        self._write(f"{source}: {self.in_words(bounds)}")

    def _write(self, text: str) -> None:
        print(f"[dromodels {time.monotonic() - self.started:.2f} s] {text}", flush=True)


class StatusLine(Progress):
    """The latest news, rewritten in place. A thread draws it, since a solver may say nothing for minutes."""

    is_shown = True

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.terminal = sys.stderr
        self.has_ended = threading.Event()
        self.news = "solving"
        self.solver_news = ""

    def bounds(self, bounds: Bounds, source: str) -> None:
        self.news = self.in_words(bounds)
        self.solver_news = ""

    def solver_gap(self, gap: float) -> None:
        state = f"at a gap of {gap:.1e}" if math.isfinite(gap) else "has no decision yet"
        self.solver_news = f"; branch and bound {state}"

    def draw_until_ended(self) -> None:
        if self.has_ended.wait(QUIET_TIME):
            return
        from tqdm import tqdm

        with tqdm(desc=self._text(), file=self.terminal, bar_format="{desc}", leave=False, dynamic_ncols=True) as line:
            while not self.has_ended.wait(REDRAW_TIME):
                line.set_description_str(self._text())

    def _text(self) -> str:
        return f"{time.monotonic() - self.started:.0f} s: {self.news}{self.solver_news}"


_SHOWN_LINE: ContextVar[StatusLine | None] = ContextVar("status line", default=None)


@contextmanager
def shown_progress(*, tee: bool, is_nested: bool) -> Iterator[Progress]:
    """The display that suits one solve, or a task that holds several. It leaves a terminal as it found it."""
    if tee:
        yield Log()
    elif is_nested or not _owns_a_terminal():
        yield Progress()
    elif (line := _SHOWN_LINE.get()) is not None:
        yield line
    else:
        line = StatusLine()
        token = _SHOWN_LINE.set(line)
        drawing = threading.Thread(target=line.draw_until_ended, daemon=True)
        drawing.start()
        try:
            yield line
        finally:
            line.has_ended.set()
            drawing.join()
            _SHOWN_LINE.reset(token)


def announce(task: str) -> None:
    """Say on the status line, if there is one, what is being done now."""
    if (line := _SHOWN_LINE.get()) is not None:
        line.news = task
        line.solver_news = ""


def _owns_a_terminal() -> bool:
    """Workers share their parent's terminal, whether they are threads or processes, and would garble it."""
    try:
        is_terminal = sys.stderr.isatty()
    except (AttributeError, ValueError):
        # Standard error is missing or closed.
        return False
    # A worker process has imported this module. For any other, importing it would only cost time.
    multiprocessing = sys.modules.get("multiprocessing")
    is_worker = multiprocessing is not None and multiprocessing.parent_process() is not None
    return is_terminal and not is_worker and threading.current_thread() is threading.main_thread()
