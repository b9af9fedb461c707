"""A bound on the c-transform from the recourse's Lipschitz constant G:  sᵢ ≤ Q(zᵢ) + sup of G t − λ cost(t).

Under a linear cost and without a support that is exact (Mohajerin Esfahani and Kuhn, Theorem 6.3).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.convex.norms import Norm, lengths
from dromodels.convex.penalties import HardPenalty, PowerPenalty
from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransform, CTransformValue
from dromodels.solvers.recourse.branching import Branching
from dromodels.solvers.recourse.minorants import Minorant
from dromodels.solvers.recourse.moves import InBox
from dromodels.solvers.recourse.program import Vertices
from dromodels.solvers.recourse.stage import Stage

# The constant is found this exactly, relatively; or else bounded, after this many cells.
_PRECISION = 1e-9
_MOST_CELLS = 3000


class AtSteepestSlope(CTransform):
    """It ignores the support, and proposes no moves."""

    def __init__(self, ambiguity_set: AmbiguitySet, losses: Array, stages: Sequence[Stage]) -> None:
        super().__init__(ambiguity_set)
        assert ambiguity_set.transport is not None
        self.transport = ambiguity_set.transport
        self.losses = losses[ambiguity_set.active]
        constants = np.array([stage.remembered("Lipschitz", partial(_lipschitz_constant, stage)) for stage in stages])
        is_finite = np.isfinite(constants).all()
        self.gain = np.array(lengths(constants, self.transport.norm.dual_order) if is_finite else np.inf)
        self.lowest_price = self.transport.lowest_price(float(self.gain))

    def at(self, price: float) -> CTransformValue:
        cost = self.transport.cost(self.transport.step(self.gain, price))
        values = self.losses + self.transport.conjugate(self.gain, price)
        return CTransformValue(price, values, np.full(len(values), cost))

    def typical_price(self) -> float:
        return float(self.gain) / self.transport.marginal_cost(self.ambiguity_set.budget)

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        return TransportPlan(rows, rows, atoms.mass, atoms.choices)


def _lipschitz_constant(stage: Stage) -> float:
    """The largest dual norm of a slope. Its q-th power is a sum over coordinates, so branching finds it."""
    transport = stage.mover.transport
    if transport is None:
        return 0.0
    norm = transport.norm
    lower, upper, _ = stage.slope_range
    if stage.term.cost_slopes is not None or not np.isfinite([lower, upper]).all():
        return math.inf
    by_extremes = float(norm.dual(np.maximum(-lower, upper)))
    slopes = stage.slopes(Vertices.joined([stage.steep_vertices, stage.memory.offered]))
    gains = norm.dual(slopes)
    known = float(gains.max(initial=0.0))
    if by_extremes <= known * (1 + _PRECISION) or not known:
        return by_extremes
    free = _free_mover(stage, Norm(norm.order, norm.units / known))
    level = free.best(slopes[[gains.argmax()]], slice(1), 1.0).net_gains
    branching = Branching(stage, Minorant(free, 1.0), are_directions=True)
    bound = branching.upper_bounds(level, _PRECISION * level[0], NEVER, _MOST_CELLS)[0]
    stage.memory.keep(branching.found)
    return min(known * float(bound / level[0]) ** (1 / norm.dual_order), by_extremes)


def _free_mover(stage: Stage, norm: Norm) -> InBox:
    """Moves from the origin whose net gain, at price 1, is a multiple of the q-th power of the slope's dual norm."""
    is_maximum = norm.order == math.inf
    transport = (
        Transport(norm, 1.0, HardPenalty()) if is_maximum else Transport(norm, 0.0, PowerPenalty(power=norm.order))
    )
    whole = np.full(len(norm.units), np.inf)
    return replace(stage.mover.in_box, starts=np.zeros((1, len(whole))), transport=transport, lower=-whole, upper=whole)
