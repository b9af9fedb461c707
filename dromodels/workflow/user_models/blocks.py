"""Names a model's blocks, and reads each as a fixed loss at the variables' current values."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from dromodels.inputs import Array, Expr, InputError, nearest
from dromodels.labels import Table
from dromodels.losses.binding import points_of
from dromodels.losses.public import MaxAffine, ScenarioLoss, Summand
from dromodels.models.current_values import at_current_values
from dromodels.models.expressions import terms_size
from dromodels.models.naming import labels_for
from dromodels.models.risk import RiskData
from dromodels.models.uncertain import in_slopes
from dromodels.problems.base import Labels
from dromodels.problems.fixed_loss import FixedLoss

# Where the terms of a loss cancel, as a hedge's do, its errors are measured against this share of them.
_CANCELLING_SHARE = 1e-2


def members_by_name(blocks: list[RiskData]) -> dict[str, list[RiskData]]:
    """Each block by its own name, and all the members of an indexed block by that one's."""
    members = {block.name: [block] for block in blocks}
    for block in blocks:
        if block.parent_component() is not block:
            members.setdefault(block.parent_component().name, []).append(block)
    return members


def members_meant(argument: str, key: Any, members: dict[str, list[RiskData]]) -> list[RiskData]:
    """The blocks that a user means by `key`: a block, an indexed block, or the name of either."""
    name = key.name if is_block(key) else key
    if not (isinstance(name, str) and name in members):
        raise InputError(
            f"{argument} names {name!r:.60}, which is no active block of this model.{nearest(name, members)} "
            "Give a block, or its name."
        )
    return members[name]


def is_block(item: Any) -> bool:
    return getattr(item, "ctype", None) is pyo.Block


class BlockLoss:
    """A block's loss, read from the user's expressions apart from the solver."""

    def __init__(self, block: RiskData) -> None:
        self.block = block

    @cached_property
    def in_variables(self) -> Summand | ScenarioLoss:
        return in_slopes(self.block.inputs.loss, self.block.inputs.params)

    def problem(self) -> FixedLoss:
        """The worst case of the loss itself, not of its tail, on the block's own data."""
        inputs = self.block.inputs
        values = points_of(inputs.loss, inputs.samples, inputs.ball)
        names = labels_for(inputs.columns, values.shape[1], "x")
        return FixedLoss(
            at_current_values(self.in_variables, self.block.name),
            Table(values, inputs.rows, inputs.column_axis),
            ambiguity=inputs.ball,
            weights=inputs.weights,
            support=inputs.support,
            labels=Labels(dims=names),
        )

    def size(self, problem: FixedLoss) -> float:
        """What an error in the worst case of `problem` is measured against."""
        ambiguity_set = problem.ambiguity_set
        typical = np.median(np.abs(ambiguity_set.samples), axis=0)
        uncancelled = _summed(terms_size, self.in_variables, typical)
        size = max(problem.loss_of({}).on(ambiguity_set).size, _CANCELLING_SHARE * uncancelled)
        # A decision to do nothing can leave a loss of exactly 0, which has no size.
        return size or _CANCELLING_SHARE * _summed(_coefficients_size, self.in_variables, typical)


def _coefficients_size(entry: Expr) -> float:
    return float(np.abs(generate_standard_repn(entry, quadratic=False).linear_coefs).sum())


def _summed(size_of: Callable[[Expr], float], loss: Summand | ScenarioLoss, typical: Array) -> float:
    """The size of the loss at a `typical` sample, from the sizes of its entries, with nothing cancelling."""
    sizes_of = np.vectorize(size_of, otypes=[float])
    if isinstance(loss, ScenarioLoss):
        return float(np.median(sizes_of(loss.losses)))
    total = 0.0
    for part, is_squared in zip(loss.parts, loss.are_squared, strict=True):
        if isinstance(part, MaxAffine):
            size = float((sizes_of(part.slopes) @ typical + sizes_of(part.intercepts)).max())
            total += size**2 if is_squared else size
    return total
