"""Minimises a convex function of a few variables by cuts, each taken at an analytic centre of those so far.

The cuts bound the function from below. The centre minimises

    t / μ − Σₖ log(t − cutₖ(x)) − Σⱼ log(R² − (xⱼ − bestⱼ)²),

where μ is a share of the gap. Its multipliers μ / (t − cutₖ) mix the cuts into one that is flat, but for the pull of
the box. No step depends on the function's curvature, or on its having any.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.newton import step_to_boundary
from dromodels.solvers.structured.quasi_newton import Cut, Mixture

# It takes about 15.
_CUTS_A_VARIABLE = 60
# If a gap of this share of the first has not served the caller, no smaller one will.
_LAST_GAP = 1e-3
# The centre's t lies this share of the gap above the lower bound.
_LEVEL_SHARE = 0.3
# The squared Newton decrement at which the mixture is flat to rounding, once the step is taken.
_CENTRED = 1e-10
_MOST_NEWTON_STEPS = 60
# A step goes at most this fraction of the way to the boundary, and is halved until it lowers the barrier function.
_STEP_FRACTION = 0.9
_MOST_HALVINGS = 30
# Below this squared decrement, a whole step is safe, and rounding can hide its gain.
_QUADRATIC_PHASE = 0.1


class AnalyticCentres:
    """The function must not be negative. The box reaches as far from the best point as that is from 0, plus `reach`."""

    def __init__(self, cut_at: Callable[[Array], Cut], start: Array, reach: float) -> None:
        self.cut_at = cut_at
        self.reach = reach
        self.centre = start
        self.best = cut_at(start)
        self.cuts = [self.best]
        self.gap = math.inf

    def mixtures(self, gap: float, least_size_at: Callable[[Array], float], deadline: Deadline) -> Iterator[Mixture]:
        """Yield a mixture when it shows this gap, and then a tenth of it, and so on; and one at the end.

        The gap is relative to the best value, or to the least size at the best point if that is larger.
        """
        last_gap = gap * _LAST_GAP
        self.gap = max(self.best.value, least_size_at(self.best.point))
        if not (self.gap > 0 and _is_finite(self.best)):
            return
        for _ in range(_CUTS_A_VARIABLE * (1 + len(self.centre))):
            self._find_centre()
            if not np.isfinite(self._scaled_rows).all():
                # The gap has shrunk until the rows overflow, as it can where the least value is 0.
                return
            size = max(self.best.value, least_size_at(self.best.point))
            if deadline.passed or not self.gap > last_gap * size:
                break
            if self.gap < gap * size:
                yield self._mixture()
                gap /= 10
            cut = self.cut_at(self.centre)
            if not _is_finite(cut):
                break
            self.cuts.append(cut)
            self.best = min(self.best, cut, key=lambda each: each.value)
        yield self._mixture()

    def _mixture(self) -> Mixture:
        """The centre's, with hardly more cuts than there are variables (Carathéodory)."""
        # SciPy's optimizers take longer to import than most fits take to run.
        from scipy.optimize import nnls

        columns, _ = np.linalg.qr(np.column_stack([self._scaled_rows, np.ones(len(self._scaled_rows))]))
        factors, _ = nnls(columns.T, columns.sum(axis=0), maxiter=10 * len(columns))
        shares = factors[: len(self._multipliers)] * self._multipliers
        used = np.flatnonzero(shares)
        return Mixture([self.cuts[number] for number in used], shares[used] / shares.sum(), self.gap)

    def _find_centre(self) -> None:
        """The variables are the change from the last centre, and the height of t above the best value in units of μ."""
        n_cuts = len(self.cuts)
        n_variables = len(self.centre)
        n_rows = n_cuts + 2 * n_variables
        mu = _LEVEL_SHARE * self.gap / n_rows
        points, values, gradients = map(np.array, zip(*self.cuts, strict=True))
        heights = (values - self.best.value + np.einsum("kj,kj->k", gradients, self.centre - points)) / mu
        height = heights.max() + n_rows
        offset = self.centre - self.best.point
        reach = self.reach + np.linalg.norm(self.best.point)
        sides = np.eye(n_variables, n_variables + 1)
        rows = np.vstack([np.column_stack([-gradients / mu, np.ones(n_cuts)]), sides, -sides])
        change, slacks = _centred(rows, np.concatenate([height - heights, reach + offset, reach - offset]))

        self.centre = self.centre + change[:-1]
        self.gap = min(mu * (n_rows - height - change[-1]), self.best.value)
        self._scaled_rows = rows / slacks[:, None]
        self._multipliers = 1 / slacks[:n_cuts]


def _is_finite(cut: Cut) -> bool:
    return math.isfinite(cut.value + cut.gradient.sum())


def _centred(rows: Array, slacks: Array) -> tuple[Array, Array]:
    """Newton's method for the v that minimises v[-1] − Σ log(slacks + rows v). Also the slacks there."""
    change = np.zeros(rows.shape[1])
    cost = np.eye(len(change))[-1]
    for _ in range(_MOST_NEWTON_STEPS):
        scaled = rows / slacks[:, None]
        # Near a kink, the Hessian is too badly conditioned to be formed.
        inverse_root = np.linalg.inv(np.linalg.qr(scaled, mode="r"))
        step = inverse_root @ ((scaled.sum(axis=0) - cost) @ inverse_root)
        rises = scaled @ step
        length = _step_length(rises, step[-1])
        change += length * step
        slacks = slacks * (1 + length * rises)
        if rises @ rises < _CENTRED:
            break
    return change, slacks


def _step_length(rises: Array, cost: float) -> float:
    """A whole step raises each slack by these shares of it, at this cost."""
    if rises @ rises < _QUADRATIC_PHASE:
        return 1.0
    length = step_to_boundary(np.ones(len(rises)), rises, _STEP_FRACTION)
    for _ in range(_MOST_HALVINGS):
        if length * cost < np.log1p(length * rises).sum():
            break
        length /= 2
    return length
