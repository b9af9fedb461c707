"""Lower bounds on the optimum over all decisions, from a saddle-point plan.

A plan in the ball names a piece at each atom. The mean of those pieces is an affine function of the
decision that lies below every decision's worst case, so its minimum is a lower bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.logistic import entropy
from dromodels.losses.sampled_loss import SampledLoss

# A sum this small beside its terms is 0 for data that differs from ours in the thirteenth digit.
_ROUNDING = 1e-13
# An atom that must lose this share of its mass loses all of it, since the rest would be rounding.
_WHOLE_CUT = 1 - 1e-9
# Each pass removes the atoms that nothing balances, and refines the cuts of the others.
_MOST_PASSES = 6
# Cancelling holds a few arrays of atoms times parameters. This keeps each to 40 MB, unless the model is very wide.
_MOST_CONTRIBUTIONS = 5_000_000


def piece_values(sampled_loss: SampledLoss, plan: TransportPlan) -> Array:
    """The value at each atom of the pieces that the plan names, at the exposure's decision."""

    def named(number: int, atoms: slice, levels: Array) -> Array:
        if plan.shares is None:
            return np.take_along_axis(levels, plan.slots[number, None, atoms], 0)[0]
        shares = plan.shares[:, atoms]
        return (shares * levels).sum(axis=0) + entropy(shares)

    return sampled_loss.summed_at(plan, named)


def without_negligible_mass(plan: TransportPlan, share: float, sampled_loss: SampledLoss) -> TransportPlan:
    """The plan without pieces that hold under `share` of a typical sample's mass, unless they go far.

    Such dust can be all that tilts some direction of the decision. The result has less mass than 1.
    """
    if plan.shares is not None:
        shares = plan.shares * (plan.shares >= share)
        plan = replace(plan, shares=shares / shares.sum(axis=0))
    losses = sampled_loss.losses_at(plan)
    sizes = plan.mass * (1 + losses / max(plan.mass @ losses, 1e-300))
    return replace(plan, mass=plan.mass * (sizes >= share * sizes.mean()))


def subgradient_weights(sampled_loss: SampledLoss, plan: TransportPlan, loads: Array, term: int = 0) -> Array:
    """For each atom, the row of `loads` that belongs to its piece, or the mixture of its pieces."""
    pieces = sampled_loss.loss[term]
    if plan.shares is None:
        return loads[pieces.piece_in(plan.slots[term], plan.destinations)]
    return np.einsum("kn,kn...->n...", plan.shares, loads[pieces.offered[:, plan.destinations]])


def moments(plan: TransportPlan, samples: Array, loads: Array) -> Array:
    """Σⱼ loads[j, c] · pointⱼ for each c, without forming the points."""
    total = np.array([np.bincount(plan.destinations, column, len(samples)) for column in loads.T]) @ samples
    if (moves := plan.moves) is not None:
        travel = [
            np.bincount(moves.direction_numbers, column * moves.steps, len(moves.directions)) for column in loads.T
        ]
        total += np.array(travel) @ moves.directions
    return total


@dataclass(frozen=True, eq=False)
class LinearMinorant:
    """A minorant of a non-negative loss of linear predictions, whose coefficients are unbounded.

    Atom j contributes values[j] + Σ_c loads[j, c] · (xⱼ, 1)·(θ_c − theta[c]). The minimum is finite only
    if the gradient is 0, which a solver leaves true only to its tolerance. Since the loss is not
    negative, any atom's mass may be reduced, and we reduce them so as to cancel the rest exactly.
    """

    plan: TransportPlan
    samples: Array
    values: Array
    loads: Array
    theta: Array
    n_features: int

    def _gradient(self, mass: Array) -> Array:
        loads = self.loads * mass[:, None]
        gradient = moments(self.plan, self.samples, loads)[:, : self.n_features]
        return np.concatenate([gradient, loads.sum(axis=0)[:, None]], axis=1)[:, : self.theta.shape[1]]

    def contributions(self, atoms: Array, free: Array) -> Array:
        """What each of these atoms adds to the gradient in the free parameters."""
        rows = np.ones((len(atoms), self.theta.shape[1]))
        if free[: self.n_features].any():
            rows[:, : self.n_features] = self.plan.take(atoms).points(self.samples)[:, : self.n_features]
        loads = self.loads[atoms] * self.plan.mass[atoms, None]
        return (loads[:, :, None] * rows[:, None, free]).reshape(len(atoms), loads.shape[1] * free.sum())

    def bound(self, free: Array, charge: Callable[[Array], float], carefully: bool) -> float:
        """The bound, or −∞ if the gradient cannot be cancelled.

        `free` marks the parameters to cancel. `charge` takes the gradient in the others, and gives the
        most that moving them to an optimum can lower the minorant.
        """
        mass = self._cancelled(free, carefully) if free.any() else self.plan.mass
        if mass is None:
            return -math.inf
        return float(mass @ self.values) - (0 if free.all() else charge(self._gradient(mass)))

    def _cancelled(self, free: Array, carefully: bool) -> Array | None:
        """Reduced masses whose gradient is 0 in the free parameters."""
        mass = self.plan.mass
        n_free = len(self.theta) * int(free.sum())
        loaded = np.flatnonzero(self.loads.any(axis=1) & (mass > 0))
        n_atoms = max(_MOST_CONTRIBUTIONS // n_free, 4 * n_free)
        if not carefully:
            # A few hundred atoms are enough to cancel what a good solver leaves.
            n_atoms = min(n_atoms, 20 * n_free + 400)
        atoms = loaded[:: 1 + len(loaded) // n_atoms]
        contributions = self.contributions(atoms, free)
        others: Array | float = 0.0
        if len(atoms) < len(loaded):
            others = self._gradient(mass)[:, free].ravel() - contributions.sum(axis=0)
        factors = _cancelling_factors(contributions, others, len(loaded) / max(len(atoms), 1), carefully)
        if factors is None:
            return None
        kept = mass.copy()
        kept[atoms] *= factors
        return kept / factors.max(initial=1)


def _cancelling_factors(contributions: Array, others: Array | float, scale: float, carefully: bool) -> Array | None:
    """Factors v ≥ 0 near 1 for which others + contributionsᵀ v is 0, to the rounding of its terms.

    All terms together are about `scale` times the contributions.
    """
    factors = np.ones(len(contributions))
    for _ in range(_MOST_PASSES if carefully else 1):
        kept = factors[:, None] * contributions
        cuts = _least_cuts(kept, others + kept.sum(axis=0), np.abs(kept).sum(axis=0), carefully)
        factors *= np.where(cuts < _WHOLE_CUT, 1 - cuts, 0.0)
        left = others + factors @ contributions
        if (np.abs(left) <= _ROUNDING * scale * (factors @ np.abs(contributions))).all():
            return factors
    return None


def _least_cuts(contributions: Array, gradient: Array, sizes: Array, carefully: bool) -> Array:
    """The least v with contributionsᵀ v = gradient. The normal equations are quick but fail on collinear data."""
    sizes = np.where(sizes > 0, sizes, 1.0)
    scaled = contributions / sizes
    if carefully:
        return np.linalg.lstsq(scaled.T, gradient / sizes, rcond=1e-12)[0]
    gram = scaled.T @ scaled
    gram.flat[:: len(gram) + 1] += 1e-13 * gram.diagonal().max() + 1e-300
    return scaled @ np.linalg.solve(gram, gradient / sizes)
