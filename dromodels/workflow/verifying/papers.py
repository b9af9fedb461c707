"""Chooses which of the papers' own programs apply to a problem."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.convex.divergences import KL
from dromodels.models.compiling import Compiled
from dromodels.models.papers.hard_ball import state_hard_ball
from dromodels.models.papers.kl_dual import state_kl_dual
from dromodels.models.papers.regularized_regression import regularized_regression
from dromodels.models.statement import Statement
from dromodels.problems.base import ReadyProblem
from dromodels.problems.quantile import QuantileRegression
from dromodels.workflow.verifying.reading import statement_of, units_of


def paper_programs(problem: ReadyProblem, statement: Statement) -> Iterator[tuple[str, Callable[[], Compiled]]]:
    """The name of each program that applies, and a function that builds it. `statement` may be any decision's."""
    is_wasserstein = isinstance(problem.ambiguity, WassersteinBall) and statement.facets is None
    if is_wasserstein and isinstance(problem, QuantileRegression) and problem.fit_intercept:
        yield "regularized_regression", partial(_theorem_1, problem, statement)
    if not statement.has_explicit_c_transform:
        return
    is_hard = statement.movement is not None and statement.movement.penalty is None
    if isinstance(statement.divergence, KL):
        yield "kl_dual", partial(_with_decision, problem, "KL dual", state_kl_dual)
    elif is_hard and statement.divergence is None:
        yield "hard_ball", partial(_with_decision, problem, "hard ball", state_hard_ball)


def _theorem_1(problem: QuantileRegression, statement: Statement) -> Compiled:
    ball = problem.ambiguity
    assert isinstance(ball, WassersteinBall)
    samples = problem.densified().ambiguity_set.samples
    model = regularized_regression(
        samples[:, :-1],
        samples[:, -1],
        statement.weights,
        quantile=problem.quantile,
        radius=ball.radius,
        order=ball.order,
        norm=ball.norm,
        units=units_of(problem, ball.units),
    )
    return Compiled(model, [model])


def _with_decision(problem: ReadyProblem, name: str, state: Callable[[Any, Statement], None]) -> Compiled:
    model = pyo.ConcreteModel(name)
    state(model, statement_of(problem, problem.declare(model)))
    return Compiled(model, [model])
