"""Newton-type methods for a loss that is a function of one margin a sample."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dromodels.convex.norms import Norm
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, Problem, Request, SampledProblem
from dromodels.routes.structured import STRUCTURED, StructuredRoute
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.saddle import has_formula, is_structured, saddles, takes_any_norm
from dromodels.solvers.structured.saddle_plan import plan_of


class HasMargins(SampledProblem):
    """The decision is a vector and then a number. If `fixed_vector` is set, the vector is fixed at it."""

    fixed_vector: Array | None = None

    @property
    def has_one_margin(self) -> bool:
        """Whether each sample's loss is a function of a single margin, and finite without the support."""
        return True

    @abstractmethod
    def margins(self) -> Margins:
        """The problem on all samples, for the structured solvers."""

    def move_directions(self, direction: Array) -> tuple[Array, Array]:
        """The directions in which margins rise, and the number of the one that each sample takes."""
        n_columns = self.ambiguity_set.samples.shape[1]
        return direction[None, :n_columns], np.zeros(len(self.ambiguity_set.rows), np.intp)


class MarginRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        if not (isinstance(problem, HasMargins) and problem.has_one_margin and is_structured(problem.ambiguity_set)):
            return False
        transport = problem.ambiguity_set.transport
        has_epigraph = transport is None or transport.norm.order == 2 or transport.norm.is_polyhedral
        return has_epigraph or takes_any_norm(problem.margins(), problem.ambiguity_set)

    def candidates(self, problem: HasMargins, request: Request) -> Iterator[Candidate]:
        ambiguity_set = problem.ambiguity_set
        whole = problem.margins().take(ambiguity_set.active)
        margins = whole if problem.fixed_vector is None else _with_vector_held(whole, problem.fixed_vector)
        for saddle in saddles(margins, ambiguity_set, request.deadline, _parameters(problem, margins, request.start)):
            if problem.fixed_vector is not None:
                slopes = whole.slopes_at(problem.fixed_vector)
                saddle = saddle._replace(direction=None if whole.norm is None else whole.norm.steepest(slopes))
            yield candidate_of(problem, margins, saddle)


def candidate_of(problem: HasMargins, margins: Margins, saddle: Saddle) -> Candidate:
    ambiguity_set = problem.ambiguity_set
    moves = (None, ambiguity_set.rows) if saddle.direction is None else problem.move_directions(saddle.direction)
    plan = plan_of(saddle, margins, ambiguity_set, *moves)
    vector = saddle.theta[: margins.n_features] if problem.fixed_vector is None else problem.fixed_vector
    number = saddle.theta[-1] if margins.has_intercept else 0.0
    decision = dict(zip(problem.axes, (vector, number), strict=True))
    return Candidate(decision, STRUCTURED, plan, saddle.price, plan.attained and has_formula(margins, ambiguity_set))


def _with_vector_held(margins: Margins, vector: Array) -> Margins:
    """The margins as functions of the number alone."""
    norm = None if margins.norm is None else Norm(1, np.array([margins.gain(vector)]))
    targets = margins.targets - margins.features @ vector
    return replace(margins, features=margins.features[:, :0], targets=targets, norm=norm, allocations=None)


def _parameters(problem: HasMargins, margins: Margins, decision: Decision | None) -> Array | None:
    if decision is None:
        return None
    vector, number = (decision[name] for name in problem.axes)
    return np.append(vector[: margins.n_features], number)[: margins.n_parameters]
