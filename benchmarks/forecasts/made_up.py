"""Made-up data, on which the truth is known."""

import numpy as np


def paper_design(n_rows, seed):
    """Training and test data from section 5.2 of Zhang, Mao and Wang."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows + 10_000, 30))
    y = x @ rng.uniform(1, 5, 30) + 5 * rng.normal(size=len(x))
    return x[:n_rows], y[:n_rows], x[n_rows:], y[n_rows:]
