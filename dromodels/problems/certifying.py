"""Turns a solver's candidate into bounds, by our own arithmetic on the user's data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dromodels.certify.bounds import CLOSED, Bracket, Prices, checked_distribution, upper_bound
from dromodels.certify.box import WithinBox, splits_within_box
from dromodels.certify.distribution import Distribution
from dromodels.certify.exposure import Exposure
from dromodels.certify.limits import MOST_CELLS
from dromodels.certify.plan import Plan
from dromodels.certify.transform import Transform, transform_of
from dromodels.deadline import Deadline
from dromodels.losses.logistic import chords
from dromodels.problems.base import Candidate
from dromodels.structured.search import Search


def _is_closed(bracket: Bracket) -> bool:
    return bracket.gap <= CLOSED


def _better(first: Distribution | None, second: Distribution | None) -> Distribution | None:
    return first if second is None or (first and first.expected_loss >= second.expected_loss) else second


def _transforms(exposure: Exposure, candidate: Candidate) -> Iterator[Transform]:
    """Leaving out the support gives an upper bound, which is cheaper, and tight if the support does not bind."""
    is_exact = splits_within_box(exposure.adversary) and not exposure.loss[0].smooth
    cells = len(exposure.adversary.rows) * sum(len(term.offered) * len(term.columns) for term in exposure.loss)
    is_exact = is_exact and cells <= MOST_CELLS
    if not (is_exact and candidate.heeds_support):
        yield transform_of(exposure)
    if is_exact:
        yield WithinBox(exposure)


def bracket_of(exposure: Exposure, candidate: Candidate, columns: Sequence[str] | None, deadline: Deadline) -> Bracket:
    """Bounds on the worst case of the candidate's decision. Its plan must have been repaired."""
    adversary, plan, bracket = exposure.adversary, candidate.plan, Bracket(exposure, np.inf, None)
    for transform in _transforms(exposure, candidate):
        if plan is not None and candidate.is_tidy and candidate.price is not None:
            upper = upper_bound(transform, Prices(candidate.price if adversary.is_priced else 0.0))
            if _is_closed(tidy := Bracket(exposure, upper, checked_distribution(exposure, plan, columns))):
                return tidy
        search = Search(transform, candidate.price, deadline)
        found = checked_distribution(exposure, search.plan().repaired(adversary), columns)
        upper = min(bracket.upper, upper_bound(transform, search.prices))
        if _is_closed(bracket := Bracket(exposure, upper, _better(bracket.distribution, found))):
            return bracket
    if plan is None:
        return bracket
    if candidate.support_prices and adversary.support is not None:
        above = exposure
        if candidate.knots is not None:
            above = Exposure((chords(exposure.loss[0], candidate.knots),), adversary)
        transform = transform_of(above, candidate.support_prices)
        upper = upper_bound(transform, Search(transform, candidate.price, deadline).prices)
        bracket = replace(bracket, upper=min(bracket.upper, upper))
    # An interior-point solver leaves dust on every piece. Show the fewest atoms that do the job.
    for share in (1e-5, 1e-8, 0.0):
        found = checked_distribution(exposure, _tidied(plan, exposure, share), columns)
        bracket = replace(bracket, distribution=_better(bracket.distribution, found))
        if _is_closed(bracket):
            break
    return bracket


def _tidied(plan: Plan, exposure: Exposure, share: float) -> Plan:
    """The plan without its lightest atoms, unless they are what carries mass far away."""
    adversary = exposure.adversary
    shares = plan.mass / plan.reweighted(adversary)[plan.origins]
    is_ray = np.zeros(len(shares), bool)
    if plan.moves is not None and adversary.transport is not None and adversary.transport.penalty.linear_rate:
        travel = plan.mass * plan.moves.distances(adversary.transport)
        is_ray = (shares < 1e-6) & (travel > 1e-5 * travel.sum()) & (travel > 1e5 * plan.mass * travel.sum())
    return replace(plan, attained=not is_ray.any()).take((shares >= share) | is_ray).repaired(adversary)
