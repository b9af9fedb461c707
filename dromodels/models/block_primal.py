"""A block's worst case at the variables' current values, as a model of its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.deadline import NEVER
from dromodels.losses.binding import bind
from dromodels.losses.loss import Loss
from dromodels.losses.squared import SquaredLoss
from dromodels.losses.tail import as_one_term, joined, tail_loss
from dromodels.models.block_inputs import BlockInputs
from dromodels.models.current_values import at_current_values
from dromodels.models.naming import Naming, labels_for
from dromodels.models.primal import TANGENTS_NOTE, state_primal
from dromodels.models.tail_primal import state_tail_of_pieces, state_tail_of_points
from dromodels.models.uncertain import in_slopes
from dromodels.solvers.structured.attack import worst_plan


def block_primal(name: str, inputs: BlockInputs, cvar_level: float | None = None) -> Any:
    """A ConcreteModel whose maximum is the worst-case expectation, or else CVaR, of the block called `name`."""
    numbers = at_current_values(in_slopes(inputs.loss, inputs.params), name)
    loss, ambiguity_set = bind(numbers, inputs.samples, inputs.ball, inputs.weights, inputs.support, inputs.columns)
    naming = Naming.of(inputs.rows, inputs.columns)
    model = pyo.ConcreteModel("primal")
    if isinstance(loss, SquaredLoss) and isinstance(ambiguity_set.transport_stage, NormTransport):
        sampled_loss = loss.on(ambiguity_set)
        with np.errstate(all="ignore"):
            loss = sampled_loss.linearised(worst_plan(sampled_loss, NEVER))
        model.doc = TANGENTS_NOTE
    if cvar_level is None:
        state_primal(model, loss.on(ambiguity_set), naming)
    else:
        _state_cvar_primal(model, loss, ambiguity_set, naming, cvar_level)
    return model


def _state_cvar_primal(model: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming, level: float) -> None:
    labels = labels_for(naming.samples, len(ambiguity_set.samples))
    # With candidate points there are fewer samples than labels.
    weights = dict(zip(labels, ambiguity_set.weights.tolist(), strict=False))
    if isinstance(ambiguity_set.transport_stage, NormTransport):
        term = as_one_term(joined(loss, ambiguity_set), ambiguity_set)
        tail = tail_loss(replace(term, names=labels_for(term.names, len(term.factors), "piece")), 0.0, level)
        state_primal(model, tail.on(ambiguity_set), naming)
        state_tail_of_pieces(model, model.mass, weights, "threshold", level)
    else:
        sampled_loss = loss.on(ambiguity_set)
        state_primal(model, sampled_loss, naming)
        state_tail_of_points(model, weights, dict(zip(labels, sampled_loss.losses.tolist(), strict=True)), level)
