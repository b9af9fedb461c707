"""A numeric loss with its ball, in the form that the primal programs read."""

import numpy as np
from scipy import sparse

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.losses.loss import Loss
from dromodels.losses.pieces import Pieces
from dromodels.models.statement import Arc, Facets, Movement, Statement, Term


def statement_from(loss: Loss, ambiguity_set: AmbiguitySet) -> Statement:
    """From the solver's own reading of the ball. `verify` reads the ball a second time instead."""
    transport = ambiguity_set.transport
    movement = None
    budget = ambiguity_set.budget
    if transport is not None:
        # In units of its length, a move costs the plain penalty.
        length = transport.length
        penalty = None if transport.is_hard else transport.penalty
        movement = Movement(length * transport.norm.units, transport.norm.order, transport.delta / length, penalty)
        budget /= length
    facets = None
    if ambiguity_set.support is not None:
        normals, bounds = ambiguity_set.support.facets(np.arange(ambiguity_set.samples.shape[1]))
        facets = Facets(sparse.csr_array(normals), bounds)
    arcs = None if ambiguity_set.arcs is None else list(map(Arc, *(part.tolist() for part in ambiguity_set.arcs)))
    points = ambiguity_set.samples
    terms = [_term(pieces, len(points)) for pieces in loss.epigraph().terms]
    return Statement(terms, points, ambiguity_set.weights, budget, ambiguity_set.divergence, movement, facets, arcs)


def _term(pieces: Pieces, n_points: int) -> Term:
    offered = np.broadcast_to(pieces.offered, (len(pieces.offered), n_points))
    return Term(pieces.columns, pieces.directions, pieces.score_of, pieces.factors, pieces.intercepts(), offered, False)
