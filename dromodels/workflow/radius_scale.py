"""The size of a radius that matters, from the samples alone."""

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import WassersteinBall
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_stages import FiniteTransport, NormTransport
from dromodels.inputs import LARGEST_ENTRY
from dromodels.losses.sampling import representatives
from dromodels.problems.scales import clipped
from dromodels.sparsity import dense, is_sparse


def radius_scale(ambiguity_set: AmbiguitySet) -> float:
    """The radius that lets the samples move about as far as they are spread. It is 0 if no radius matters.

    The set must be that of radius 1, which has all the stages of its ball.
    """
    # A divergence has no units, and 1 is a large one.
    if ambiguity_set.reweighting_stage.draws_on_budget:
        return 1.0
    match ambiguity_set.transport_stage:
        case FiniteTransport(arcs=arcs):
            return float(clipped(arcs.costs[:, None], np.ones(len(arcs.costs))).mean())
        case NormTransport(transport=transport):
            return _cost_of_spread(ambiguity_set, transport)
        case _:
            return 1.0


def _cost_of_spread(ambiguity_set: AmbiguitySet, transport: Transport) -> float:
    samples = clipped(ambiguity_set.samples, ambiguity_set.weights)
    # The deviations are dense, so a few rows stand for a sparse table.
    rows = representatives(ambiguity_set.rows) if is_sparse(samples) else ambiguity_set.active
    deviations = dense(samples[rows]) - ambiguity_set.weights @ samples
    deviations[:, transport.norm.units == 0] = 0
    spread = float(np.average(transport.norm.value(deviations), weights=ambiguity_set.weights[rows]))
    if isinstance(ambiguity_set.ball, WassersteinBall):
        return spread
    if not ambiguity_set.is_priced:
        return 0.0
    return min(float(transport.cost(np.array(transport.delta + spread))), LARGEST_ENTRY)
