"""Held-out loss, coverage and accuracy of the default estimators on real tables, beside their cross-validated peers.

python -m benchmarks.forecasts [quantiles | classes | intervals] [--tables designed | aside | all] [--seeds N]
"""

import argparse

from benchmarks.forecasts import classes, intervals, quantiles
from benchmarks.forecasts.trials import Plan

PARTS = {"quantiles": quantiles.report, "classes": classes.report, "intervals": intervals.report}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, default="quantiles")
    parser.add_argument("--tables", choices=["designed", "aside", "all"], default="all")
    parser.add_argument("--seeds", type=int, default=20, help="how many samples of 50 rows to draw from each table")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    PARTS[options.part](Plan(options.tables, options.seeds, options.jobs))


if __name__ == "__main__":
    main()
