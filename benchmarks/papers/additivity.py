"""Theorem 2 of Zhang, Mao and Wang: only the check loss gives a penalty that is linear in the radius."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

import dromodels as dm
from benchmarks.papers import options

LOSSES = {
    "check, 0.7": lambda u: np.maximum(0.7 * u, -0.3 * u),
    "squared": np.square,
    "Huber": lambda u: np.where(np.abs(u) < 1, u**2 / 2, np.abs(u) - 0.5),
    "insensitive": lambda u: np.maximum(np.abs(u) - 1, 0),
}


def penalties(radii=(0.25, 0.5, 1, 2)):
    """The least worst case over the intercept, per unit of radius, around one sample at 0. The order is 2."""
    points = np.arange(-1600, 1601) / 200
    cost = dm.CandidateCost(0 * points, points**2)

    def penalty(loss, radius):
        def worst(shift):
            return dm.worst_case(dm.ScenarioLoss(loss(points - shift)), dm.TransportBall(radius**2, cost)).value

        return minimize_scalar(worst, bounds=(-2, 3), method="bounded", options={"xatol": 1e-6}).fun / radius

    return pd.DataFrame({radius: [penalty(loss, radius) for loss in LOSSES.values()] for radius in radii}, list(LOSSES))


def main(arguments=None):
    print(penalties((0.5, 2) if options(__doc__, arguments).quick else (0.25, 0.5, 1, 2)).round(4))


if __name__ == "__main__":
    main()
