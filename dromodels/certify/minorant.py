"""Lower bounds on the optimum over all decisions, from a saddle-point plan.

A plan in the ball names a piece at each atom. The mean of those pieces is an affine function of the
decision that lies below every decision's worst case, so its minimum is a lower bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dromodels.certify.exposure import Exposure
from dromodels.certify.plan import Plan
from dromodels.inputs import Array
from dromodels.losses.logistic import entropy


def piece_values(exposure: Exposure, plan: Plan) -> Array:
    """The value at each atom of the pieces that the plan names, at the exposure's decision."""

    def named(number: int, atoms: slice, levels: Array) -> Array:
        if plan.shares is None:
            return np.take_along_axis(levels, plan.slots[number, None, atoms], 0)[0]
        shares = plan.shares[:, atoms]
        return (shares * levels).sum(axis=0) + entropy(shares)

    return exposure.summed_at(plan, named)


def without_dust(plan: Plan, share: float, exposure: Exposure) -> Plan:
    """The plan without pieces that hold under `share` of a typical sample's mass, unless they go far.

    Such dust can be all that tilts some direction of the decision. The result has less mass than 1.
    """
    if plan.shares is not None:
        shares = plan.shares * (plan.shares >= share)
        plan = replace(plan, shares=shares / shares.sum(axis=0))
    losses = exposure.losses_at(plan)
    sizes = plan.mass * (1 + losses / max(plan.mass @ losses, 1e-300))
    return replace(plan, mass=plan.mass * (sizes >= share * sizes.mean()))


def piece_loads(exposure: Exposure, plan: Plan, loads: Array, term: int = 0) -> Array:
    """For each atom, the row of `loads` that belongs to its piece, or the mixture of its pieces."""
    pieces = exposure.loss[term]
    if plan.shares is None:
        return loads[pieces.piece_in(plan.slots[term], plan.sites)]
    return np.einsum("kn,kn...->n...", plan.shares, loads[pieces.offered[:, plan.sites]])


def moments(plan: Plan, samples: Array, loads: Array) -> Array:
    """Σⱼ loads[j, c] · pointⱼ for each c, without forming the points."""
    total = np.array([np.bincount(plan.sites, column, len(samples)) for column in loads.T]) @ samples
    if (moves := plan.moves) is not None:
        travel = [np.bincount(moves.headings, column * moves.steps, len(moves.directions)) for column in loads.T]
        total += np.array(travel) @ moves.directions
    return total


@dataclass(frozen=True, eq=False)
class LinearMinorant:
    """A minorant of a non-negative loss of linear predictions, whose coefficients are unbounded.

    Atom j contributes values[j] + Σ_c loads[j, c] · (xⱼ, 1)·(θ_c − theta[c]). The minimum is finite only
    if the gradient is 0, which a solver leaves true only to its tolerance. Since the loss is not
    negative, any atom's mass may be reduced, and we reduce them so as to cancel the rest exactly.
    """

    plan: Plan
    samples: Array
    values: Array
    loads: Array
    theta: Array
    n_features: int

    def _gradient(self, mass: Array) -> Array:
        loads = self.loads * mass[:, None]
        gradient = moments(self.plan, self.samples, loads)[:, : self.n_features]
        return np.concatenate([gradient, loads.sum(axis=0)[:, None]], axis=1)[:, : self.theta.shape[1]]

    def _contributions(self, atoms: Array, free: Array) -> Array:
        """What each of these atoms adds to the gradient in the free parameters."""
        rows = np.ones((len(atoms), self.theta.shape[1]))
        if free[: self.n_features].any():
            rows[:, : self.n_features] = self.plan.take(atoms).points(self.samples)[:, : self.n_features]
        loads = self.loads[atoms] * self.plan.mass[atoms, None]
        return (loads[:, :, None] * rows[:, None, free]).reshape(len(atoms), loads.shape[1] * free.sum())

    def bound(self, free: Array, charge: Callable[[Array], float], enough: float) -> float:
        """The best bound found, which is the first that reaches `enough`.

        `free` marks the parameters to cancel. `charge` takes the gradient in the others, and gives the
        most that moving them to an optimum can lower the minorant.
        """
        mass, best = self.plan.mass, -math.inf
        gradient = self._gradient(mass)
        if not free.any():
            return float(mass @ self.values) - charge(gradient)
        loaded = np.flatnonzero(self.loads.any(axis=1))
        stride = 1 + len(loaded) // (20 * gradient[:, free].size + 400)
        for atoms, is_last in [(loaded[::stride], False)] * (stride > 1) + [(loaded, False), (loaded, True)]:
            contributions = self._contributions(atoms, free)
            sizes = np.abs(contributions).sum(axis=0) * (len(loaded) / max(len(atoms), 1))
            cuts = _least_cuts(contributions, gradient[:, free].ravel(), sizes, is_last)
            left = gradient[:, free].ravel() - cuts @ contributions
            if not (np.abs(left) <= 1e-13 * sizes).all() or cuts.max(initial=0) > 1:
                continue
            kept = mass.copy()
            kept[atoms] *= 1 - cuts
            value = float(kept @ self.values) - (0 if free.all() else charge(self._gradient(kept)))
            best = max(best, value / (1 - cuts.min(initial=0)))
            if best >= enough:
                break
        return best

    def nearby_bound(self, factor: float) -> float:
        """A bound among decisions whose terms are at most `factor` times the size of this one's."""
        every = np.ones(self.theta.shape[1], bool)
        sizes = np.abs(self._contributions(np.arange(len(self.values)), every)).sum(axis=0)
        sizes = np.maximum(sizes.reshape(self.theta.shape).sum(axis=0), 1e-300)
        pull = self.plan.mass @ np.abs(self.loads).sum(axis=1)
        # A column that hardly any atom loads is measured by the samples instead.
        typical = np.append(np.median(np.abs(self.samples[:, : self.n_features]), axis=0), 1.0)[: len(sizes)]
        mean = np.append(np.abs(self.samples[:, : self.n_features]).mean(axis=0), 1.0)[: len(sizes)]
        sizes = np.maximum(sizes / max(pull, 1e-300), np.where(typical > 0, typical, mean))
        value = float(self.plan.mass @ self.values)
        reach = factor * (np.abs(self.theta) @ sizes).max() + abs(value) / max(pull, 1e-300)
        return value - reach * float((np.abs(self._gradient(self.plan.mass)) / sizes).max(initial=0))


def _least_cuts(contributions: Array, gradient: Array, sizes: Array, carefully: bool) -> Array:
    """The least v with contributionsᵀ v = gradient. The normal equations are quick but fail on collinear data."""
    sizes = np.where(sizes > 0, sizes, 1.0)
    scaled = contributions / sizes
    if carefully:
        return np.linalg.lstsq(scaled.T, gradient / sizes, rcond=1e-12)[0]
    gram = scaled.T @ scaled
    gram.flat[:: len(gram) + 1] += 1e-13 * gram.diagonal().max() + 1e-300
    return scaled @ np.linalg.solve(gram, gradient / sizes)
