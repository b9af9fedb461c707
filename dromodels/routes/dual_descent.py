"""Linear predictions where Newton's method does not serve, or falls short.

The dual is minimised from its cuts, and a mixture of the last cuts is the saddle point's plan. BFGS is quick with many
samples and coefficients. Analytic centres take more cuts, but are as exact as the certificate itself, however small the
loss and however large the coefficients.
"""

import math
from collections.abc import Iterator

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.certificate.bounds import closed_gap
from dromodels.interfaces import Candidate, Decision, Problem, Request, Route
from dromodels.losses.box_transform import stops_linear_moves
from dromodels.losses.logistic_loss import SampledLogistic
from dromodels.losses.loss import SampledLoss
from dromodels.losses.max_affine import SampledMaxAffine
from dromodels.routes.dual_cuts import HasPredictions, PricedCuts, WorstCaseCuts
from dromodels.routes.structured import STRUCTURED
from dromodels.solvers.structured.analytic_centres import AnalyticCentres
from dromodels.solvers.structured.quasi_newton import QuasiNewton

# Below this many numbers in the samples, a loss with kinks is solved sooner by its explicit dual.
_FEWEST_CELLS = 10_000
# The final plan has up to one copy of the samples for each coefficient. This many numbers take 400 MB.
_MOST_CELLS_IN_PLAN = 50_000_000
# With several classes and fewer samples for each coefficient, kinks slow BFGS so much that the explicit dual wins.
_LEAST_ROWS_A_PARAMETER = 7
# Finding centres takes about a second with the first number of coefficients, and a minute with the second.
_FEW_PARAMETERS = 25
_MOST_PARAMETERS = 80


class DualDescentRoute(Route):
    """The list of routes has it twice. Centres precede the explicit dual if the loss is curved, or else follow it."""

    def __init__(self, *, before_dual: bool) -> None:
        self.before_dual = before_dual

    def takes(self, problem: Problem, request: Request) -> bool:
        if not (isinstance(problem, HasPredictions) and request.solver in ("auto", STRUCTURED)):
            return False
        n_rows, n_columns = problem.ambiguity_set.samples.shape
        if n_rows * n_columns**2 > _MOST_CELLS_IN_PLAN:
            return False
        return self._tries_bfgs(problem) or self._tries_centres(problem, request)

    def _tries_bfgs(self, problem: HasPredictions) -> bool:
        ambiguity_set = problem.ambiguity_set
        if not self.before_dual or ambiguity_set.transport is None or problem.fixed_vector is not None:
            return False
        if not (problem.has_one_margin or _has_few_coefficients(problem)):
            return False
        sampled_loss = _without_fit(problem)
        is_smooth = problem.has_one_margin and isinstance(sampled_loss, SampledLogistic)
        if ambiguity_set.support is None:
            return is_smooth
        if not (is_smooth or (isinstance(sampled_loss, SampledMaxAffine) and _has_large_dual(ambiguity_set))):
            return False
        return sampled_loss.c_transform_within_support() is not None

    def _tries_centres(self, problem: HasPredictions, request: Request) -> bool:
        n_parameters = _n_parameters(problem)
        if request.solver != "auto" or n_parameters > _MOST_PARAMETERS:
            return False
        sampled_loss = _without_fit(problem)
        comes_first = n_parameters <= _FEW_PARAMETERS and not isinstance(sampled_loss, SampledMaxAffine)
        if comes_first != self.before_dual:
            return False
        if problem.ambiguity_set.support is None:
            return sampled_loss.why_inexact() is None
        return _needs_facets(problem) or sampled_loss.c_transform_within_support() is not None

    def candidates(self, problem: HasPredictions, request: Request) -> Iterator[Candidate]:
        problem = problem.densified()
        start = problem.zero_decision() if request.earlier is None else problem.feasible(request.earlier.decision)
        if self._tries_bfgs(problem):
            for candidate in _by_bfgs(problem, start, request):
                start = problem.feasible(candidate.decision)
                yield candidate
        if self._tries_centres(problem, request) and not request.deadline.passed:
            yield from _by_centres(problem, start, request)


def _without_fit(problem: HasPredictions) -> SampledLoss:
    return problem.loss_of(problem.zero_decision()).on(problem.ambiguity_set)


def _n_parameters(problem: HasPredictions) -> int:
    return sum(map(np.size, problem.zero_decision().values()))


def _has_few_coefficients(problem: HasPredictions) -> bool:
    samples = problem.ambiguity_set.samples
    n_parameters = _n_parameters(problem)
    fits_in_memory = math.prod(samples.shape) * n_parameters <= _MOST_CELLS_IN_PLAN
    return fits_in_memory and samples.shape[0] >= _LEAST_ROWS_A_PARAMETER * n_parameters


def _needs_facets(problem: HasPredictions) -> bool:
    sampled_loss = _without_fit(problem)
    if not (problem.has_one_margin and isinstance(sampled_loss, SampledLogistic)):
        return False
    return problem.ambiguity_set.support is not None and sampled_loss.c_transform_within_support() is None


def _has_large_dual(ambiguity_set: AmbiguitySet) -> bool:
    """It has a multiplier for each number in the samples, unless the cost is linear in the 1-norm."""
    transport = ambiguity_set.transport
    assert transport is not None
    return ambiguity_set.samples.size >= _FEWEST_CELLS and not (transport.is_linear and transport.splits_by_coordinate)


def _by_bfgs(problem: HasPredictions, start: Decision, request: Request) -> Iterator[Candidate]:
    ambiguity_set = problem.ambiguity_set
    assert ambiguity_set.transport is not None
    # Where moves can be endless, the dual is infinite below some price. So each evaluation finds its own.
    has_lowest_price = ambiguity_set.transport.is_linear and not stops_linear_moves(ambiguity_set)
    dual = (PricedCuts if ambiguity_set.is_priced and not has_lowest_price else WorstCaseCuts)(problem, start)
    descent = QuasiNewton(dual.cut_at, dual.start)
    for found in descent.mixtures(closed_gap(), request.deadline):
        yield dual.candidate(descent.best.point, found)


def _by_centres(problem: HasPredictions, start: Decision, request: Request) -> Iterator[Candidate]:
    """A solver that failed may have left a start that is worse than none."""
    kind = WorstCaseCuts
    if _needs_facets(problem):
        # Clarabel takes longer to import than most fits take to run.
        from dromodels.routes.facet_cuts import FacetCuts

        kind = FacetCuts
    dual = min((kind(problem, near) for near in (start, problem.zero_decision())), key=lambda each: each.size)
    centres = AnalyticCentres(dual.cut_at, np.zeros_like(dual.start), dual.reach)
    for found in centres.mixtures(closed_gap(), dual.least_size_at, request.deadline):
        yield dual.candidate(centres.best.point, found)
