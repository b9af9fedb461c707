"""Seeded data for the benchmarks."""

import numpy as np
from scipy import sparse

# The solvers were tuned on the first. Each of the others changes one thing.
VARIANTS = [
    "plain",
    "heavy tails",
    "growing noise",
    "correlated",
    "dummies",
    "sorted",
    "ties",
    "weights",
    "0.01",
    "0.99",
]


def regression(n_rows, n_columns, variant="plain", seed=0):
    """x, y, the quantile and the weights."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(n_rows, n_columns)), rng.normal(size=n_rows)
    if variant == "heavy tails":
        x, noise = rng.standard_t(3, x.shape), rng.standard_cauchy(n_rows)
    elif variant == "growing noise":
        noise *= np.exp(x[:, 0])
    elif variant == "correlated":
        x = 0.1 * x + rng.normal(size=(n_rows, 1))
    elif variant == "dummies":
        half = n_columns // 2
        x[:, :half] = rng.random((n_rows, half)) < np.geomspace(0.5, max(0.002, 20 / n_rows), half)
    elif variant == "ties":
        x = np.round(x)
    y = x @ rng.normal(size=n_columns) + noise
    if variant == "ties":
        y = np.round(y)
    elif variant == "sorted":
        x, y = x[np.argsort(y)], np.sort(y)
    weights = rng.lognormal(size=n_rows) if variant == "weights" else None
    return x, y, float(variant) if variant[0] == "0" else 0.9, weights


def classification(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, n_columns))
    return x, np.sign(x @ rng.normal(size=n_columns) * 5 / np.sqrt(n_columns) + rng.logistic(size=n_rows))


def returns(n_rows, n_assets, seed=0):
    """The design of Mohajerin Esfahani and Kuhn (2018, section 7.2), cut off above -1."""
    rng, rank = np.random.default_rng(seed), np.arange(1, n_assets + 1) * 10 / n_assets
    return np.maximum(
        rng.normal(0, 0.02, (n_rows, 1)) + rng.normal(0.03 * rank, 0.025 * rank, (n_rows, n_assets)), -0.9
    )


def newsvendor(n_rows, n_items, seed=0):
    """Demand in [0, 100], and the holding and shortage costs."""
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 100, (n_rows, n_items)), rng.uniform(1, 3, n_items), rng.uniform(4, 8, n_items)


def with_factor(n_rows, n_levels, n_numeric, seed=0):
    """A sparse x with a column for each level of a factor and then the numeric ones, and y. Levels differ in size."""
    rng = np.random.default_rng(seed)
    frequencies = rng.lognormal(size=n_levels)
    levels = rng.choice(n_levels, n_rows, p=frequencies / frequencies.sum())
    dummies = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), levels)), (n_rows, n_levels))
    x = sparse.hstack([dummies, sparse.csr_array(rng.normal(size=(n_rows, n_numeric)))], format="csr")
    return x, x @ rng.normal(size=x.shape[1]) + rng.standard_t(4, n_rows)


def sparse_and_wide(n_rows, n_columns, seed=0):
    """One cell in twenty holds a number, and ten columns matter."""
    rng = np.random.default_rng(seed)
    x = sparse.random_array((n_rows, n_columns), density=0.05, format="csr", rng=rng)
    return x, x[:, :10] @ (3 * rng.normal(size=10)) + 0.3 * rng.normal(size=n_rows)


def sparse_dummies(n_rows, n_columns, seed=0):
    """One cell in 200 is 1, and a tenth of the columns matter."""
    rng = np.random.default_rng(seed)
    x = sparse.random_array((n_rows, n_columns), density=0.005, format="csr", rng=rng).sign()
    coef = 3 * rng.normal(size=n_columns) * (rng.random(n_columns) < 0.1)
    return x, x @ coef + rng.normal(size=n_rows)
