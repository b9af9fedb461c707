"""Upper bounds on each sample's c-transform, by whichever method suits the ball."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport import Transport
from dromodels.convex.norms import Norm
from dromodels.convex.penalties import HardPenalty, PowerPenalty
from dromodels.deadline import Deadline
from dromodels.inputs import LARGEST_ENTRY, Array
from dromodels.solvers.recourse.branching import Branching
from dromodels.solvers.recourse.listing import listing
from dromodels.solvers.recourse.loss import RecourseLoss, SampledRecourse
from dromodels.solvers.recourse.minorants import minorant_of
from dromodels.solvers.recourse.searching import Responses, ascend, remember, up_pieces
from dromodels.solvers.recourse.stage import Stage
from dromodels.solvers.recourse.uncertain_costs import best_cost_moves

# Where the bounds cannot meet, the upper one gets this many cells for each sample.
CELLS_FOR_A_BRACKET = 100
# If the cost does not split, a proof that needs this many more is given up.
_CELLS_FOR_A_PROOF = 40_000


def has_proofs(stages: Sequence[Stage], price: float, deadline: Deadline) -> bool:
    return all(
        stage.mover.is_separable or _moves_only_costs(stage) or listing(stage, deadline) or minorant_of(stage, price)
        for stage in stages
    )


def _moves_only_costs(stage: Stage) -> bool:
    return stage.memory.cost_mover.transport is not None and stage.memory.side_mover.transport is None


def proved_levels(
    stage: Stage, best: Responses, price: float, allowance: float, deadline: Deadline, most_cells: float
) -> Array:
    """Upper bounds, which exceed what is attained by about the allowance. Better responses go into `best`."""
    mover = stage.mover
    if mover.transport is None:
        return stage.at_samples.costs
    if _moves_only_costs(stage):
        return _from_recourses(stage, price)
    if not mover.is_separable and listing(stage, deadline):
        return _from_listing(stage, price, best, deadline)
    minorant = minorant_of(stage, price)
    assert minorant is not None
    if not mover.is_separable:
        for_a_proof = 0 if stage.memory.has_too_many_cells else _CELLS_FOR_A_PROOF
        most_cells = for_a_proof + CELLS_FOR_A_BRACKET * len(mover.starts)
    branching = Branching(stage, minorant)
    levels = branching.upper_bounds(best.levels(price), allowance, deadline, most_cells)
    stage.memory.has_too_many_cells |= branching.cells_left <= 0 and not mover.is_separable
    improved = branching.improve(best)
    if len(improved):
        ascend(stage, improved, best, price)
        remember(stage, best)
    return levels


def _from_recourses(stage: Stage, price: float) -> Array:
    """Any recourse gives a bound. A solver finds the best, but only the one at the sample can be exactly 0."""
    mover = stage.mover
    best = best_cost_moves(stage, mover.numbers, stage.right_hand_sides(mover.starts), price)
    slopes = np.nan_to_num(stage.at_samples.y) @ stage.term.cost_slopes + stage.rhs[-1, :-1]
    return np.minimum(best.levels, stage.at_samples.costs + mover.in_box.best(slopes, mover.numbers, price).net_gains)


def _from_listing(stage: Stage, price: float, best: Responses, deadline: Deadline) -> Array:
    found = listing(stage, deadline)
    assert found is not None
    pieces = found.pieces
    samples = np.arange(len(stage.mover.starts))
    highest = np.empty(len(samples))
    chosen = np.empty(len(samples), np.intp)
    for block, levels in stage.mover.levels(stage.slopes(pieces), stage.intercepts(pieces), price, best.levels(price)):
        highest[block] = levels.max(axis=0)
        chosen[block] = levels.argmax(axis=0)
    stage.memory.keep(pieces.take(np.unique(chosen)))
    best.improve(samples, up_pieces(stage, samples, pieces.take(chosen), price), price)
    return highest


def outer_recourse(sampled: SampledRecourse) -> SampledRecourse:
    """The same loss under a ball that holds this one, and whose cost splits by coordinate."""
    ambiguity_set = sampled.ambiguity_set
    assert ambiguity_set.transport is not None
    (stage,) = sampled.stages
    box = stage.mover.in_box
    outer = replace(ambiguity_set, transport=_cheaper(ambiguity_set.transport), support=Box(box.lower, box.upper))
    term = stage.term
    cost_slopes = (
        sparse.csr_array((term.program.n_columns, len(term.columns))) if term.cost_slopes is None else term.cost_slopes
    )
    return RecourseLoss.split(term.program, term.rhs, sampled.loss.conditions.rhs[:0], cost_slopes, outer).on(outer)


def _cheaper(transport: Transport) -> Transport:
    """A cost that is nowhere higher, and splits. For n ≤ p, ‖Δ‖ₚ ≤ ‖Δ‖ₙ ≤ d^(1/n − 1/p) ‖Δ‖ₚ."""
    norm = transport.norm
    penalty = transport.penalty
    if transport.splits_by_coordinate:
        return transport
    if transport.is_hard:
        return replace(transport, norm=Norm(math.inf, norm.units))
    if transport.delta or not isinstance(penalty, PowerPenalty):
        return Transport(Norm(math.inf, norm.units), LARGEST_ENTRY, HardPenalty())
    stretch = np.count_nonzero(norm.units) ** max(1 / penalty.power - 1 / norm.order, 0)
    pure = penalty if penalty.power == 1 else replace(penalty, slope=0.0)
    return replace(transport, norm=Norm(penalty.power, stretch * norm.units), penalty=pure)
