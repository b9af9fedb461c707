"""The multipliers of a fixed loss's worst case, where only a solver can heed the support."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.supports import Polyhedron
from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import VANISHING, Moves, TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.blocks.master import least_bound
from dromodels.solvers.blocks.merged_dual import MergedDual
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.rounds import Rounds, Solved


class Multipliers(NamedTuple):
    """They refer to the loss whose mean the block bounds, which for a CVaR is the tail loss at `threshold`."""

    threshold: float
    price: float
    plan: TransportPlan | None = None
    support_prices: tuple[Array, ...] = ()


def multipliers_at(term: RiskTerm, x: Array, deadline: Deadline) -> Multipliers | None:
    """Solve for the block's least bound, with its loss fixed at x."""
    alone = term.alone_at(x)
    rounds = Rounds(least_bound(1 if alone.threshold is None else 2), [alone], deadline)
    solved = next((each for each in rounds.solutions() if each.outcome.row_duals is not None), None)
    return None if solved is None else _multipliers(rounds, solved, 0)


def pushed_multipliers(rounds: Rounds, solved: Solved) -> dict[int, Multipliers]:
    """By the column of its bound, for each block in the objective that needs a solver. The others' may be slack."""
    found = {}
    for number, relaxation in enumerate(rounds.relaxations):
        term = relaxation.term
        if isinstance(term.ambiguity_set.support, Polyhedron) and rounds.users.cost[term.bound] > 0:
            multipliers = _multipliers(rounds, solved, number)
            if multipliers is not None and multipliers.plan is not None:
                found[term.bound] = multipliers
    return found


def _multipliers(rounds: Rounds, solved: Solved, number: int) -> Multipliers | None:
    master, outcome = solved
    dual = rounds.relaxations[number]
    is_current = master.statements[number] is dual.statement
    if not (is_current and isinstance(dual, MergedDual)) or outcome.x is None or outcome.row_duals is None:
        return None
    term = dual.term
    x = master.point_of(number, outcome.x)
    threshold = 0.0 if term.threshold is None else float(x[term.threshold])
    multipliers = Multipliers(threshold, term.steepness * float(dual.price.at(x)[0]))
    if term.numbered_loss.n_terms > 1 or not dual.sums[0].terms[0].pieces.has_own_slacks:
        return multipliers
    row_duals = outcome.row_duals / max(term.steepness * master.bound_prices(outcome.row_duals)[number], TINY)
    plan = _plan(dual, lambda name: row_duals[master.row_families[number, name].members])
    return multipliers._replace(plan=plan, support_prices=(_support_prices(dual, x),))


def _support_prices(dual: MergedDual, x: Array) -> Array:
    """γ by slot, sample and facet. If all samples share it, they have one entry."""
    merged = dual.sums[0]
    term = merged.terms[0]
    assert term.pieces.gains is not None
    prices = dual.term.steepness * term.pieces.gains.facet_prices_at(x)
    if term.moves_by_pair:
        prices = prices[term.pair_numbers(len(merged.partition))[merged.partition.group_of].T]
    else:
        prices = prices[:, None]
    n_flat_slots = int(dual.term.threshold is not None)
    return np.pad(prices, ((0, n_flat_slots), (0, 0), (0, 0)))


def _plan(dual: MergedDual, multipliers: Callable[[str], Array]) -> TransportPlan:
    """The multiplier of a pair's row is its mass, and that of a slope's row is mass times move."""
    partition = dual.sums[0].partition
    term = dual.sums[0].terms[0]
    ambiguity_set = dual.term.ambiguity_set
    groups, pieces, _ = term.pairs
    group_mass = np.abs(multipliers("over baseline")) if dual.is_reweighted else partition.weights
    pair_mass = np.abs(multipliers(f"{term.pieces.name} covers"))
    move_of = term.pair_moves
    moments = np.zeros((len(term.move_pieces), len(term.pieces.moves.columns)))
    is_moving = term.pieces.moves.is_moving[term.move_pieces]
    moments[is_moving] = multipliers(f"{term.pieces.name} slope").reshape(is_moving.sum(), -1)
    pair_mass, moves = carried_moves(pieces, pair_mass, VANISHING * group_mass[groups], moments, move_of)

    mass = np.zeros((len(partition), len(term.pieces) + 1))
    mass[groups, pieces] = pair_mass
    if dual.term.threshold is not None:
        mass[:, -1] = np.maximum(group_mass - mass.sum(axis=1), 0)
    # No sample may be left without an atom.
    mass[~mass.any(axis=1), 0] = TINY
    directions = np.zeros((len(moves) + 1, ambiguity_set.samples.shape[1]))
    directions[:-1, term.pieces.moves.columns] = moves * term.pieces.moves.units
    direction_numbers = np.full(mass.shape, len(moves))
    direction_numbers[groups, pieces] = move_of

    samples, slots = np.nonzero(mass[partition.group_of])
    atom_groups = partition.group_of[samples]
    atom_mass = mass[atom_groups, slots] * partition.sample_weights[samples] / partition.weights[atom_groups]
    rows = ambiguity_set.rows[samples]
    atom_moves = Moves(np.ones(len(rows)), direction_numbers[atom_groups, slots], directions)
    return TransportPlan(rows, rows, atom_mass, slots[None, :], atom_moves)


def carried_moves(pieces: Array, mass: Array, vanishing: Array, moments: Array, move_of: Array) -> tuple[Array, Array]:
    """Each pair's mass, and each move: its moment over the mass of the pairs that make it.

    A moment with no mass is a direction of recession, so the heaviest pair with the same piece can carry it.
    """
    carriers = heaviest_of_same_piece(pieces, mass + vanishing)
    mass = mass.copy()
    mass[carriers] = np.maximum(mass[carriers], vanishing[carriers])
    move_mass = np.bincount(move_of, mass, len(moments))
    is_light = move_mass[move_of] < vanishing
    light_moves, first_pairs = np.unique(move_of[is_light], return_index=True)
    carried = moments.copy()
    carried[light_moves] = 0
    np.add.at(carried, move_of[carriers[is_light][first_pairs]], moments[light_moves])
    return mass, carried / np.maximum(move_mass, TINY)[:, None]


def heaviest_of_same_piece(pieces: Array, mass: Array) -> Array:
    """For each pair, the pair with its piece that has the most mass."""
    order = np.lexsort((mass, pieces))
    return order[np.searchsorted(pieces[order], pieces, side="right") - 1]
