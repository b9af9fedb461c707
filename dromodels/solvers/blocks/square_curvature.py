"""The curvature that a smooth divergence adds to a squared loss, because the weights follow the losses.

A cut has the worst case's value and gradient. With this it has its Hessian too, so the rounds are Newton's method.
"""

import numpy as np

from dromodels.ambiguity.reweighting_stages import DivergenceReweighting
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.squared import SampledSquared, SquaredLoss
from dromodels.solvers.blocks.linearised_dual import MOST_ENTRIES, curvature_weights, square_root
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.stated_square import numbers_of


def reweighting_root(term: RiskTerm, sampled_loss: SampledSquared, plan: TransportPlan) -> Array | None:
    """R such that RᵀR is that curvature in the term's entries, if the worst case `plan` has any.

    Each loss is ρ + λ f′(qᵢ / wᵢ). What ρ and λ cannot absorb of a change in the losses moves the weights.
    """
    ambiguity_set = term.ambiguity_set
    stage = ambiguity_set.reweighting_stage
    if not isinstance(stage, DivergenceReweighting) or not stage.is_smooth:
        return None
    samples_move = ambiguity_set.transport is not None or ambiguity_set.arcs is not None
    if samples_move or len(term.entries.constants) > MOST_ENTRIES:
        return None
    mass = plan.sample_masses(len(ambiguity_set.weights))[ambiguity_set.active]
    weights = curvature_weights(stage, mass)
    follows = weights > 0
    rows = ambiguity_set.rows[follows]
    roots = np.sqrt(weights[follows])
    slopes = stage.divergence.derivative((mass / stage.positive_weights)[follows])
    absorbed = roots[:, None] * np.column_stack([np.ones(len(rows)), slopes])
    _, price = np.linalg.lstsq(absorbed, roots * sampled_loss.losses[rows])[0]
    if not price > 0:
        return None
    gradients = roots[:, None] * _gradients(term, sampled_loss, rows)
    basis = np.linalg.qr(absorbed)[0]
    gradients -= basis @ (basis.T @ gradients)
    return square_root(gradients.T @ gradients / price)


def _gradients(term: RiskTerm, sampled_loss: SampledSquared, rows: Array) -> Array:
    """The derivative of each of these samples' losses by each entry."""
    assert isinstance(term.numbered_loss, SquaredLoss)
    points = term.ambiguity_set.samples[rows]
    ones = np.ones(len(rows))
    gradients = np.zeros((len(rows), len(term.entries.constants)))
    for square, scores in zip(term.numbered_loss.squares, sampled_loss.values[:, 0, rows], strict=True):
        for piece, factors in [(square.score, 2 * scores), (square.affine, ones)]:
            arguments = np.column_stack([points[:, piece.columns], ones])
            gradients[:, numbers_of(piece)] += factors[:, None] * arguments
    # A constant entry never changes, and entry 0 stands for many.
    gradients[:, term.entries.combination_of == 0] = 0
    return gradients
