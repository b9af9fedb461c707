"""The worst case at a multi-class saddle point, as a transport plan that the certificate can check."""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.transport_plan import VANISHING, Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.solvers.structured.class_levels import ClassLevelFunction, ClassLevels
from dromodels.solvers.structured.class_links import Branch, HingeLink
from dromodels.solvers.structured.linear_algebra import TINY
from dromodels.solvers.structured.preconditioner import Preconditioner

# Under logistic loss a rival gets an atom of its own if it has this share of the likeliest rival's probability.
_NOTICEABLE_RIVAL = 0.1
# With more atoms for each sample, memory would grow as the square of the number of classes.
_MOST_RIVALS = 8


def class_plan(
    function: ClassLevelFunction, levels: ClassLevels, mass: Array, preconditioner: Preconditioner
) -> TransportPlan:
    """Its origins are positions among the function's samples, and an atom's slot is the class that it moves towards."""
    branches = levels.local.branches
    if isinstance(function.link, HingeLink):
        plan, steps = _on_pieces(mass, branches[0].shares, branches[0].steps)
    elif function.link.transport is None:
        each = np.arange(len(mass))
        plan = TransportPlan(each, each, mass, function.classes[None, :], shares=branches[0].shares)
        steps = np.zeros(len(each))
    else:
        plan, steps = _towards_rivals(mass, branches, function.link.is_own_class)
    if levels.norms is None:
        return plan

    def as_moves(rows: Array) -> Array:
        """A gradient in a pair's difference is a move that raises the second class over the first."""
        moves = np.zeros((len(rows), preconditioner.margins.n_features))
        moves[:, function.movable] = rows * preconditioner.units[function.movable]
        return moves

    # The last direction, that of a class towards itself, stays put.
    directions = np.pad(as_moves(levels.norms.gradients / function.distance), ((0, 1), (0, 0)))
    rivals = plan.slots[0]
    own = function.classes[plan.origins]
    plan = replace(plan, moves=Moves(steps * np.sign(rivals - own), function.pairs.numbers[rivals, own], directions))
    if function.premium is None or levels.premium is None:
        return plan
    moments, _ = function.premium.gradient(levels.premium.shares, levels.norms)
    return _with_rays(function, plan, as_moves(moments))


def _on_pieces(mass: Array, shares: Array, steps: Array) -> tuple[TransportPlan, Array]:
    """An atom for each sample and class that has a share of it, and that atom's step."""
    samples, classes = np.nonzero(shares.T)
    plan = TransportPlan(samples, samples, mass[samples] * shares[classes, samples], classes[None, :])
    return plan, steps[classes, samples]


def _towards_rivals(mass: Array, branches: list[Branch], is_own_class: Array) -> tuple[TransportPlan, Array]:
    """No one move serves all rivals at once. So a sample splits among them, in proportion to their probabilities."""
    by_branch = []
    for branch in branches:
        rivals = np.where(is_own_class, 0.0, branch.shares + TINY)
        ranks = np.argsort(np.argsort(-rivals, axis=0), axis=0)
        rivals[(rivals < _NOTICEABLE_RIVAL * rivals.max(axis=0)) | (ranks >= _MOST_RIVALS)] = 0
        by_branch.append(rivals / rivals.sum(axis=0) * branch.shares.sum(axis=0))
    plan, steps = _on_pieces(mass, np.vstack(by_branch), np.vstack([branch.steps for branch in branches]))
    return replace(plan, slots=plan.slots % len(is_own_class)), steps


def _with_rays(function: ClassLevelFunction, plan: TransportPlan, moments: Array) -> TransportPlan:
    """For each pair, a vanishing mass of one class goes far towards the other. Mass times move is its moment."""
    pairs = function.pairs
    own = function.classes[plan.origins]
    heaviest = np.array([np.where(own == each, plan.mass, -1).argmax() for each in range(pairs.n_classes)])
    class_masses = np.where(own[heaviest] == np.arange(pairs.n_classes), plan.mass[heaviest], 0.0)
    has_ray = np.maximum(class_masses[pairs.first], class_masses[pairs.second]) > 0
    is_from_first = (class_masses[pairs.first] >= class_masses[pairs.second])[has_ray]
    carriers = heaviest[np.where(is_from_first, pairs.first[has_ray], pairs.second[has_ray])]
    rivals = np.where(is_from_first, pairs.second[has_ray], pairs.first[has_ray])

    rays = slice(len(plan.mass), None)
    plan = plan.with_copies_of(carriers)
    plan.mass[rays] *= VANISHING / pairs.n_classes
    np.subtract.at(plan.mass, carriers, plan.mass[rays].copy())
    plan.slots[0, rays] = rivals
    if plan.shares is not None:
        plan.shares[:, rays] = np.eye(pairs.n_classes)[:, rivals]
    moves = plan.moves
    assert moves is not None
    moves.steps[rays] = np.where(is_from_first, 1, -1) / plan.mass[rays]
    moves.direction_numbers[rays] = len(moves.directions) + np.flatnonzero(has_ray)
    return replace(plan, moves=replace(moves, directions=np.vstack([moves.directions, moments])), attained=False)
