"""Chooses the structured method for a margin problem, and turns its answer into a plan."""

import math
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import VANISHING, Moves, TransportPlan
from dromodels.convex.two_piece import TwoPiece
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.barrier import is_smooth
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.penalised import solve_penalised
from dromodels.solvers.structured.smoothed import solve_smoothed

# An interior-point method leaves about this share of a row on the piece that it is not on.
_DUST = 1e-7


def is_structured(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the structured methods can take this ball, if its support is ignored."""
    transport = ambiguity_set.transport
    if transport is not None and transport.norm.order not in (1, 2, math.inf):
        return False
    return ambiguity_set.arcs is None and is_smooth(ambiguity_set.divergence)


def theorem_for(margins: Margins, ambiguity_set: AmbiguitySet) -> TwoPiece | None:
    """The constants of Theorem 1, if the problem is a penalised one by that theorem."""
    order, share = ambiguity_set.wasserstein_order, margins.forced_share
    if margins.slopes is None or ambiguity_set.divergence is not None or ambiguity_set.arcs is not None:
        return None
    if ambiguity_set.transport is None or order == 1:
        return TwoPiece(*margins.slopes, share or 0.5, 1)
    return TwoPiece(*margins.slopes, share, order) if order and share else None


def solve_margins(
    margins: Margins, ambiguity_set: AmbiguitySet, deadline: Deadline, start: Array | None = None
) -> Saddle:
    """The saddle point without the support."""
    theorem = theorem_for(margins, ambiguity_set)
    if theorem is None:
        return solve_smoothed(margins, ambiguity_set, deadline)
    radius = ambiguity_set.budget if ambiguity_set.transport else 0.0
    saddle = solve_penalised(margins, theorem.constant * radius, deadline, start)
    shares = np.where(saddle.shares < _DUST, 0.0, np.where(saddle.shares > 1 - _DUST, 1.0, saddle.shares))
    gain, theta = margins.gain(saddle.theta), saddle.theta.copy()
    if margins.levers is not None:
        theta[-1] += theorem.shift * radius * gain
    saddle = saddle._replace(theta=theta, shares=shares, price=theorem.price * gain * (1 + 1e-14))
    if theorem.order == 1:
        return saddle._replace(steps=np.zeros(2), ray=radius)
    return saddle._replace(steps=radius * replace(theorem, share=float(margins.weights @ shares)).steps)


def plan_of(
    saddle: Saddle, margins: Margins, ambiguity_set: AmbiguitySet, directions: Array | None, direction_numbers: Array
) -> TransportPlan:
    """The atoms of a saddle point. Slot 0 is the low piece and slot 1 the high one.

    The margin of the sample in position i rises along directions[headings[i]].
    """
    rows = ambiguity_set.rows
    if margins.slopes is None:
        return _logistic_plan(saddle, rows, directions, direction_numbers)
    shares, sizes = saddle.shares, np.abs(margins.slopes)
    steep = sizes == sizes.max()
    on_steep = np.array([saddle.mass @ (1 - shares), saddle.mass @ shares]) @ steep
    if vanishes := bool(saddle.ray and on_steep < VANISHING):
        shares = np.clip(shares, VANISHING, 1 - VANISHING)
    split = np.flatnonzero((shares > 0) & (shares < 1))
    samples = np.insert(np.arange(len(rows)), split, split)
    slots = np.insert(shares > 0, split, False).astype(np.intp)
    mass = np.insert(saddle.mass * np.where(shares > 0, shares, 1.0), split, (saddle.mass * (1 - shares))[split])
    plan = TransportPlan(rows[samples], rows[samples], mass, slots[None, :], attained=not vanishes)
    if directions is None or saddle.steps is None:
        return plan
    steps = saddle.steps + (steep * saddle.ray / (np.bincount(slots, mass, 2) @ steep) if saddle.ray else 0)
    return replace(plan, moves=Moves((np.sign(margins.slopes) * steps)[slots], direction_numbers[samples], directions))


def _logistic_plan(saddle: Saddle, rows: Array, directions: Array | None, direction_numbers: Array) -> TransportPlan:
    samples, mass, shares, steps = np.arange(len(rows)), saddle.mass, saddle.shares, saddle.steps
    if (rivals := saddle.rivals) is not None and steps is not None:
        samples, mass = np.append(samples, rivals.rows), np.append(mass, mass[rivals.rows] * rivals.weights)
        shares, steps = np.append(shares, rivals.shares), np.append(steps, rivals.steps)
        mass[rivals.rows] *= 1 - rivals.weights
    plan = TransportPlan(
        rows[samples],
        rows[samples],
        mass,
        np.ones((1, len(mass)), int),
        shares=np.array([1 - shares, shares]),
    )
    if directions is None or steps is None:
        return plan
    plan, heaviest = replace(plan, moves=Moves(steps, direction_numbers[samples], directions)), int(mass.argmax())
    return plan.with_ray(heaviest, 1, saddle.ray * directions[direction_numbers[heaviest]]) if saddle.ray else plan
