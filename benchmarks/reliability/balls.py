"""Random balls of every kind."""

import numpy as np

import dromodels as dm


def random_divergence(rng):
    alpha = dm.AlphaDivergence(rng.choice([1.2, 1.5, 2, 4]))
    return [dm.KL(), alpha, dm.ChiSquared(), dm.TotalVariation(), dm.Hellinger(), dm.Burg()][rng.integers(6)]


def random_ball(rng, n_rows, n_units, scale, finite):
    """The ball for data multiplied by `scale`."""
    family, norm = (
        rng.choice(["wasserstein"] * 2 + ["transport", "divergence", "regularized"]),
        rng.choice([1, 2, 2, 3, np.inf]),
    )
    radius = 0.0 if rng.random() < 0.07 else 10 ** rng.uniform(-3, 0.3)
    units = rng.choice([0, 0.3, 1, 1, 4], n_units) if rng.random() < 0.25 else None
    if family == "wasserstein" and not finite:
        return dm.WassersteinBall(radius * scale, rng.choice([1, 1, 1.5, 2, 2, 5, np.inf]), norm, units)
    if family == "divergence":
        return dm.DivergenceBall(radius / 2, random_divergence(rng))
    if finite or rng.random() < 0.08:
        costs = np.where(rng.random((n_rows, n_rows)) < 0.5, np.inf, rng.exponential(size=(n_rows, n_rows)))
        cost = dm.MatrixCost(np.where(np.eye(n_rows), 0, costs))
    else:
        size, power, slope = rng.uniform(0.3, 3), rng.choice([1, 1.5, 2, 3]), rng.choice([0, 0, 0.5])
        penalties = [dm.PowerPenalty(size / scale**power, power, slope / scale)] * 2
        penalties += [dm.ExponentialPenalty(size, 1.5 / scale), dm.HardPenalty()]
        cost = dm.SoftBallCost(rng.choice([0, 0.05, 0.2]) * scale, penalties[rng.integers(4)], norm, units)
    if family == "regularized":
        return dm.RegularizedBall(radius / 2, random_divergence(rng), cost)
    return dm.TransportBall(radius / 2, cost)
