"""A block's worst case at a point, recomputed from all its samples, apart from the solver that found the point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.certificate.recourse.worst_case import RecourseBounds
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Request
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.sampling import order_statistic
from dromodels.losses.tail import tail_of
from dromodels.models.user_model import CompiledBlock
from dromodels.results.solution import ROUNDING, TOLERANCE, Solution
from dromodels.solvers.blocks.affine_terms import AffineWorstCase
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.support_prices import Multipliers, multipliers_at
from dromodels.solvers.blocks.tail_search import best_dual_point, exact_c_transform
from dromodels.solvers.recourse.loss import RecourseLoss

# Where an offset in the samples would hide what the decision changes, only this share of its rounding is allowed for.
_SHARE_OF_ROUNDING = 0.15

# Solves for the worst case of a numeric loss, whose columns have these names.
SolveFixed = Callable[[Loss, AmbiguitySet, Sequence[str] | None, Request], Solution]


@dataclass(frozen=True, eq=False)
class WorstCase:
    """`upper` is proved, for a CVaR at this `threshold`. `solution` adds a distribution, which takes longer.

    `scale` is what an error in the worst case is measured against.
    """

    upper: float
    threshold: float
    solution: Callable[[], Solution]
    scale: float = 0.0


def worst_case_of(
    compiled: CompiledBlock,
    x: Array,
    losses_at_origin: Array,
    solve: SolveFixed,
    deadline: Deadline,
    given: Multipliers | None,
) -> WorstCase | None:
    """None if the loss has no value here. The origin is the decision that does as little as it may.

    Only a solver can heed some supports. Its multipliers, `given` or found here, are checked like any others.
    """
    term = compiled.term
    if isinstance(term.numbered_loss, RecourseLoss):
        return _of_recourse(compiled, x, losses_at_origin, deadline)
    sampled_loss = term.loss_at(x).on(term.ambiguity_set)
    if not np.isfinite(sampled_loss.losses).all():
        return None
    solve_at = partial(_solution, solve, term, sampled_loss.loss, compiled.block.inputs.columns)
    has_support = term.ambiguity_set.support is not None
    exact = exact_c_transform(sampled_loss)
    if exact is not None and term.has_free_threshold:
        values, prices, _, threshold = best_dual_point(sampled_loss, exact, term.cvar_level, deadline)
        upper = term.ambiguity_set.dual_value(values, prices)
        hint = Candidate({}, "structured", price=prices.of_budget, heeds_support=has_support)
        solution = partial(solve_at, threshold, Request(hint=hint))
    else:
        threshold, proposed = _as_hint(term, x, given or _solved(term, x, deadline))
        found = solve_at(threshold, Request(deadline=deadline, hint=proposed))
        upper = found.upper
        solution = partial(_as_it_is, found)
    scale = _scale(term, sampled_loss.losses, losses_at_origin, _products_size(sampled_loss), upper, threshold)
    return WorstCase(upper, threshold, solution, scale)


def closed_worst_case(
    compiled: CompiledBlock, x: Array, losses_at_origin: Array, solve: SolveFixed, found: AffineWorstCase
) -> WorstCase:
    """The same for an affine loss, whose worst case at x has been found by its closed form."""
    term = compiled.term
    names = compiled.block.inputs.columns
    products_size = float(np.abs(found.slopes) @ term.ambiguity_set.mean_magnitudes)
    scale = _scale(term, found.losses, losses_at_origin, products_size, found.value, found.threshold)
    solution = partial(_solution_at, solve, term, x, names, found.threshold)
    return WorstCase(found.value, found.threshold, solution, scale)


def _of_recourse(compiled: CompiledBlock, x: Array, losses_at_origin: Array, deadline: Deadline) -> WorstCase | None:
    term = compiled.term
    found = RecourseBounds.at(term, x, deadline)
    if found is None:
        return None
    # The proof's own allowance is no part of what the ball changes.
    scale = _scale(term, found.sampled.losses, losses_at_origin, 0.0, found.point.attained, found.threshold)
    solution = partial(found.solution, compiled.block.inputs.columns)
    return WorstCase(found.upper, found.threshold, solution, scale)


def _solved(term: RiskTerm, x: Array, deadline: Deadline) -> Multipliers | None:
    return multipliers_at(term, x, deadline) if term.has_free_threshold else None


def _as_hint(term: RiskTerm, x: Array, found: Multipliers | None) -> tuple[float, Candidate | None]:
    """A threshold, and multipliers for the certificate to check."""
    if found is None:
        return 0.0 if term.threshold is None else float(x[term.threshold]), None
    return found.threshold, Candidate({}, "structured", found.plan, found.price, support_prices=found.support_prices)


def _solution(
    solve: SolveFixed, term: RiskTerm, loss: Loss, names: Sequence[str] | None, threshold: float, request: Request
) -> Solution:
    if term.cvar_level is not None:
        loss = tail_of(loss, term.ambiguity_set, threshold, term.cvar_level)
    return solve(loss, term.ambiguity_set, names, request)


def _solution_at(
    solve: SolveFixed, term: RiskTerm, x: Array, names: Sequence[str] | None, threshold: float
) -> Solution:
    return _solution(solve, term, term.loss_at(x), names, threshold, Request())


def _as_it_is(solution: Solution) -> Solution:
    return solution


def _scale(
    term: RiskTerm, losses: Array, losses_at_origin: Array, products_size: float, value: float, threshold: float
) -> float:
    """How much of the worst case the decision and the ball can change, unless rounding hides even that."""
    weights = term.ambiguity_set.point_weights
    averaged = losses
    if term.cvar_level is not None:
        averaged = threshold + term.steepness * np.maximum(losses - threshold, 0)
    premium = value - float(weights @ averaged)
    if premium <= ROUNDING * abs(value):
        premium = 0.0
    weighted = losses[weights > 0]
    changes = weighted - losses_at_origin[weights > 0]
    # Medians, since a constant in the loss, or the height of an outlier, is nothing that a decision can change.
    size = max(premium, _typical(changes), _typical(weighted - order_statistic(weighted, 0.5)))
    whole = max(abs(value), float(weights @ np.abs(losses)))
    of_products = ROUNDING * term.steepness * products_size / TOLERANCE
    of_products = max(min(of_products, size), _SHARE_OF_ROUNDING * of_products)
    of_mean = ROUNDING * float(weights @ np.abs(averaged)) / TOLERANCE
    return max(min(size, whole) or whole, of_products + of_mean)


def _typical(values: Array) -> float:
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(order_statistic(magnitudes, 0.5)) if len(magnitudes) else 0.0


def _products_size(sampled_loss: SampledLoss) -> float:
    """The mean magnitude of the products that the loss adds up, before they cancel."""
    typical_sample = sampled_loss.ambiguity_set.mean_magnitudes
    terms = sampled_loss.loss.epigraph().terms
    return float(sum((np.abs(term.directions) @ typical_sample[term.columns]).max() for term in terms))
