"""Which radius of a model is to change, and how it is set on a copy of the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.inputs import InputError, is_symbolic
from dromodels.models.risk import RiskData
from dromodels.workflow.user_models.blocks import is_block, members_by_name, members_meant


@dataclass(frozen=True)
class RadiusSetter:
    """Blocks go by their positions in the model, which its copies share. Each gets its share of the radius.

    If `is_param`, their radius is one mutable Param. That is set instead, so that all else that holds it follows.
    """

    shares: Mapping[int, float]
    is_param: bool = False

    @classmethod
    def of(cls, blocks: list[RiskData], chosen: Any = None) -> "RadiusSetter":
        """For the user's `blocks=`. Without it, for the one Param that stands as a radius, or else for every block."""
        if chosen is not None:
            meant = _chosen_blocks(blocks, chosen)
            return cls({position: 1.0 for position, block in enumerate(blocks) if block in meant})
        radii = [block.inputs.ball.radius for block in blocks]
        params = {position: radius for position, radius in enumerate(radii) if _is_param(radius)}
        if len(set(map(id, params.values()))) == 1:
            return cls(dict.fromkeys(params, 1.0), is_param=True)
        return cls(dict.fromkeys(range(len(blocks)), 1.0))

    def apply(self, chosen: list[RiskData], radius: float) -> None:
        """`chosen` are the blocks at its positions."""
        if self.is_param:
            _set_param(chosen[0].inputs.ball.radius, radius)
            return
        for block, share in zip(chosen, self.shares.values(), strict=True):
            block.update(ambiguity=block.inputs.ball.with_radius(share * radius))


def _is_param(radius: Any) -> bool:
    return is_symbolic(radius) and radius.is_parameter_type() and not radius.is_constant()


def _set_param(param: Any, radius: float) -> None:
    try:
        param.set_value(radius)
    except ValueError:
        raise InputError(f"{param.name} does not admit the radius {radius:g}. Widen it, or give other radii.") from None


def _chosen_blocks(blocks: list[RiskData], chosen: Any) -> set[RiskData]:
    is_one = is_block(chosen) or isinstance(chosen, str) or not np.iterable(chosen)
    members = members_by_name(blocks)
    meant = {block for key in ([chosen] if is_one else chosen) for block in members_meant("blocks", key, members)}
    if not meant:
        raise InputError("blocks is empty. Name at least one block, or leave it out.")
    return meant
