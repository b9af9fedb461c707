"""Says what stayed open in a ready problem that is not solved, and what to try."""

import math

from dromodels.certificate.optimality import Certificate
from dromodels.interfaces import SampledProblem
from dromodels.problems.scales import wild_rows
from dromodels.results.solution import Status

# Solvers work to about 1e-9, so they misplace the mass of samples that are this much lighter than others.
_NEGLIGIBLE_WEIGHT = 1e-7


def reason(problem: SampledProblem, found: Certificate | None, solver: str, status: Status, advice: str | None) -> str:
    """The note for a solve that ended with this status."""
    if status == Status.TIME_LIMIT:
        return f"The time limit ended the solve. {_what_is_open(found)} Raise time_limit."
    why_inexact = None if found is None else found.bounds.sampled_loss.why_inexact()
    if status == Status.FEASIBLE and why_inexact is not None:
        return f"{_what_is_open(found)} {why_inexact}"
    if status == Status.FEASIBLE and not ignores_support(problem, solver):
        # A route refused the problem, and its own note gives the remedy.
        return _what_is_open(found)
    return f"{_what_is_open(found)} {_remedy(problem, found, solver, advice)}{_solver_words(found)}"


def ignores_support(problem: SampledProblem, solver: str) -> bool:
    return solver == "structured" and problem.ambiguity_set.support is not None


def _solver_words(found: Certificate | None) -> str:
    if found is None or not found.candidate.message:
        return ""
    return f" {found.candidate.solver} says: {found.candidate.message.rstrip('.')}."


def _what_is_open(found: Certificate | None) -> str:
    if found is None:
        return "No solver returned a decision."
    bounds = found.bounds
    if not found.knows_worst_case and bounds.upper == math.inf:
        return f"The worst case is known only to be at least {bounds.lower:.10g}."
    if not found.knows_worst_case:
        return f"The worst case is known only to lie between {bounds.lower:.10g} and {bounds.upper:.10g}."
    if math.isfinite(found.gap):
        return f"The decision guarantees this value, but is proved to be the best only to a gap of {found.gap:.1e}."
    return "The decision guarantees this value, but nothing proves that it is the best."


def _remedy(problem: SampledProblem, found: Certificate | None, solver: str, advice: str | None) -> str:
    ambiguity_set = problem.ambiguity_set
    if ignores_support(problem, solver):
        return "The structured solver ignores the support, which binds here. Use solver='auto'."
    if solver != "auto":
        return "Use solver='auto', which goes on to the other solvers."
    is_wild = wild_rows(ambiguity_set.samples, ambiguity_set.point_weights)
    if is_wild.any():
        return f"Row {is_wild.argmax()} holds a value far beyond the others in its column. Correct it or drop the row."
    is_bounded = found is not None and found.knows_worst_case
    if is_bounded and advice is not None:
        return advice
    weights = ambiguity_set.weights[ambiguity_set.rows]
    if weights.min() < _NEGLIGIBLE_WEIGHT * weights.max():
        return "Some weights are negligible beside the others. Set them to 0."
    return (
        "The solvers could get no closer. Drop columns that nearly repeat others, give the ball units if columns "
        "differ in scale, or try a ball of norm 1, 2 or infinity without a support."
    )
