"""Ending a solve early: at a time limit, or on Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dromodels.inputs import as_number

# Seconds past the time limit that we allow for completing and checking the best answer so far.
_GRACE = 1.0


@dataclass(frozen=True)
class Deadline:
    moment: float = math.inf

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        if seconds is None:
            return cls()
        return cls(time.monotonic() + as_number("time_limit", seconds, 0, infinite=True))

    def with_grace(self) -> "Deadline":
        """The deadline for completing an answer that would otherwise be lost."""
        return Deadline(self.moment + _GRACE)

    @property
    def remaining(self) -> float:
        return max(self.moment - time.monotonic(), 0.0)

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self.moment


NEVER = Deadline()


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Turn Ctrl-C into a flag for a compiled solver's callback, and raise it once the solver stops.

    An exception raised inside such a callback is dropped, or unwinds through foreign code.
    """
    pressed: list[bool] = []
    is_main = threading.current_thread() is threading.main_thread()
    is_ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_ours:
        signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield lambda: bool(pressed)
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt
