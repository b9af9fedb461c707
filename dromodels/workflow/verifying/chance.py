"""The checks of a chance constraint: its worst probability, against an explicit program for it."""

import math
from dataclasses import replace

from dromodels.models.chance.block import ChanceData
from dromodels.models.chance.primal import probability_primal
from dromodels.models.chance.reading import Chance
from dromodels.models.statement import Statement
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.chance.failure import WorstFailure
from dromodels.workflow.verifying.membership import lies_in_ball
from dromodels.workflow.verifying.running import Checks
from dromodels.workflow.verifying.verification import Verification


def verify_chance(block: ChanceData, statement: Statement, checks: Checks) -> Verification:
    """A solver cannot tell a loss of 0 from one just above. So both sides allow the loss the same tolerance."""
    chance = Chance.of(block)
    x = chance.required_values()
    assert block.solution is not None
    limits = chance.tolerances(x)
    probability = 1 - WorstFailure(chance.term.event_at(x).lowered(limits[:, None])).probability
    held = replace(block.solution, lower=probability, upper=probability, value=probability)
    checks.solve_primal(probability_primal(statement, limits), statement)
    is_in_ball = held.distribution is None or lies_in_ball(held.distribution, statement)
    result = replace(checks.verdict(held, is_in_ball=is_in_ball, required=["primal"]), quantity="probability")
    if probability >= block.probability - TOLERANCE:
        return result
    return replace(result, spread=math.inf, notes=(*result.notes, "The probability is too low. Report this."))
