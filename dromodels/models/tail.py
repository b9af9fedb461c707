"""CVaR as an expectation (Rockafellar and Uryasev): CVaR(L) = min over τ of E[τ + (L − τ)₊ / (1 − level)]."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Expr
from dromodels.losses.pieces import Loss, Pieces, entries, multiplied_out
from dromodels.models.dual import transport_stage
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
    return (tail,)


def joined(loss: Loss, ambiguity_set: AmbiguitySet) -> Loss:
    """The positive part of a sum does not split, so where samples move the sum must become one maximum."""
    if len(loss) == 1 or ambiguity_set.transport is None:
        return loss
    return (multiplied_out(loss, _REMEDY),)


def summed_in(block: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming) -> Pieces:
    """A sum of maxima at points that do not move, through a variable in `block` for each maximum and point."""
    layouts = layouts_of(loss, ambiguity_set, naming)
    block.summand = pyo.Block(range(len(loss)), doc="each maximum of the loss")
    block.SUMMED = pyo.Set(initialize=layouts[0].points, doc="the points at which the maxima are summed")
    parts = list(block.summand.values())
    for part, layout in zip(parts, layouts, strict=True):
        transport_stage(part, layout, block.SUMMED, 0.0, 0.0)
    labels = layouts[0].point_labels
    return Pieces.listed(entries(sum(part.level[i] for part in parts) if i in block.SUMMED else 0.0 for i in labels))
