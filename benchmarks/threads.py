"""The default threads against one thread, while other processes keep every core busy.

python -m benchmarks.threads
"""

import os
import subprocess
import sys
import time
from statistics import median

import numpy as np

import dromodels as dm

# Rows, features and the solver.
JOBS = [(150, 10, "ipopt"), (2000, 200, "auto"), (20_000, 30, "auto")]
REPEATS = 9


def seconds(n_rows, n_features, solver):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, n_features))
    y = x @ rng.normal(size=n_features) + rng.normal(size=n_rows)
    problem = dm.QuantileRegression(x, y, quantile=0.8, ambiguity=dm.WassersteinBall(0.1, order=2))
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        assert dm.solve(problem, solver).status == "optimal"
        times.append(time.perf_counter() - started)
    return median(times)


def in_a_new_process(settings):
    """The libraries read the number of threads when they are loaded."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-m", "benchmarks.threads", "--measure"]
    return map(float, subprocess.check_output(command, env=environment | settings).split())


def main():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())]
    try:
        timings = list(zip(JOBS, in_a_new_process({}), in_a_new_process({"OMP_NUM_THREADS": "1"}), strict=True))
    finally:
        for spinner in spinners:
            spinner.kill()
    print("| Quantile regression | Default, ms | One thread, ms | Ratio |\n|---|--:|--:|--:|")
    for (n_rows, n_features, solver), default, single in timings:
        job = f"{n_rows:,} x {n_features}, `{solver}`"
        print(f"| {job} | {1000 * default:.0f} | {1000 * single:.0f} | {default / single:.2f} |")


if __name__ == "__main__":
    if "--measure" in sys.argv:
        print(*(seconds(*job) for job in JOBS))
    else:
        main()
