"""Reads a candidate from a solved dual."""

from functools import partial

from dromodels.interfaces import Candidate, Decision
from dromodels.models.compiling import Compiled
from dromodels.models.dual import Dual
from dromodels.models.multipliers import saddle_plan, support_prices
from dromodels.solvers.conic.program import Outcome


def candidate_of(dual: Dual, compiled: Compiled, outcome: Outcome, decision: Decision) -> Candidate:
    """The multipliers of a dual whose model holds the outcome's values."""
    plan = None if outcome.row_duals is None else saddle_plan(dual, partial(compiled.multipliers, outcome))
    price = dual.block.price.value if hasattr(dual.block, "price") else None
    return Candidate(
        decision,
        outcome.solver,
        plan,
        price,
        heeds_support=True,
        support_prices=support_prices(dual),
        message=outcome.message,
    )
