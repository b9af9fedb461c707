"""The timer and the table that the benchmarks share."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import dromodels as dm

clock = time.perf_counter


def use_cpu_time():
    """Count the CPU time of this process and its children, which other jobs on the machine disturb less."""
    global clock

    def clock():
        children = os.times()
        return time.process_time() + children.children_user + children.children_system


class Job(NamedTuple):
    """`ours` returns the objective. `peer` returns its name, seconds and objective. None compares nothing."""

    name: str
    target: float
    ours: Callable
    peer: Callable


def peer(name, function, *arguments):
    return lambda: (name, *timed(partial(function, *arguments)))


def timed(function):
    """The median seconds of as many calls as fit in a second, after one to warm up; and the result."""
    times = []
    while not times or (sum(times) < 1 and len(times) < 200) or (len(times) < 4 and times[0] < 3):
        started = clock()
        result = function()
        times.append(clock() - started)
    return float(np.median(times[1:] or times)), result


def certified(build, *arguments, **options):
    solution = dm.solve(build(*arguments, **options))
    assert solution.status == "optimal", solution
    return solution.value


def report(jobs, words):
    """Print a row for each job that one of the words selects. Returns 1 if any value differs from its peer's."""
    print("| Job | Peer | Peer, ms | Ours, ms | Peer / ours | Target |\n|---|---|--:|--:|--:|--:|")
    is_agreed = True
    for job in jobs:
        if words and not any(word.lower() in job.name.lower() for word in words):
            continue
        seconds, value = timed(job.ours)
        name, their_seconds, their_value = job.peer()
        ratio = their_seconds / seconds
        target = f"{job.target:.2g}" if job.target < 1 else f"{job.target:g}"
        cells = [
            job.name,
            name,
            f"{1e3 * their_seconds:,.1f}",
            f"{1e3 * seconds:,.1f}",
            f"{ratio:.3g}" if ratio < 100 else f"{ratio:,.0f}",
            f"{target} missed" if ratio < job.target else target,
        ]
        agrees = their_value is None or abs(value - their_value) <= 1e-6 * max(1, abs(value))
        print(f"| {' | '.join(cells)} |", "" if agrees else f"DISAGREE: {value} and {their_value}", flush=True)
        is_agreed &= agrees
    return int(not is_agreed)
