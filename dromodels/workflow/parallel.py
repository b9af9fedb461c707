"""Runs independent jobs through joblib, so that its back ends, such as Dask, apply unchanged."""

import numbers
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from dromodels.inputs import InputError


def with_progress(items: Iterable[Any], total: int, description: str) -> Iterable[Any]:
    """Show a bar on standard error if that is a terminal and the work lasts over a second."""
    if total < 2 or not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, description, total, leave=False, delay=1)


def count_workers(n_jobs: int | None) -> int:
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0 (-1 uses every core), but it is {n_jobs!r}.")
    # If joblib was never imported, nobody has chosen a back end, and importing it would only cost time.
    if n_jobs in (None, 1) and "joblib" not in sys.modules:
        return 1
    from joblib import effective_n_jobs

    return effective_n_jobs(n_jobs)


def run_all(
    function: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None, description: str
) -> Iterator[Any]:
    """The function's result for each item, in order."""
    results: Iterable[Any] = map(function, items)
    if count_workers(n_jobs) > 1 and len(items) > 1:
        results = _in_parallel(function, items, n_jobs)
    return iter(with_progress(results, len(items), description))


def _in_parallel(function: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None) -> Iterator[Any]:
    from joblib import Parallel, delayed

    try:
        yield from Parallel(n_jobs, return_as="generator")(map(delayed(function), items))
    except pickle.PicklingError as error:
        raise InputError(
            "The work cannot be sent to other processes: the model, one of its rules or the solver holds something "
            "that cannot be pickled, such as an open file. Remove that, or use n_jobs=1."
        ) from error
