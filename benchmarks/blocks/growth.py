"""How the time and the memory of a user's model grow with its samples.

python -m benchmarks.blocks.growth [SEED]
"""

import sys
import tracemalloc
from functools import partial

import dromodels as dm
from benchmarks.blocks import portfolio
from benchmarks.timing import certified, timed

SAMPLE_COUNTS = (10_000, 100_000, 1_000_000)
N_ASSETS = 20
BALLS = {
    "order 1": dm.WassersteinBall(0.001, order=1, norm=1),
    "order 2": dm.WassersteinBall(0.01, order=2),
    "KL": dm.DivergenceBall(0.05, dm.KL()),
}


def peak_bytes(function):
    """The most that NumPy and Python hold at once. The solvers' own memory is not traced; their programs are small."""
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main(seed):
    print("| Ball | Samples | Seconds | Times the tenth as many | Peak memory / data, the data included |")
    print("|---|--:|--:|--:|--:|")
    for name, ball in BALLS.items():
        earlier = None
        for n_samples in SAMPLE_COUNTS:
            market = portfolio.Market.drawn(n_samples, N_ASSETS, seed)
            solve = partial(certified, portfolio.pyomo_model, market, ball)
            seconds, _ = timed(solve)
            growth = "" if earlier is None else f"{seconds / earlier:.1f}"
            memory = 1 + peak_bytes(solve) / market.returns.nbytes
            print(f"| {name} | {n_samples:,} | {seconds:.2f} | {growth} | {memory:.1f} |", flush=True)
            earlier = seconds


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
