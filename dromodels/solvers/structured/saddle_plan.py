"""The worst case of a margin problem's saddle point, as a transport plan that the certificate can check."""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import VANISHING, Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.square_transform import VANISHING_UNDER_SQUARE
from dromodels.solvers.structured.margins import LogisticLink, Margins, Saddle, SecondMoves, SquaredLink

_LOW_SLOT = 0
_HIGH_SLOT = 1


def plan_of(
    saddle: Saddle, margins: Margins, ambiguity_set: AmbiguitySet, directions: Array | None, direction_numbers: Array
) -> TransportPlan:
    """The margin of the sample in position i rises along directions[direction_numbers[i]]."""
    if isinstance(margins.link, LogisticLink):
        return _logistic_plan(saddle, ambiguity_set.rows, directions, direction_numbers)
    if isinstance(margins.link, SquaredLink):
        return _squared_plan(saddle, ambiguity_set.rows, directions)
    return _two_piece_plan(saddle, margins.link, ambiguity_set.rows, directions, direction_numbers)


def _two_piece_plan(
    saddle: Saddle, slopes: tuple[float, float], rows: Array, directions: Array | None, direction_numbers: Array
) -> TransportPlan:
    is_steepest = np.abs(slopes) == np.abs(slopes).max()
    shares = saddle.shares
    # A ray needs mass on a steepest piece. If there is none, a vanishing share goes there, and far away.
    is_attained = not (saddle.ray and (np.array([1 - shares, shares]) @ saddle.mass)[is_steepest].sum() < VANISHING)
    if not is_attained:
        shares = np.clip(shares, VANISHING, 1 - VANISHING)
    samples, slots, mass = _atoms(saddle.mass, shares)
    origins = rows[samples]
    plan = TransportPlan(origins, origins, mass, slots[None, :], attained=is_attained)
    if directions is None or saddle.steps is None:
        return plan
    steps = saddle.steps
    if saddle.ray:
        steepest_mass = np.bincount(slots, mass, minlength=2)[is_steepest].sum()
        steps = steps + np.where(is_steepest, saddle.ray / steepest_mass, 0.0)
    signed_steps = np.sign(slopes) * steps
    return replace(plan, moves=Moves(signed_steps[slots], direction_numbers[samples], directions))


def _atoms(mass: Array, shares: Array) -> tuple[Array, Array, Array]:
    """Each atom's sample, slot and mass. A sample on the kink has two atoms, the low one first."""
    split = np.flatnonzero((shares > 0) & (shares < 1))
    samples = np.sort(np.append(np.arange(len(mass)), split), kind="stable")
    slots = (shares > 0).take(samples).astype(np.intp)
    atom_mass = mass.take(samples)
    low_atoms = split + np.arange(len(split))
    slots[low_atoms] = _LOW_SLOT
    atom_mass[low_atoms] *= 1 - shares[split]
    atom_mass[low_atoms + 1] *= shares[split]
    return samples, slots, atom_mass


def _logistic_plan(saddle: Saddle, rows: Array, directions: Array | None, direction_numbers: Array) -> TransportPlan:
    """One atom for each sample, followed by one for each second move."""
    samples = np.arange(len(rows))
    mass = saddle.mass
    shares = saddle.shares
    steps = saddle.steps
    second = saddle.second_moves
    if second is not None and steps is not None:
        samples = np.append(samples, second.rows)
        shares = np.append(shares, second.shares)
        steps = np.append(steps, second.steps)
        mass = np.append(mass, mass[second.rows] * second.fractions)
        mass[second.rows] *= 1 - second.fractions
    slots = np.full((1, len(mass)), _HIGH_SLOT)
    plan = TransportPlan(rows[samples], rows[samples], mass, slots, shares=np.array([1 - shares, shares]))
    if directions is None or steps is None:
        return plan
    plan = replace(plan, moves=Moves(steps, direction_numbers[samples], directions))
    if not saddle.ray:
        return plan
    heaviest = int(mass.argmax())
    return plan.with_ray(heaviest, _HIGH_SLOT, saddle.ray * directions[direction_numbers[samples[heaviest]]])


def _squared_plan(saddle: Saddle, rows: Array, directions: Array | None) -> TransportPlan:
    """Each of a sample's moves has an atom for each way that it goes."""
    if directions is None or saddle.steps is None:
        return TransportPlan(rows, rows, saddle.mass, np.zeros((1, len(rows)), np.intp))
    if saddle.steps_are_signed:
        first = np.zeros(len(rows), np.intp)
        return TransportPlan(rows, rows, saddle.mass, first[None, :], Moves(saddle.steps, first, directions))
    samples = np.arange(len(rows))
    mass = saddle.mass
    steps = saddle.steps
    second = saddle.second_moves
    if saddle.ray:
        heaviest = np.array([mass.argmax()])
        fraction = np.array([VANISHING_UNDER_SQUARE])
        second = SecondMoves(heaviest, fraction, fraction, np.sqrt(saddle.ray / (fraction * mass[heaviest])))
    if second is not None:
        samples = np.append(samples, second.rows)
        steps = np.append(steps, second.steps)
        mass = np.append(mass, mass[second.rows] * second.fractions)
        mass[second.rows] *= 1 - second.fractions
    atoms, sides, mass = _atoms(mass, saddle.shares[samples])
    moves = Moves(np.where(sides == _HIGH_SLOT, 1, -1) * steps[atoms], np.zeros(len(atoms), np.intp), directions)
    origins = rows[samples[atoms]]
    return TransportPlan(origins, origins, mass, np.zeros((1, len(mass)), np.intp), moves, attained=not saddle.ray)
