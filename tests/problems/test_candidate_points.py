"""With a `CandidateCost` the table's rows are points, and each sample stands on its first one of cost 0."""

from functools import partial

import numpy as np
import pytest

import dromodels as dm
from tests.helpers import close, solved

POINTS = np.random.default_rng(0).normal(3, 1, (6, 2))
Y = np.random.default_rng(1).normal(size=6)
PROBLEMS = {
    "fixed loss": partial(dm.FixedLoss, dm.MaxAffine([[1, 2], [3, -1]], [0, 1]), POINTS),
    "portfolio": partial(dm.Portfolio, POINTS, risk_aversion=1, cvar_level=0.5),
    "newsvendor": partial(dm.Newsvendor, POINTS, holding=1, shortage=2),
    "quantile regression": partial(dm.QuantileRegression, POINTS[:, :1], Y, quantile=0.3),
    "fixed design": partial(dm.FixedDesign, POINTS[:, :1], Y, quantile=0.3),
}
# The origins, the costs, and the point on which each sample stands.
CANDIDATES = {
    "more points than samples": ([0, 0, 1, 1, 2, 2], [1, 0, 0, 2, 0.5, 0], [1, 2, 5]),
    "as many, in another order": ([2, 0, 1, 5, 3, 4], [0] * 6, [1, 2, 0, 4, 5, 3]),
}


@pytest.mark.parametrize("candidates", CANDIDATES)
@pytest.mark.parametrize("kind", PROBLEMS)
def test_candidates_agree_with_the_cost_matrix_that_they_stand_for(kind, candidates):
    origins, costs, own_points = CANDIDATES[candidates]
    weights = np.arange(1, len(own_points) + 1)
    problem = PROBLEMS[kind](ambiguity=dm.TransportBall(0.2, dm.CandidateCost(origins, costs)), weights=weights)

    matrix = np.where(np.eye(6), 0, np.inf)
    matrix[np.take(own_points, origins), np.arange(6)] = costs
    ball = dm.TransportBall(0.2, dm.MatrixCost(matrix))
    twin = PROBLEMS[kind](ambiguity=ball, weights=np.bincount(own_points, weights, 6))

    solution = solved(problem)
    decision = problem.as_decision(solution)
    assert solution.value == close(solved(twin).value)
    assert problem.score(decision) == close(twin.score(decision))


def test_a_plot_draws_each_sample_on_its_own_point():
    origins, costs, own_points = CANDIDATES["more points than samples"]
    solution = solved(PROBLEMS["fixed loss"](ambiguity=dm.TransportBall(0.2, dm.CandidateCost(origins, costs))))
    ax = dm.plots.worst_case(solution, dm.plots.blank())
    (samples,) = (each for each in ax.collections if each.get_label() == "samples")
    assert set(map(tuple, samples.get_offsets().tolist())) == set(map(tuple, POINTS[own_points].tolist()))


@pytest.mark.parametrize(
    "cost",
    [
        dm.CandidateCost([0, 1, 1, 2], [0, 0, 1, 0]),
        dm.MatrixCost([[0, 9, 9, 9], [9, 0, 1, 9], [9, 9, 0, 9], [9, 9, 9, 0]]),
    ],
    ids=["candidates", "matrix"],
)
def test_the_classifier_keeps_equal_rows_apart_when_their_costs_differ(cost):
    x = np.array([[1.0], [1.0], [-2.0], [-1.0]])
    y = [1, 1, 1, 0]
    options = {"loss_function": "logistic", "ambiguity": dm.TransportBall(0.1, cost), "coef_bound": 3}
    fitted = dm.RobustClassifier(**options).fit(x, y)
    assert fitted.solution_.value == close(solved(dm.Classification(x, y, **options)).value)
