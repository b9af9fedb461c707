"""A model in words."""

from typing import Any, NamedTuple

import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.models.chance.block import ChanceData
from dromodels.models.risk import CVaRData, RiskData, risk_blocks
from dromodels.models.user_model import user_model
from dromodels.problems.describe import described

_MOST_BLOCKS = 20


class WorstCaseInWords(NamedTuple):
    """What `described` reads of a problem."""

    goal: str
    ambiguity_set: AmbiguitySet
    ambiguity: Ball
    support: Support | None


def described_model(model: Any) -> list[str]:
    """A paragraph on the objective, and one on each block."""
    with user_model(model) as opened:
        objective = opened.compiled.objective
        n_variables = int(opened.is_decision.sum())
        n_integers = int(opened.program.integer.sum())
    verb = "Minimise" if objective.sense == pyo.minimize else "Maximise"
    integers = f", of which {n_integers:,} must be whole" if n_integers else ""
    numbers = "1 number" if n_variables == 1 else f"{n_variables:,} numbers"
    paragraphs = [f"{verb} {objective.name} in {model_in_words(model)}, by choosing {numbers}{integers}."]
    blocks = risk_blocks(model)
    for block in blocks[:_MOST_BLOCKS]:
        ambiguity_set = block.current_ambiguity_set()
        paragraphs.append(
            described(WorstCaseInWords(_goal(block), ambiguity_set, ambiguity_set.ball, block.inputs.support))
        )
    if len(blocks) > _MOST_BLOCKS:
        paragraphs.append(f"There are {len(blocks) - _MOST_BLOCKS:,} more blocks.")
    return paragraphs


def model_in_words(model: Any) -> str:
    """Pyomo calls a model without a name "unknown"."""
    return "the model" if model.name == "unknown" else f"the model {model.name}"


def _goal(block: RiskData) -> str:
    if isinstance(block, ChanceData):
        means = ", by bounding its CVaR" if block.method == "cvar" else ""
        return f"{block.name} keeps a loss at or below 0 with probability {block.level:g}{means}."
    if isinstance(block, CVaRData):
        return f"{block.name} bounds the largest CVaR of a loss, at level {block.level:g}."
    return f"{block.name} bounds the largest expected value of a loss."
