"""The routes for a loss that is a sum over items. The first is a search over the price, with a sort at each."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Polyhedron
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NoTransport
from dromodels.certificate.bounds import closed_gap
from dromodels.convex.divergences import TotalVariation
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Problem, Request, Route, SampledProblem
from dromodels.losses.max_affine import FEW_PIECES, SampledCoupledMaxima, n_multiplied
from dromodels.losses.pieces import Pieces
from dromodels.losses.side_products import on_multiplied_pieces
from dromodels.losses.side_transform import has_sides
from dromodels.routes.structured import STRUCTURED, StructuredRoute
from dromodels.solvers.structured.coupled_newsvendor import CoupledNewsvendor
from dromodels.solvers.structured.newsvendor import NewsvendorSolver, splits_by_item
from dromodels.solvers.structured.reweighted_newsvendor import ReweightedNewsvendor

# With fewer demands, or fewer samples for each item, the explicit dual is as quick as a descent.
_FEWEST_CELLS = 3000
_SAMPLES_AN_ITEM = 4
# Total variation leaves mass on the highest losses only. Up to this many demands there, the simplex method goes first.
_SHORT_TAIL = 10_000
# With more items its rows are too dense.
_MOST_ITEMS_IN_TAIL = 100


class HasItems(SampledProblem):
    """The decision is a quantity of each item. Each unit over or under its demand has a cost."""

    holding: Array
    shortage: Array
    capacity: float | None

    @abstractmethod
    def item_losses(self, quantities: Array) -> list[Pieces]: ...


def _data_of(problem: HasItems) -> tuple[AmbiguitySet, Array, float]:
    capacity = np.inf if problem.capacity is None else problem.capacity
    return problem.ambiguity_set, np.array([-problem.holding, problem.shortage]), capacity


def _any_losses(problem: HasItems) -> list[Pieces]:
    return problem.item_losses(np.zeros(len(problem.holding)))


def _has_many_pieces(problem: HasItems) -> bool:
    return n_multiplied(_any_losses(problem), problem.ambiguity_set) > FEW_PIECES


class NewsvendorRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        return isinstance(problem, HasItems) and splits_by_item(problem.ambiguity_set)

    def candidates(self, problem: HasItems, request: Request) -> Iterator[Candidate]:
        quantities, plan, price = NewsvendorSolver(*_data_of(problem)).solve(request.deadline)
        decision = dict.fromkeys(problem.axes, quantities)
        yield Candidate(decision, STRUCTURED, plan, price, is_tidy=True, heeds_support=True)


class ReweightedItemsRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        if not (isinstance(problem, HasItems) and isinstance(problem.ambiguity_set.transport_stage, NoTransport)):
            return False
        n_samples, n_items = problem.ambiguity_set.samples.shape
        is_tall = n_samples * n_items >= _FEWEST_CELLS and n_samples >= _SAMPLES_AN_ITEM * n_items
        return is_tall and problem.ambiguity_set.divergence is not None

    def candidates(self, problem: HasItems, request: Request) -> Iterator[Candidate]:
        ambiguity_set = problem.ambiguity_set
        methods = [_by_descent]
        if isinstance(ambiguity_set.divergence, TotalVariation) and len(problem.holding) <= _MOST_ITEMS_IN_TAIL:
            is_tail_short = (1 - ambiguity_set.budget) * ambiguity_set.samples.size <= _SHORT_TAIL
            methods = [_by_simplex, _by_descent] if is_tail_short else [_by_descent, _by_simplex]
        for method in methods:
            for quantities, plan in method(problem, request.deadline):
                yield Candidate(dict.fromkeys(problem.axes, quantities), STRUCTURED, plan)


def _by_descent(problem: HasItems, deadline: Deadline) -> Iterator[tuple[Array, TransportPlan]]:
    return ReweightedNewsvendor(*_data_of(problem)).saddle_points(closed_gap(), deadline)


def _by_simplex(problem: HasItems, deadline: Deadline) -> Iterator[tuple[Array, TransportPlan]]:
    # HiGHS takes longer to import than most descents take to finish.
    from dromodels.solvers.structured.tail_newsvendor import TailNewsvendor

    if found := TailNewsvendor(*_data_of(problem), deadline).saddle_point(closed_gap()):
        yield found


class SidesRoute(StructuredRoute):
    """Where a move ties the items together, or the samples are reweighted as well as moved."""

    def fits(self, problem: Problem) -> bool:
        if not isinstance(problem, HasItems) or splits_by_item(problem.ambiguity_set):
            return False
        is_large = problem.ambiguity_set.samples.size >= _FEWEST_CELLS or _has_many_pieces(problem)
        return is_large and has_sides(_any_losses(problem), problem.ambiguity_set)

    def candidates(self, problem: HasItems, request: Request) -> Iterator[Candidate]:
        is_multiplied_out = problem.loss_of(problem.zero_decision()).n_terms == 1
        stage = problem.ambiguity_set.transport_stage
        descent = CoupledNewsvendor(*_data_of(problem))
        for quantities, plan, price in descent.saddle_points(closed_gap(), request.deadline):
            restated = on_multiplied_pieces(plan) if is_multiplied_out else plan
            yield Candidate(dict.fromkeys(problem.axes, quantities), STRUCTURED, restated, price)
            # A finer answer without a polyhedron is no nearer to the one within it.
            if isinstance(problem.ambiguity_set.support, Polyhedron) and not stage.allows(plan):
                return


class CoupledItemsRoute(Route):
    """Where the descent on many items falls short, the newsvendor is solved as a model with one block."""

    def takes(self, problem: Problem, request: Request) -> bool:
        if not (request.solver in ("auto", STRUCTURED) and isinstance(problem, HasItems) and _has_many_pieces(problem)):
            return False
        return request.earlier is None or not _is_out_of_reach(problem, request.earlier)

    def candidates(self, problem: HasItems, request: Request) -> Iterator[Candidate]:
        # Pyomo takes longer to import than the other routes take to finish.
        from dromodels.routes.coupled_maxima import coupled_candidates

        yield from coupled_candidates(problem, lambda decision: problem.item_losses(decision["quantities"]), request)
        # Where the gap stays open, the orders from the descent may guarantee more, and now have a better lower bound.
        if request.earlier is not None:
            yield request.earlier


def _is_out_of_reach(problem: HasItems, found: Candidate) -> bool:
    """Whether the descent met knapsack problems too hard for it, which a model would take far longer to give up on."""
    sampled_loss = problem.loss_of(found.decision).on(problem.ambiguity_set)
    if not isinstance(sampled_loss, SampledCoupledMaxima) or found.price is None:
        return False
    if not sampled_loss.is_beyond_recourse:
        return False
    descent = CoupledNewsvendor(*_data_of(problem))
    return descent.margin_of_error(found.decision["quantities"], found.price) > closed_gap()
