"""CVaR as an expectation (Rockafellar and Uryasev): CVaR(L) = min over τ of E[τ + (L − τ)₊ / (1 − level)]."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Expr
from dromodels.losses.loss import Loss
from dromodels.losses.max_affine import MaxAffineLoss, multiplied_out
from dromodels.losses.pieces import Pieces, entries
from dromodels.models.dual import state_transport
from dromodels.models.layout import layouts_of
from dromodels.models.naming import Naming, labels_for

_REMEDY = "The CVaR of a sum splits only under a DivergenceBall or a MatrixCost. Use one, or fewer maxima."


def tail_loss(term: Pieces, threshold: Expr, level: float) -> Loss:
    """τ + (term − τ)₊ / (1 − level). Its last piece is τ alone."""
    steepness = 1 / (1 - level)
    constants = [steepness * constant + (1 - steepness) * threshold for constant in term.constants.tolist()]
    tail = replace(
        term,
        names=[*labels_for(term.names, len(term.factors), "piece"), "threshold"],
        score_of=np.append(term.score_of, 0),
        factors=np.append(steepness * term.factors, 0.0),
        constants=entries([*constants, threshold]),
        offered=np.pad(term.offered, ((0, 1), (0, 0)), constant_values=len(term.factors)),
    )
    return MaxAffineLoss((tail,))


def joined(loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
    """The positive part of a sum does not split, so where samples move the sum must become one maximum."""
    if loss.n_terms > 1 and isinstance(ambiguity_set.transport_stage, NormTransport):
        return MaxAffineLoss((multiplied_out(loss.epigraph().terms, _REMEDY),))
    return loss


def as_one_term(loss: Loss, ambiguity_set: AmbiguitySet) -> Pieces:
    """A joined loss of numbers as one maximum."""
    if loss.n_terms == 1:
        return loss.epigraph().terms[0]
    return Pieces.listed(loss.on(ambiguity_set).losses)


def as_one_term_in(block: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming) -> Pieces:
    """A joined loss as one maximum. A sum gets a variable in `block` for each maximum and point."""
    epigraph = loss.epigraph()
    if loss.n_terms == 1:
        return epigraph.terms[0]
    layouts = layouts_of(epigraph.terms, ambiguity_set, naming)
    block.summand = pyo.Block(range(loss.n_terms), doc="each maximum of the loss")
    block.SUMMED = pyo.Set(initialize=layouts[0].points, doc="the points at which the maxima are summed")
    summands = list(block.summand.values())
    for summand, layout in zip(summands, layouts, strict=True):
        state_transport(summand, epigraph, layout, block.SUMMED, 0.0, 0.0)
    totals = {point: sum(summand.level[point] for summand in summands) for point in block.SUMMED}
    return Pieces.listed(entries(totals.get(point, 0.0) for point in layouts[0].point_labels))
