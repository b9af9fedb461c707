"""The best lower bound that a plan's points can give for a linear model, from a linear program.

A solver's plan has a gradient of nearly 0. Where few atoms carry a gradient, as in a nearly separable classification,
reducing masses cannot cancel the rest. Here each atom's mass may also change its cut, go back to its sample, or move as
far along an axis. All of that keeps the plan in the ball. The program only proposes masses: `LinearMinorant` proves the
bound.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.certificate.minorant import LinearMinorant
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.loss import SampledLoss
from dromodels.sparsity import dense

# Beyond this many coefficients the program takes longer than the other solvers that are still to be tried.
_MOST_COEFFICIENTS = 500_000
# The tightest tolerances that HiGHS accepts.
_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
# The second program looks at the first one's errors through this magnification.
_ZOOM = 1e6
# No loss makes more copies of an atom than this for each of its pieces, with and without the atom's move.
_COPIES_PER_PIECE = 8


def alternatives(sampled_loss: SampledLoss, plan: TransportPlan, n_parameters: int) -> Iterator[TransportPlan]:
    """Ever more copies of the plan, one after another, with other cuts or moves. They stop short of too many."""
    n_coefficients = sampled_loss.loss.n_pieces * len(plan.mass) * n_parameters
    if _COPIES_PER_PIECE * n_coefficients > _MOST_COEFFICIENTS:
        return
    copies = sampled_loss.with_other_cuts(plan)
    stage = sampled_loss.ambiguity_set.transport_stage
    if copies.moves is None or not isinstance(stage, NormTransport):
        yield copies
        return
    kept_and_unmoved = [copies.moves, copies.moves.scaled(0.0)]
    yield _with_each(copies, kept_and_unmoved)
    units = stage.transport.norm.units
    if _COPIES_PER_PIECE * n_coefficients * (1 + len(units)) > _MOST_COEFFICIENTS:
        return
    # Where two classes share their coefficients, only another direction can cancel the gradient in their difference.
    axes = np.diag(units)[units > 0]
    distances = stage.distances(copies)
    turned = [Moves(distances, np.zeros(len(distances), np.intp), axis[None, :]) for axis in (*axes, *-axes)]
    yield _within_support(_with_each(copies, kept_and_unmoved + turned), stage)


def _with_each(plan: TransportPlan, moves: list[Moves]) -> TransportPlan:
    return replace(plan.repeated(len(moves)), moves=Moves.joined(moves))


def _within_support(plan: TransportPlan, stage: NormTransport) -> TransportPlan:
    """A move that slides along a facet may grow, and is cut back to the length that its atom has paid for."""
    confined = stage.confined(plan)
    assert confined.moves is not None
    kept = np.minimum(stage.distances(plan) / np.maximum(stage.distances(confined), TINY), 1)
    return replace(confined, moves=confined.moves.scaled(kept))


def rebalanced(minorant: LinearMinorant, n_atoms: int, deadline: Deadline) -> TransportPlan | None:
    """The mixture of the copies of each atom that has a gradient of 0 and the highest value."""
    plan = minorant.plan
    gradients = dense(minorant.contributions(np.arange(len(plan.mass)), np.ones(minorant.theta.shape[1], bool)))
    values = plan.mass * minorant.values
    if not np.isfinite(gradients.sum() + values.sum()) or values.max() <= 0:
        return None
    table = np.column_stack([values, gradients])
    table /= np.maximum(np.abs(table).max(axis=0), TINY)
    # HiGHS drops tiny coefficients, so a light atom gets a small capacity in their place.
    capacities = np.maximum(np.abs(table).max(axis=1).reshape(-1, n_atoms).max(axis=0), TINY)
    table /= np.resize(capacities, len(table))[:, None]

    amounts = np.zeros(len(table))
    for zoom in (1.0, _ZOOM):
        amounts = _improved(amounts, table, capacities, zoom, deadline)
    shares = amounts.reshape(-1, n_atoms) / capacities
    if not shares.any():
        return None
    shares /= max(shares.sum(axis=0).max(), 1)
    return replace(plan, mass=plan.mass * shares.ravel()).take(shares.ravel() > 0)


def _improved(amounts: Array, table: Array, capacities: Array, zoom: float, deadline: Deadline) -> Array:
    """A step of iterative refinement. A row of the table has a copy's value, and then its gradient."""
    # SciPy's optimizers take longer to import than most fits take to run.
    from scipy import sparse
    from scipy.optimize import linprog

    totals = sparse.hstack([sparse.eye_array(len(capacities))] * (len(amounts) // len(capacities)))
    result = linprog(
        -table[:, 0],
        A_ub=totals,
        b_ub=zoom * (capacities - totals @ amounts),
        A_eq=table[:, 1:].T,
        b_eq=-zoom * amounts @ table[:, 1:],
        bounds=np.column_stack([-zoom * amounts, np.full(len(amounts), np.inf)]),
        options=_OPTIONS | {"time_limit": deadline.remaining},
    )
    return amounts if result.x is None else np.maximum(amounts + result.x / zoom, 0)
