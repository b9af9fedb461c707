"""The worst-case likelihood ratios t = f*′(φ − ν) of any divergence, with ν such that their mean is 1."""

from collections.abc import Callable

import numpy as np

from dromodels.inputs import Array

# A mean this close to 1 is 1 but for rounding, and ends the search.
_EXACT_MEAN = 1e-13
# A mean that is still this far from 1 at the root shows that the ratios jump there.
_JUMP = 1e-9
# ν may be tiny beside its bracket, so only a relative tolerance applies: nearly the least that Brent's method takes.
_BRENT_OPTIONS = {"xtol": 1e-300, "rtol": 1e-15, "maxiter": 300, "disp": False}
# A relative step in ν that is sure to cross a jump located to that tolerance.
_ACROSS_JUMP = 1e-14


def normalised_ratios(
    derivative: Callable[[Array], Array], conjugate_derivative: Callable[[Array], Array], scores: Array, weights: Array
) -> tuple[Array, float]:
    """The ratios and ν, given f′ and f*′. The scores φ must have maximum 0, and the weights must be positive."""
    # No ratio exceeds 1 / weight at the root. A cap above that keeps the mean finite elsewhere.
    cap = 2 / weights

    def ratios_at(shift: float) -> Array:
        ratios = conjugate_derivative(scores - shift)
        return np.minimum(ratios, cap, out=ratios)

    # Lemma 4.5 of Birrell and Shen brackets ν. The mean score is its first-order estimate.
    slope_at_one, slope_at_most = derivative(np.array([1.0, 1 / weights[scores.argmax()]]))
    low = max(scores.min() - slope_at_one, -slope_at_most)
    high = -slope_at_one
    guess = min(max(float(weights @ scores) - slope_at_one, low), high)
    shift = _where_mean_is_one(lambda shift: float(weights @ ratios_at(shift)), low, guess, high)

    ratios = ratios_at(shift)
    if abs(weights @ ratios - 1) > _JUMP:
        # Mix the ratios on the two sides of the jump.
        step = _ACROSS_JUMP * (abs(shift) + abs(slope_at_one))
        larger = ratios_at(shift - step)
        smaller = ratios_at(shift + step)
        if weights @ larger > weights @ smaller:
            share = np.clip((1 - weights @ smaller) / (weights @ (larger - smaller)), 0, 1)
            ratios = smaller + share * (larger - smaller)
            shift += step
    return ratios / (weights @ ratios), float(shift)


def _where_mean_is_one(mean_at: Callable[[float], float], low: float, guess: float, high: float) -> float:
    """The ν at which a falling mean passes 1, or else the nearer end of its bracket."""
    # SciPy's optimizers take longer to import than most fits take to run.
    from scipy.optimize import brentq

    known: dict[float, float] = {}

    def surplus(shift: float) -> float:
        """The mean less 1, mapped into (−1, 1) so that a huge mean does not mislead the interpolation."""
        if shift not in known:
            mean = mean_at(shift)
            known[shift] = (mean - 1) / (mean + 1) if abs(mean - 1) > _EXACT_MEAN else 0.0
        return known[shift]

    if surplus(guess) == 0:
        return guess
    end = high if surplus(guess) > 0 else low
    if surplus(guess) * surplus(end) >= 0:
        return end
    return brentq(surplus, guess, end, **_BRENT_OPTIONS)
