"""The mean of a square under one distribution, as a convex quadratic in the score's slopes and intercept.

A triangular factor of the second moments states it with one row for each column, however many atoms there are.
"""

from typing import Any

import numpy as np

from dromodels.inputs import Array


def root_mean_square_rows(points: Array, mass: Array) -> Array:
    """A matrix R with ‖R @ (a, b)‖² = Σⱼ massⱼ (a·pointⱼ + b)². Its last row holds the mean point."""
    # Centring keeps the factor accurate beside a large offset.
    centre = mass @ points
    triangle: Any = np.linalg.qr((points - centre) * np.sqrt(mass)[:, None], mode="r")
    return np.vstack([np.pad(triangle, ((0, 0), (0, 1))), np.append(centre, 1.0)])
