"""The checks of a squared loss: its closed form at order 2, and its tangents for the primal.

Like the other checks, they use neither `AmbiguitySet` nor the certificate.
"""

import math
from dataclasses import replace

import numpy as np

from dromodels.convex.penalties import PowerPenalty
from dromodels.inputs import Array
from dromodels.models.statement import Statement, Term, dual_exponent
from dromodels.models.vector_primal import Atoms
from dromodels.problems.closed_forms import row_norms
from dromodels.results.distribution import Distribution

# Two slopes are parallel if what is left of one is this share of its size.
_ROUNDING = 1e-12
# In root mean squares. A tangent at a larger score cancels to fewer digits than a check needs.
_FAR_SCORE = 1e4

MASS_ESCAPES = (
    "The worst case sends next to no mass so far that no tangent of the square is exact there, so the explicit "
    "programs cannot check it. The certificate does not use them. A support would keep that mass near."
)


def squared_form(statement: Statement) -> float | None:
    """The worst case of one term r² + k r + e, if the ball is a Wasserstein ball of order 2 or ∞.

    With ε the radius times ‖a‖_*, moves add 2ε ‖r + k/2‖ + ε² to the mean. The norm is the root mean square at order 2,
    which makes least squares the square-root lasso or ridge, (RMSE + ε)². At order ∞ it is the mean size.
    """
    movement = statement.movement
    if movement is None or statement.divergence is not None or statement.facets is not None or len(statement.terms) > 1:
        return None
    (term,) = statement.terms
    score_slope, affine_slope = term.directions * movement.units[term.columns]
    multiple = (affine_slope @ score_slope) / (score_slope @ score_slope) if score_slope.any() else 0.0
    if np.abs(affine_slope - multiple * score_slope).max(initial=0) > _ROUNDING * np.abs(affine_slope).max(initial=0):
        return None
    centred = term.pieces_at(statement.points, term.offered)[0] + multiple / 2
    penalty = movement.penalty
    if penalty is None:
        radius = movement.delta
        size = statement.weights @ np.abs(centred)
    elif type(penalty) is PowerPenalty and penalty.power == 2 and not (penalty.slope or movement.delta):
        radius = math.sqrt(statement.budget / penalty.scale)
        size = math.sqrt(statement.weights @ centred**2)
    else:
        return None
    reach = radius * row_norms(score_slope[None, :], dual_exponent(movement.norm))[0]
    return float(statement.weights @ statement.losses + reach * (2 * size + reach))


def has_escaping_mass(statement: Statement, worst_case: Distribution) -> bool:
    if statement.movement is None or not statement.is_squared:
        return False
    scores = (term.pieces_at(worst_case.points, term.offered[:, worst_case.origins])[0] for term in statement.terms)
    return any((each**2).max() > _FAR_SCORE**2 * (worst_case.probabilities @ each**2) for each in scores)


def with_tangents(statement: Statement, atoms: Atoms) -> Statement:
    """Where squares move, the maximum of their tangents at the samples and these atoms. It lies below the loss."""
    if statement.movement is None or not statement.is_squared:
        return statement
    origins = np.append(np.arange(len(statement.points)), atoms.origins)
    points = np.vstack([statement.points, atoms.points])
    order = origins.argsort(kind="stable")
    return replace(statement, terms=[_tangents(term, points[order], origins[order]) for term in statement.terms])


def _tangents(term: Term, points: Array, origins: Array) -> Term:
    """One piece 2u r − u² + affine for each point, where u is its score. The origins are in order."""
    touching = term.pieces_at(points, term.offered[:, origins])[0]
    counts = np.bincount(origins)
    offered = counts.cumsum() - counts + np.minimum(np.arange(counts.max())[:, None], counts - 1)
    intercepts = 2 * touching * term.intercepts[0] - touching**2 + term.intercepts[1]
    score_slope, affine_slope = term.directions
    if not affine_slope.any():
        return Term(
            term.columns, score_slope[None], np.zeros(len(points), int), 2 * touching, intercepts, offered, False
        )
    slopes = 2 * touching[:, None] * score_slope + affine_slope
    return Term(term.columns, slopes, np.arange(len(points)), np.ones(len(points)), intercepts, offered, False)
