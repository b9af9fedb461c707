"""The timer that the benchmarks share."""

import time

import numpy as np

import dromodels as dm


def timed(function):
    """The median seconds of as many calls as fit in a second, after one to warm up; and the result."""
    times = []
    while not times or (sum(times) < 1 and len(times) < 200) or (len(times) < 4 and times[0] < 3):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:] or times)), result


def certified(build, *arguments, **options):
    solution = dm.solve(build(*arguments, **options))
    assert solution.status == "optimal", solution
    return solution.value
