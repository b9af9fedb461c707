"""The best lower bound that a plan's points can give for a linear model, from a linear program.

A solver's plan has a gradient of nearly 0. Where few atoms carry a gradient, as in a nearly separable classification,
reducing masses cannot cancel the rest. Here each atom's mass may also change its piece, or go back to its sample,
which keeps the plan in the ball. The program only proposes masses: `LinearMinorant` proves the bound.
"""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.minorant import LinearMinorant
from dromodels.deadline import Deadline
from dromodels.losses.sampled_loss import SampledLoss

# Beyond this many coefficients the program takes longer than the other solvers that are still to be tried.
_MOST_COEFFICIENTS = 500_000
# The tightest tolerances that HiGHS accepts.
_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
# A smooth loss offers tangents whose log-odds differ from the plan's by these amounts.
_TILTS = (-0.3, -3e-3, 3e-3, 0.3)


def alternatives(sampled_loss: SampledLoss, plan: TransportPlan, n_parameters: int) -> TransportPlan | None:
    """Copies of the plan, one after another, each with other pieces or without its moves. None if they are too many."""
    n_slots = len(sampled_loss.loss[0].offered)
    if 2 * len(_TILTS) * n_slots * len(plan.mass) * n_parameters > _MOST_COEFFICIENTS:
        return None
    n_atoms = len(plan.mass)
    if plan.shares is None:
        copies = plan.take(np.tile(np.arange(n_atoms), n_slots))
        copies = replace(copies, slots=np.repeat(np.arange(n_slots), n_atoms)[None, :])
    else:
        is_tilted = np.eye(n_slots)[:, 1:, None]
        tilted = [
            plan.shares * np.exp(worst_case_ratios * is_tilted[:, slot])
            for slot in range(n_slots - 1)
            for worst_case_ratios in _TILTS
        ]
        shares = np.concatenate([plan.shares, *tilted], axis=1)
        copies = plan.take(np.tile(np.arange(n_atoms), 1 + len(tilted)))
        copies = replace(copies, shares=shares / shares.sum(axis=0))
    if copies.moves is None:
        return copies
    twice = copies.take(np.tile(np.arange(len(copies.mass)), 2))
    steps = np.append(copies.moves.steps, np.zeros(len(copies.mass)))
    return replace(
        twice, moves=replace(copies.moves, steps=steps, direction_numbers=np.tile(copies.moves.direction_numbers, 2))
    )


def rebalanced(minorant: LinearMinorant, n_atoms: int, deadline: Deadline) -> TransportPlan | None:
    """The mixture of the copies of each atom that has a gradient of 0 and the highest value."""
    from scipy import sparse
    from scipy.optimize import linprog

    plan = minorant.plan
    gradients = minorant.contributions(np.arange(len(plan.mass)), np.ones(minorant.theta.shape[1], bool))
    values = plan.mass * minorant.values
    if not np.isfinite(gradients.sum() + values.sum()) or values.max() <= 0:
        return None
    sizes = np.abs(gradients).max(axis=0)
    result = linprog(
        -values / values.max(),
        A_ub=sparse.hstack([sparse.eye_array(n_atoms)] * (len(values) // n_atoms)),
        b_ub=np.ones(n_atoms),
        A_eq=(gradients / np.where(sizes > 0, sizes, 1.0)).T,
        b_eq=np.zeros(len(sizes)),
        options=_OPTIONS | {"time_limit": deadline.remaining},
    )
    if result.x is None:
        return None
    shares = np.maximum(result.x, 0).reshape(-1, n_atoms)
    shares /= np.maximum(shares.sum(axis=0), 1)
    return replace(plan, mass=plan.mass * shares.ravel()).take(shares.ravel() > 0) if shares.any() else None
