"""The tail loss of `losses/tail.py` in a model's variables."""

from dataclasses import replace
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Expr
from dromodels.losses.loss import Loss
from dromodels.losses.pieces import Pieces, entries
from dromodels.losses.tail import tail_loss
from dromodels.models.dual import state_transport
from dromodels.models.layout import layouts_of
from dromodels.models.naming import Naming, labels_for


def tail_loss_in(
    block: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming, threshold: Expr, level: float
) -> Loss:
    """The tail of a joined loss. It may add components to `block`."""
    term = _as_one_term_in(block, loss, ambiguity_set, naming)
    return tail_loss(replace(term, names=labels_for(term.names, len(term.factors), "piece")), threshold, level)


def _as_one_term_in(block: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming) -> Pieces:
    """A sum gets a variable in `block` for each maximum and point."""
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
