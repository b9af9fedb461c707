"""The papers' experiments, through the public interface. Each script takes --quick and --output FOLDER."""

import argparse
from pathlib import Path

import numpy as np


def options(description, arguments=None):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="few runs and sizes")
    parser.add_argument("--output", type=Path, default=Path("docs/figures"))
    parser.add_argument("--jobs", type=int, default=-1)
    return parser.parse_args(arguments)


def linear_data(rng, n_rows, coef, noise):
    x = rng.normal(size=(n_rows, len(coef)))
    return x, x @ coef + noise * rng.normal(size=n_rows)


def true_loss(decision, coef, noise, quantile):
    """The exact expected check loss, since the residual is normal. The paper uses 10,000 test rows."""
    from scipy.stats import norm

    spread, mean = np.hypot(np.linalg.norm(decision["coef"] - coef), noise), -decision["intercept"]
    return spread * norm.pdf(mean / spread) + mean * (quantile - norm.cdf(-mean / spread))
