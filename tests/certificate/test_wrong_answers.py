"""A certificate must fail when it is given something wrong."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

import dromodels as dm
from dromodels.certificate.bounds import Prices, WorstCaseBounds, checked_distribution, upper_bound
from dromodels.interfaces import Request
from dromodels.routes.listing import ROUTES
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from tests.helpers import BALLS, REFERENCE, balls, classification_data, close, random_loss, regression_data, solved

PROBLEMS = {
    "plain": dm.QuantileRegression(*regression_data(0), quantile=0.7, ambiguity=dm.WassersteinBall(0)),
    "robust": dm.QuantileRegression(*regression_data(0), quantile=0.7, ambiguity=dm.WassersteinBall(0.1, 2)),
    "logistic": dm.Classification(*classification_data(0), loss_function="logistic", ambiguity=BALLS["KL"]),
    "hinge": dm.Classification(
        *classification_data(0), loss_function="hinge", ambiguity=BALLS["order 2"], coef_bound=2
    ),
    "portfolio": dm.load(REFERENCE / "portfolio_p2.dat"),
    "newsvendor": dm.load(REFERENCE / "newsvendor_items_p2.dat"),
}


def certified(problem, candidate, monkeypatch):
    for route in ROUTES:
        monkeypatch.setattr(route, "candidates", lambda *_: iter([candidate]))
    return dm.solve(problem)


def first_candidate(problem):
    route = next(route for route in ROUTES if route.takes(problem, Request()))
    return next(route.candidates(problem, Request()))


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_perturbed_decision_fails(name, monkeypatch):
    problem, optimum, candidate = PROBLEMS[name], solved(PROBLEMS[name]).value, first_candidate(PROBLEMS[name])
    assert certified(problem, candidate, monkeypatch).status == "optimal"
    key, vector = next(iter(candidate.decision.items()))
    moved = candidate.decision | {key: vector + 0.02 * np.abs(vector).max() * (np.arange(len(vector)) == 0)}
    solution = certified(problem, replace(candidate, decision=moved), monkeypatch)
    assert solution.status == "inaccurate"
    assert solution.lower <= optimum <= solution.upper


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_worst_case_of_a_poor_decision_does_not_prove_it_optimal(name, monkeypatch):
    problem, optimum, candidate = PROBLEMS[name], solved(PROBLEMS[name]).value, first_candidate(PROBLEMS[name])
    other = problem.changed(weights=np.random.default_rng(0).random(len(problem.ambiguity_set.weights)))
    solution = certified(problem, replace(first_candidate(other), price=candidate.price), monkeypatch)
    assert solution.status == "inaccurate"
    assert solution.lower <= optimum <= solution.upper


def searched(ball, support=None):
    problem = dm.FixedLoss(*random_loss(0), ambiguity=ball, support=support)
    sampled_loss = problem.loss_of({}).on(problem.ambiguity_set)
    search = MultiplierSearch(sampled_loss, sampled_loss.c_transform())
    return sampled_loss, search.prices, search.plan()


@pytest.mark.parametrize("ball", balls("order 1, norm 1", "order 2", "order inf, norm 3", "KL", "Burg, quadratic"))
def test_a_distribution_outside_the_ball_fails(ball):
    sampled_loss, prices, plan = searched(ball)
    assert checked_distribution(sampled_loss, plan) is not None
    too_far = searched(ball.with_radius(ball.radius * 1.0001))[2]
    for wrong in (too_far, replace(plan, mass=plan.mass * 1.0001), replace(plan, origins=0 * plan.origins)):
        assert checked_distribution(sampled_loss, wrong) is None
    assert checked_distribution(sampled_loss, sampled_loss.ambiguity_set.repaired(too_far)) is not None
    assert WorstCaseBounds(sampled_loss, upper_bound(sampled_loss.c_transform(), prices), None).gap == np.inf


def test_a_distribution_outside_the_support_fails():
    sampled_loss, _, plan = searched(dm.WassersteinBall(2, 2), dm.Box(-1, 1))
    assert checked_distribution(sampled_loss, plan) is None


@pytest.mark.parametrize("ball", balls("order 1, norm 1", "order 2", "KL", "Burg, quadratic"))
def test_a_wrong_multiplier_fails(ball):
    sampled_loss, prices, plan = searched(ball)

    def is_closed(prices):
        upper = upper_bound(sampled_loss.c_transform(), prices)
        return WorstCaseBounds(sampled_loss, upper, checked_distribution(sampled_loss, plan)).gap <= 1e-6

    assert is_closed(prices)
    wrong = [Prices(factor * prices.of_budget, prices.shift) for factor in (-1, 0.9, 1.1)]
    wrong += [Prices(prices.of_budget, prices.shift + 0.1)] * (sampled_loss.ambiguity_set.divergence is not None)
    assert not any(is_closed(each) for each in wrong)


def test_solutions_are_immutable_and_pickle():
    solution = solved(PROBLEMS["robust"])
    for twin in (pickle.loads(pickle.dumps(solution)), copy.deepcopy(solution)):
        assert repr(twin) == repr(solution)
        assert twin.decision["coef"]["x1"] == solution.decision["coef"][1]
        assert twin.distribution.to_frame().equals(solution.distribution.to_frame())
    with pytest.raises(FrozenInstanceError):
        solution.value = 0
    with pytest.raises(TypeError):
        solution.decision["intercept"] = 0
    with pytest.raises(ValueError, match="read-only"):
        solution.decision["coef"][0] = 0


def test_changing_the_callers_array_changes_nothing():
    x, y = regression_data(0)
    solution = solved(dm.QuantileRegression(x, y, quantile=0.7, ambiguity=dm.WassersteinBall(0.1, 2)))
    before = solution.distribution.points.sum()
    x[:] = 0
    assert solution.distribution.points.sum() == close(before, 0)
