"""Lower bounds on the optimum over all decisions, from a saddle-point plan.

A plan in the ball has a cut of the loss at each atom. The mean of those cuts is an affine function of the
decision that lies below every decision's worst case: a minorant. So its minimum is a lower bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.loss import SampledLoss
from dromodels.sparsity import Matrix, is_sparse, side_by_side, with_rare_columns, with_rows_scaled

# A sum this small beside its terms is 0 for data that differs from ours in the thirteenth digit.
_ROUNDING = 1e-13
# An exact plan's bound is the optimum itself, and must not pass it by the rounding of a sum.
_LAST_DIGITS = 1e-15
# An atom that must lose this share of its mass loses all of it, since the rest would be rounding.
_WHOLE_REDUCTION = 1 - 1e-9
# Each pass removes the atoms that nothing balances, and refines the reductions of the others.
_MOST_PASSES = 6
# Cancelling holds a few arrays of atoms times parameters. This keeps each to 40 MB, unless the model is very wide.
_MOST_CONTRIBUTIONS = 5_000_000
# However wide the model is, cancelling needs a few atoms for each parameter.
_LEAST_ATOMS_PER_PARAMETER = 4
# This many atoms, and this many more for each parameter, are enough to cancel what a good solver leaves.
_QUICK_ATOMS = 200
_QUICK_ATOMS_PER_PARAMETER = 6
# Dense contributions from a sparse table with more free columns than this would take gigabytes.
_MOST_DENSIFIED = 2500
# Singular values below this share of the largest come from collinear data.
_RANK_TOLERANCE = 1e-12
# This share of the largest diagonal entry keeps the normal equations solvable.
_RIDGE = 1e-13


def without_negligible_mass(plan: TransportPlan, share: float, sampled_loss: SampledLoss) -> TransportPlan:
    """The plan without pieces that hold under `share` of a typical sample's mass, unless they go far.

    Such mass can be all that gives the minorant a slope in some direction. The result has less mass than 1.
    """
    plan = sampled_loss.with_rounded_cuts(plan, share)
    losses = sampled_loss.losses_at(plan)
    importance = plan.mass * (1 + losses / max(plan.mass @ losses, TINY))
    return replace(plan, mass=np.where(importance >= share * importance.mean(), plan.mass, 0.0))


def moments(plan: TransportPlan, samples: Matrix, weights: Array) -> Array:
    """Σⱼ weights[j, c] · pointⱼ for each c, without forming the points."""
    by_sample = [np.bincount(plan.destinations, column, samples.shape[0]) for column in weights.T]
    total = np.array(by_sample) @ samples
    moves = plan.moves
    if moves is not None and len(moves.directions) == 1:
        total += np.outer(moves.steps @ weights, moves.directions)
    elif moves is not None:
        travel = weights.T * moves.steps
        by_direction = [np.bincount(moves.direction_numbers, row, len(moves.directions)) for row in travel]
        total += np.array(by_direction) @ moves.directions
    return total


@dataclass(frozen=True, eq=False)
class LinearMinorant:
    """A minorant of a non-negative loss of linear predictions, whose coefficients are unbounded.

    Atom j contributes values[j] + Σ_c derivatives[j, c] · (xⱼ, 1)·(θ_c − theta[c]). The minimum is finite only
    if the gradient is 0, which a solver leaves true only to its tolerance. Since the loss is not
    negative, any atom's mass may be reduced, and we reduce them so as to cancel the rest exactly.
    """

    plan: TransportPlan
    samples: Matrix
    values: Array
    derivatives: Array
    theta: Array
    n_features: int

    def bound(self, is_free: Array, greatest_fall: Callable[[Array], float], carefully: bool) -> float:
        """The bound, or −∞ if the gradient cannot be cancelled.

        The gradient is cancelled in the free parameters. `greatest_fall` takes the gradient in the others, which
        are bounded, and gives the most that moving them to an optimum can lower the minorant.
        """
        mass = self._cancelled(is_free, carefully) if is_free.any() else self.plan.mass
        if mass is None:
            return -math.inf
        value = float(mass @ self.values)
        value -= _LAST_DIGITS * abs(value)
        return value if is_free.all() else value - greatest_fall(self.gradient(mass))

    def contributions(self, atoms: Array, is_free: Array) -> Matrix:
        """What each of these atoms adds to the gradient in the free parameters."""
        weights = self.derivatives[atoms] * self.plan.mass[atoms, None]
        if self._has_sparse_contributions(is_free):
            design = side_by_side(self.samples[self.plan.destinations[atoms], : self.n_features], np.ones(len(atoms)))
            return with_rows_scaled(design[:, np.flatnonzero(is_free)], weights[:, 0])
        free_features = np.flatnonzero(is_free[: self.n_features])
        design = np.ones((len(atoms), np.count_nonzero(is_free)))
        if len(free_features):
            design[:, : len(free_features)] = self.plan.take(atoms).points(self.samples)[:, free_features]
        products = weights[:, :, None] * design[:, None, :]
        return products.reshape(len(atoms), weights.shape[1] * design.shape[1])

    def _has_sparse_contributions(self, is_free: Array) -> bool:
        """A move in the free columns makes them dense."""
        columns = np.flatnonzero(is_free[: self.n_features])
        if not (is_sparse(self.samples) and len(columns)):
            return False
        return self.plan.moves is None or not self.plan.moves.directions[:, columns].any()

    def gradient(self, mass: Array) -> Array:
        weights = self.derivatives * mass[:, None]
        in_coefficients = moments(self.plan, self.samples, weights)[:, : self.n_features]
        in_intercepts = weights.sum(axis=0)[:, None]
        return np.concatenate([in_coefficients, in_intercepts], axis=1)[:, : self.theta.shape[1]]

    def _cancelled(self, is_free: Array, carefully: bool) -> Array | None:
        """Reduced masses whose gradient is 0 in the free parameters."""
        mass = self.plan.mass
        sloped = np.flatnonzero(self.derivatives.any(axis=1) & (mass > 0))
        is_too_wide = is_sparse(self.samples) and np.count_nonzero(is_free) > _MOST_DENSIFIED
        if is_too_wide and not self._has_sparse_contributions(is_free):
            return None
        atoms = self._atoms_to_reduce(sloped, is_free, carefully)
        contributions = self.contributions(atoms, is_free)
        if is_sparse(contributions) and _is_wide(contributions):
            return None
        others: Array | float = 0.0
        if len(atoms) < len(sloped):
            others = self._free_gradient(is_free) - contributions.sum(axis=0)
        factors = _cancelling_factors(contributions, others, len(sloped) / max(len(atoms), 1), carefully)
        if factors is None:
            return None
        kept = mass.copy()
        kept[atoms] *= factors
        # No atom may gain mass.
        kept /= factors.max(initial=1)
        return kept

    def _atoms_to_reduce(self, sloped: Array, is_free: Array, carefully: bool) -> Array:
        count = _n_atoms_to_reduce(len(self.theta) * int(is_free.sum()), carefully)
        # In a sparse table, a rare column needs all of its few atoms.
        if len(sloped) <= count or self._has_sparse_contributions(is_free):
            return sloped
        if carefully:
            return sloped[:: 1 + len(sloped) // count]
        atoms = _spread_by_mass(sloped, self.plan.mass, count)
        if is_free[: self.n_features].any():
            # The samples that split lie on the kink and determine the fit, so they hold even the rarest dummy.
            origins = self.plan.origins
            atoms = np.append(atoms, np.flatnonzero(origins[1:] == origins[:-1])[:count])
            atoms = self._with_rare_columns(atoms, is_free)
        is_chosen = np.zeros(len(self.plan.mass), bool)
        is_chosen[atoms] = True
        return np.flatnonzero(is_chosen)

    def _with_rare_columns(self, atoms: Array, is_free: Array) -> Array:
        """A dummy whose coefficient is not unique has no sample on the kink, and still needs an atom."""
        columns = np.flatnonzero(is_free[: self.n_features])
        return with_rare_columns(self.samples, self.plan.destinations, atoms, columns)

    def _free_gradient(self, is_free: Array) -> Array:
        if is_free[: self.n_features].any():
            return self.gradient(self.plan.mass)[:, is_free].ravel()
        # The intercepts' needs no pass over the table.
        return self.plan.mass @ self.derivatives


def _spread_by_mass(atoms: Array, mass: Array, count: int) -> Array:
    """This many of the atoms, some perhaps twice, evenly spaced in their total mass. Light ones cancel little."""
    reached = mass[atoms].cumsum()
    return atoms[reached.searchsorted(reached[-1] * (np.arange(count) + 0.5) / count)]


def _n_atoms_to_reduce(n_parameters: int, carefully: bool) -> int:
    most = max(_MOST_CONTRIBUTIONS // n_parameters, _LEAST_ATOMS_PER_PARAMETER * n_parameters)
    return most if carefully else min(most, _QUICK_ATOMS + _QUICK_ATOMS_PER_PARAMETER * n_parameters)


def _cancelling_factors(contributions: Matrix, others: Array | float, scale: float, carefully: bool) -> Array | None:
    """Factors v ≥ 0 near 1 for which others + contributionsᵀ v is 0, to the rounding of its terms.

    All terms together are about `scale` times the contributions.
    """

    def cancels(factors: Array) -> bool:
        residual = others + factors @ contributions
        return bool((np.abs(residual) <= _ROUNDING * scale * (factors @ abs(contributions))).all())

    factors = np.ones(contributions.shape[0])
    # The plan of a vertex is exact as it is.
    if cancels(factors):
        return factors
    for _ in range(_MOST_PASSES if carefully else 1):
        kept = with_rows_scaled(contributions, factors)
        if is_sparse(kept):
            reductions = _least_sparse_reductions(kept)
        else:
            reductions = _least_reductions(kept, others + kept.sum(axis=0), carefully)
        factors *= np.where(reductions < _WHOLE_REDUCTION, 1 - reductions, 0.0)
        if cancels(factors):
            return factors
    return None


def _least_reductions(contributions: Array, gradient: Array, carefully: bool) -> Array:
    """The least v with contributionsᵀ v = gradient. The normal equations are quick but fail on collinear data."""
    sizes = np.abs(contributions).sum(axis=0)
    sizes = np.where(sizes > 0, sizes, 1.0)
    scaled = contributions / sizes
    if carefully or len(scaled) < len(gradient):
        return np.linalg.lstsq(scaled.T, gradient / sizes, rcond=_RANK_TOLERANCE)[0]
    gram = scaled.T @ scaled
    np.fill_diagonal(gram, gram.diagonal() + (_RIDGE * gram.diagonal().max() + TINY))
    return scaled @ np.linalg.solve(gram, gradient / sizes)


def _is_wide(contributions: Matrix) -> bool:
    """Whether the atoms are fewer than the equations that they must meet. Such a fit is exact, and needs no bound."""
    from dromodels.solvers.structured.mehrotra.sparse_design import blocks_of

    return blocks_of(contributions).n_coupled > contributions.shape[0]


def _least_sparse_reductions(contributions: Matrix) -> Array:
    """The same where all atoms contribute, so that v is the projection of (1, …, 1) on the columns."""
    from dromodels.solvers.structured.mehrotra.sparse_design import SparseDesign

    design = SparseDesign(contributions)
    ones = np.ones(contributions.shape[0])
    return design.times(design.fit(ones, ones))
