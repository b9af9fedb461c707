"""The same jobs in other tools, written as their users would write them. Each returns the objective."""

import subprocess
import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np


def _solved(objective, constraints=(), solver="CLARABEL"):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(solver)


def quantreg(x, y, quantile, weights=None, lassos=(0.0,), n_folds=1):
    """R's best method, its seconds inside R, and the sum of its objectives over the folds and the penalties."""
    table = np.c_[np.ones(len(y)), x, y] * (1 if weights is None else weights[:, None] / weights.mean())
    with tempfile.NamedTemporaryFile() as file:
        table.tofile(file.name)
        command = [
            "Rscript",
            Path(__file__).with_name("quantreg.R"),
            file.name,
            len(y),
            quantile,
            n_folds,
            *map(float, lassos),
        ]
        name, seconds, value = subprocess.check_output(list(map(str, command)), text=True).split()
    return f"R quantreg `{name}`", float(seconds), float(value)


def cvxpy_quantile(x, y, quantile, weights, penalty, dual_norm):
    coef, intercept = cp.Variable(x.shape[1]), cp.Variable()
    residuals, weights = y - x @ coef - intercept, np.ones(len(y)) if weights is None else weights
    loss = weights / weights.sum() @ (cp.pos(residuals) + (quantile - 1) * residuals)
    return _solved(loss + penalty * cp.norm(cp.hstack([coef, np.ones(1)]), dual_norm))


def cvxpy_classifier(x, y, loss_function, divergence, radius):
    coef, intercept, price, baseline = cp.Variable(x.shape[1]), cp.Variable(), cp.Variable(), cp.Variable()
    margins, n = cp.multiply(y, x @ coef + intercept), len(y)
    losses = cp.logistic(-margins) if loss_function == "logistic" else cp.pos(1 - margins)
    if divergence == "chi2":
        return _solved(baseline + np.sqrt((1 + radius) / n) * cp.norm(cp.pos(losses - baseline)))
    levels, growth = cp.Variable(n), cp.Variable(n)
    cone = cp.ExpCone(levels - baseline, price * np.ones(n), growth)
    return _solved(price * (radius - 1) + baseline + cp.sum(growth) / n, [levels >= losses, cone])


def cvxpy_portfolio(returns, aversion, level, radius, lower=None):
    """Order 1 and norm 1. With a lower bound, one multiplier for each sample, as the literature states it."""
    (n, d), steep = returns.shape, 1 + aversion / (1 - level)
    x, tau = cp.Variable(d, nonneg=True), cp.Variable()
    if lower is None:
        tail = cp.sum(cp.pos(-returns @ x - tau)) / n
        objective = -returns.mean(axis=0) @ x + aversion * tau + (steep - 1) * tail + radius * steep * cp.max(x)
        return _solved(objective, [cp.sum(x) == 1])
    price, levels, constraints = cp.Variable(), cp.Variable(n), [cp.sum(x) == 1]
    for slope, offset in [(1, aversion), (steep, 1 + aversion - steep)]:
        gamma = cp.Variable((n, d), nonneg=True)
        constraints.append(
            offset * tau - slope * returns @ x + cp.sum(cp.multiply(gamma, returns - lower), axis=1) <= levels
        )
        constraints.append(cp.abs(gamma - slope * np.ones((n, 1)) @ cp.reshape(x, (1, d), order="C")) <= price)
    return _solved(radius * price + cp.sum(levels) / n, constraints)


def skfolio_portfolio(returns, aversion, level, radius):
    from skfolio.optimization import DistributionallyRobustCVaR

    model = DistributionallyRobustCVaR(risk_aversion=aversion, cvar_beta=level, wasserstein_ball_radius=radius)
    return model.fit(returns).problem_values_["objective"]


def rsome_portfolio(returns, aversion, level, radius):
    import rsome
    from rsome import dro

    (n, d), steep = returns.shape, aversion / (1 - level)
    model = dro.Model(n)
    z, u, ambiguity = model.rvar(d), model.rvar(), model.ambiguity()
    for row in range(n):
        ambiguity[row].suppset(rsome.norm(z - returns[row], 1) <= u)
    ambiguity.exptset(rsome.E(u) <= radius)
    ambiguity.probset(model.p == 1 / n)
    x, tau = model.dvar(d), model.dvar()
    loss = rsome.maxof(-x @ z + aversion * tau, -(1 + steep) * (x @ z) + (aversion - steep) * tau)
    model.minsup(rsome.E(loss), ambiguity)
    model.st(x.sum() == 1, x >= 0)
    model.solve(display=False)
    return model.get()


def cvxpy_newsvendor(demand, holding, shortage, radius, capacity, upper):
    """Order 1 and norm 1 on [0, upper]: each demand stays, or moves to an end of the box."""
    n, d = demand.shape
    q, price, levels = cp.Variable((1, d), nonneg=True), cp.Variable(nonneg=True), cp.Variable((n, d))
    over = np.ones((n, 1)) @ cp.multiply(holding[None], q)
    under = np.ones((n, 1)) @ cp.multiply(shortage[None], q)
    constraints = [
        levels >= over - holding * demand,
        levels >= shortage * demand - under,
        levels >= over - price * demand,
        levels >= np.tile(shortage * upper, (n, 1)) - under - price * (upper - demand),
        cp.sum(q) <= capacity,
    ]
    return _solved(radius * price + cp.sum(levels) / n, constraints)


def cvxpy_least_squares(x, y, radius, dual_norm):
    """The square-root lasso or ridge, squared."""
    coef, intercept = cp.Variable(x.shape[1]), cp.Variable()
    error = cp.norm(y - x @ coef - intercept) / np.sqrt(len(y))
    return _solved(error + radius * cp.norm(cp.hstack([coef, np.ones(1)]), dual_norm)) ** 2


def lasso_cv(x, y):
    """It solves another problem, so it has no objective to compare."""
    from sklearn.linear_model import LassoCV

    LassoCV().fit(x, y)


def logistic_regression_cv(x, y):
    """It solves another problem, so it has no objective to compare."""
    from sklearn.linear_model import LogisticRegressionCV

    LogisticRegressionCV().fit(x, y)
