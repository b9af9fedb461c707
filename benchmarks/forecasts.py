"""Out-of-sample loss and coverage of the default regressor, beside plain and lasso quantile regression.

python -m benchmarks.forecasts [--seeds N]
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV

import dromodels as dm

QUANTILE = 0.9


def paper_design(n_rows, seed):
    """Training and test data from section 5.2 of Zhang, Mao and Wang."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows + 10_000, 30))
    y = x @ rng.uniform(1, 5, 30) + 5 * rng.normal(size=len(x))
    return x[:n_rows], y[:n_rows], x[n_rows:], y[n_rows:]


def trial(n_rows, seed):
    x, y, new_x, new_y = paper_design(n_rows, seed)
    models = [dm.RobustQuantileRegressor(QUANTILE), dm.RobustQuantileRegressor(QUANTILE, radius=0)]
    if n_rows < 1000:
        scorer = make_scorer(mean_pinball_loss, greater_is_better=False, alpha=QUANTILE)
        models.append(
            GridSearchCV(QuantileRegressor(quantile=QUANTILE), {"alpha": np.geomspace(1e-4, 1, 13)}, scoring=scorer)
        )
    predictions = [model.fit(x, y).predict(new_x) for model in models]
    return [(mean_pinball_loss(new_y, each, alpha=QUANTILE), (new_y <= each).mean()) for each in predictions]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(parser.parse_args().seeds)
    print("| Rows | Method | Test loss | Coverage | Defaults' loss against it |\n|--:|---|--:|--:|--:|")
    for n_rows in (50, 100, 5000):
        means = np.mean(Parallel(-1)(delayed(trial)(n_rows, seed) for seed in seeds), axis=0)
        for name, (loss, coverage) in zip(["Defaults", "Plain", "Lasso, cross-validated"], means, strict=False):
            print(f"| {n_rows:,} | {name} | {loss:.3f} | {coverage:.3f} | {means[0, 0] / loss - 1:+.1%} |", flush=True)


if __name__ == "__main__":
    main()
