"""Table 1 of Zhang, Mao and Wang: mean intercepts of the robust, regularized and plain fits."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import dromodels as dm
from benchmarks.papers import linear_data, options

QUANTILES, ORDERS, SIZES = [0.2, 0.4, 0.7, 0.9], [1.5, 2, 5, np.inf], [10, 20, 30, 50, 100, 200]


def one_run(n_rows, run):
    rng, rows = np.random.default_rng([n_rows, run]), []
    x, y = linear_data(rng, n_rows, rng.uniform(1, 5, 30), 5)
    for quantile, order in itertools.product(QUANTILES, ORDERS):
        problem = dm.QuantileRegression(x, y, quantile=quantile, ambiguity=dm.WassersteinBall(n_rows**-0.5, order))
        solution = dm.solve(problem)
        assert solution.status == "optimal"
        rows.append((quantile, n_rows, order, "DR-QR", solution.decision["intercept"]))
        rows.append((quantile, n_rows, order, "R-QR", problem.regularized_fit(solution)["intercept"]))
        if order == 2 and n_rows > 31:
            plain = dm.solve(problem.changed(ambiguity=dm.WassersteinBall(0)))
            rows.append((quantile, n_rows, np.nan, "SAA", plain.decision["intercept"]))
    return rows


def compared(sizes, runs, jobs=1):
    """Our mean intercepts beside the paper's, one row for each quantile, size, order and model."""
    results = Parallel(jobs)(delayed(one_run)(size, run) for size in sizes for run in range(runs))
    keys = ["alpha", "N", "p", "model"]
    ours = pd.DataFrame(itertools.chain(*results), columns=[*keys, "ours"]).groupby(keys, dropna=False).mean()
    paper = pd.read_csv(Path(__file__).with_name("table1.csv")).rename(columns={"intercept": "paper"})
    return ours.reset_index().merge(paper, on=keys)


def differences(table):
    """For each size, the largest difference from the paper in an intercept, and in the robust fit's shift."""
    wide = table.assign(error=table["ours"] - table["paper"]).pivot(
        index=["N", "alpha", "p"], columns="model", values="error"
    )
    largest = {"intercept": wide.abs().max(axis=1), "shift": (wide["DR-QR"] - wide["R-QR"]).abs()}
    return pd.DataFrame(largest).groupby("N").max()


def main(arguments=None):
    chosen = options(__doc__, arguments)
    table = compared([200] if chosen.quick else SIZES, 3 if chosen.quick else 100, chosen.jobs)
    table.round(4).to_csv(chosen.output / "table1.csv", index=False)
    print(table.round(3).to_string(index=False), differences(table).round(3), sep="\n")


if __name__ == "__main__":
    main()
