"""States a restriction of a chance constraint, as a CVaR block on the samples that it keeps."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Array
from dromodels.losses.public import MaxAffine, ScenarioLoss
from dromodels.losses.scenario import ListedLoss
from dromodels.models.blocks import WorstCaseCVaR
from dromodels.models.chance.reading import Chance
from dromodels.models.chance.stating import state_rows
from dromodels.solvers.chance.pieces import AffineRows
from dromodels.solvers.chance.restriction import Restriction


def state_restriction(block: Any, chance: Chance, restriction: Restriction, *, is_elastic: bool = False) -> None:
    """If it `is_elastic`, the variable `excess` may raise its limit."""
    inputs = chance.block.inputs
    block.tail = WorstCaseCVaR(
        loss=_loss(chance, restriction),
        samples=inputs.samples,
        weights=restriction.weights,
        support=inputs.support,
        ambiguity=restriction.ball,
        cvar_level=restriction.level,
    )
    if is_elastic:
        block.excess = pyo.Var(domain=pyo.NonNegativeReals)
    block.holds = pyo.Constraint(expr=block.tail.bound <= (block.excess if is_elastic else 0))
    if chance.term.numbered_loss.n_terms == 1 and chance.pieces is not None:
        certain = np.setdiff1d(np.arange(len(chance.pieces)), restriction.pieces)
        if len(certain):
            state_rows(block, chance, chance.pieces.rows_of_entries(chance.pieces.intercepts[certain, 0]))


def _loss(chance: Chance, restriction: Restriction) -> Any:
    """Less the limit. In a row of its own, a tiny one would mislead the estimate of the variables' sizes."""
    loss = chance.term.numbered_loss
    if isinstance(loss, ListedLoss):
        return ScenarioLoss((_entries(chance, loss.values, 1.0) - restriction.limit).tolist())
    columns = np.arange(chance.term.ambiguity_set.samples.shape[1])
    maxima = []
    for term in loss.epigraph().terms:
        slopes = np.zeros((len(term.directions), len(columns)), np.intp)
        slopes[:, term.columns] = term.directions
        # A sum of maxima is one piece of its event, with the factor 1.
        pieces = restriction.pieces if loss.n_terms == 1 else np.arange(len(slopes))
        slopes_in_model = _entries(chance, slopes[pieces], restriction.factors[:, None])
        intercepts = _entries(chance, term.constants[pieces], restriction.factors) - restriction.limit / loss.n_terms
        maxima.append(MaxAffine(slopes_in_model, intercepts))
    return sum(maxima[1:], maxima[0])


def _entries(chance: Chance, numbers: Array, factors: Array | float) -> Array:
    """The entries with these numbers in the model's variables, times the factors."""
    entries = chance.term.entries
    values = factors * entries.constants[numbers]
    combination_of = entries.combination_of[numbers]
    if not combination_of.any():
        return values
    matrix = entries.matrix(len(chance.arguments))
    combinations = chance.expressions(AffineRows(matrix, np.zeros(matrix.shape[0])))
    factors = np.broadcast_to(factors, numbers.shape)
    cells = values.astype(object)
    for place in zip(*np.nonzero(combination_of), strict=True):
        cells[place] = float(factors[place]) * combinations[combination_of[place]] + float(values[place])
    return cells
