"""Keeps the numerical libraries to one thread during a solve.

Our products and factors are small and many. Threads gain little on them, and on busy cores each call waits for the
slowest, which makes a solve several times slower.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

# Whoever sets one of these has chosen.
_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


@contextmanager
def one_thread(*, with_openmp: bool = False) -> Iterator[None]:
    """OpenMP is otherwise left alone, since a user's loss may run a network on it.

    The limit is the whole process's. So only the main thread sets it, or one might restore what another had set.
    """
    if threading.current_thread() is not threading.main_thread() or any(name in os.environ for name in _SETTINGS):
        yield
        return
    with _loaded_libraries(len(sys.modules)).limit(limits=1, user_api=None if with_openmp else "blas"):
        yield


@lru_cache(maxsize=1)
def _loaded_libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small solve, and only an import can add one."""
    return ThreadpoolController()
