"""The best lower bound that a plan's points can give for a linear model, from a linear program.

A solver's plan has a gradient of nearly 0. Where few atoms carry a gradient, as in a nearly separable classification,
reducing masses cannot cancel the rest. Here each atom's mass may also change its cut, or go back to its sample,
which keeps the plan in the ball. The program only proposes masses: `LinearMinorant` proves the bound.
"""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.minorant import LinearMinorant
from dromodels.deadline import Deadline
from dromodels.losses.loss import SampledLoss
from dromodels.sparsity import dense

# Beyond this many coefficients the program takes longer than the other solvers that are still to be tried.
_MOST_COEFFICIENTS = 500_000
# The tightest tolerances that HiGHS accepts.
_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
# No loss makes more copies of an atom than this for each of its pieces, with and without the atom's move.
_COPIES_PER_PIECE = 8


def alternatives(sampled_loss: SampledLoss, plan: TransportPlan, n_parameters: int) -> TransportPlan | None:
    """Copies of the plan, one after another, each with other cuts or without its moves. None if they are too many."""
    if _COPIES_PER_PIECE * sampled_loss.loss.n_pieces * len(plan.mass) * n_parameters > _MOST_COEFFICIENTS:
        return None
    copies = sampled_loss.with_other_cuts(plan)
    if copies.moves is None:
        return copies
    twice = copies.repeated(2)
    assert twice.moves is not None
    twice.moves.steps[len(copies.mass) :] = 0.0
    return twice


def rebalanced(minorant: LinearMinorant, n_atoms: int, deadline: Deadline) -> TransportPlan | None:
    """The mixture of the copies of each atom that has a gradient of 0 and the highest value."""
    # SciPy's optimizers take longer to import than most fits take to run.
    from scipy import sparse
    from scipy.optimize import linprog

    plan = minorant.plan
    gradients = dense(minorant.contributions(np.arange(len(plan.mass)), np.ones(minorant.theta.shape[1], bool)))
    values = plan.mass * minorant.values
    if not np.isfinite(gradients.sum() + values.sum()) or values.max() <= 0:
        return None
    sizes = np.abs(gradients).max(axis=0)
    n_copies = len(values) // n_atoms
    result = linprog(
        -values / values.max(),
        A_ub=sparse.hstack([sparse.eye_array(n_atoms)] * n_copies),
        b_ub=np.ones(n_atoms),
        A_eq=(gradients / np.where(sizes > 0, sizes, 1.0)).T,
        b_eq=np.zeros(len(sizes)),
        options=_OPTIONS | {"time_limit": deadline.remaining},
    )
    if result.x is None:
        return None
    shares = np.maximum(result.x, 0).reshape(n_copies, n_atoms)
    if not shares.any():
        return None
    shares /= np.maximum(shares.sum(axis=0), 1)
    return replace(plan, mass=plan.mass * shares.ravel()).take(shares.ravel() > 0)
