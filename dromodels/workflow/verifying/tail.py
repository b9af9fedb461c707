"""The worst-case CVaR of a fixed loss, bounded from both sides without the solvers' form of its tail."""

from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.models.chance.primal import listed_term
from dromodels.models.statement import Statement
from dromodels.models.tail_primal import state_tail_of_pieces, state_tail_of_points
from dromodels.models.vector_primal import vector_primal


def cvar_primal(statement: Statement, level: float) -> Any:
    """A model whose every feasible point is at most the worst-case CVaR. A loss that moves must be one maximum."""
    weights = dict(enumerate(statement.weights.tolist()))
    if statement.movement is None:
        model = vector_primal(statement)
        state_tail_of_points(model, weights, dict(enumerate(statement.losses.tolist())), level)
    else:
        model = vector_primal(tail_at(statement, 0.0, level))
        rest = len(statement.terms[0].factors)
        state_tail_of_pieces(model, model.term[0].mass, weights, rest, level)
    return model


def tail_at(statement: Statement, threshold: float, level: float) -> Statement:
    """The worst case of τ + (L − τ)₊ / (1 − level), which is at least that of the CVaR. Its last piece is τ alone."""
    (term,) = [listed_term(statement.losses)] if statement.movement is None else statement.terms
    n_pieces = len(term.factors)
    tail = term._replace(
        direction_of=np.append(term.direction_of, 0),
        factors=np.append(term.factors / (1 - level), 0.0),
        intercepts=np.append(threshold + (term.intercepts - threshold) / (1 - level), threshold),
        offered=np.vstack([term.offered, np.full(len(statement.points), n_pieces)]),
    )
    return replace(statement, terms=[tail])
