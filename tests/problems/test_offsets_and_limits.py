"""Large offsets and loose limits change neither the verdict nor the decision."""

from dataclasses import replace

import numpy as np
import pytest

import dromodels as dm
from tests.helpers import classification_data, close, quantile_regression_by_lp, regression_data, solved

UNIX = 1.7e9
BALLS = {
    "order 1": dm.WassersteinBall(0.1, 1, 2),
    "norm 3": dm.WassersteinBall(0.1, 2, 3),
    "kl": dm.DivergenceBall(0.05, dm.KL()),
    "total variation": dm.DivergenceBall(0.05, dm.TotalVariation()),
}


def on_grid(values):
    """Values that an offset of up to 1e12 does not round."""
    return np.round(values * 1024) / 1024


X, Y = map(on_grid, regression_data(0, 25, 2))
LABELS = classification_data(0, 25, 2)[1]


@pytest.mark.parametrize("offset", [UNIX, 1e12])
@pytest.mark.parametrize("ball", BALLS.values(), ids=BALLS)
class TestOffsets:
    def test_regression(self, ball, offset):
        for kind in (dm.QuantileRegression, dm.FixedDesign):
            expected = solved(kind(X, Y, quantile=0.7, ambiguity=ball))
            found = solved(kind(X + np.array([offset, 0]), Y - offset, quantile=0.7, ambiguity=ball))
            assert found.value == close(expected.value)
            assert np.asarray(found.decision["coef"]) == close(np.asarray(expected.decision["coef"]), 1e-3)

    def test_classification(self, ball, offset):
        expected = solved(dm.Classification(X, LABELS, loss_function="hinge", ambiguity=ball))
        found = solved(dm.Classification(X + offset, LABELS, loss_function="hinge", ambiguity=ball))
        assert found.value == close(expected.value)

    def test_newsvendor(self, ball, offset):
        def problem(offset):
            options = {"holding": [0.7, 1.1], "shortage": [2, 3], "support": dm.Box(0), "ambiguity": ball}
            return dm.Newsvendor(X + offset, capacity=2 * offset + 0.25, **options)

        expected = solved(problem(16))
        found = solved(problem(offset))
        assert found.value == close(expected.value)
        assert found.decision["quantities"] - offset == close(expected.decision["quantities"] - 16, 2e-3)

    def test_portfolio(self, ball, offset):
        expected = solved(dm.Portfolio(X, risk_aversion=2, cvar_level=0.7, ambiguity=ball))
        found = solved(dm.Portfolio(X + offset, risk_aversion=2, cvar_level=0.7, ambiguity=ball))
        assert np.asarray(found.decision["allocation"]) == close(np.asarray(expected.decision["allocation"]), 1e-3)
        assert found.value + 3 * offset == close(expected.value, 2e-3)

    def test_fixed_loss(self, ball, offset):
        def value(offset):
            loss = dm.MaxAffine([[0, 0], [1, 2]], [0, -3 * offset])
            box = dm.Box(None, X.max(axis=0) + offset)
            return solved(dm.FixedLoss(loss, X + offset, ambiguity=ball, support=box)).value

        assert value(offset) == close(value(0))


def test_start_and_end_times_without_an_intercept():
    start = UNIX + 64 * X[:, 0]
    duration = 8 + X[:, 1]
    problem = dm.QuantileRegression(
        np.c_[start, start + duration], duration + Y, quantile=0.5, ambiguity=dm.WassersteinBall(0), fit_intercept=False
    )
    # The start time is a constant to seven digits, so it acts as an intercept.
    assert solved(problem).value == close(quantile_regression_by_lp(duration[:, None], Y, 0.5), 1e-5)


def test_verify_states_its_programs_without_the_offset():
    assert dm.verify(dm.Portfolio(X + UNIX, risk_aversion=2, cvar_level=0.7, ambiguity=BALLS["kl"])).verified
    assert dm.verify(dm.Newsvendor(X + UNIX, holding=1, shortage=3, ambiguity=BALLS["kl"])).verified


@pytest.mark.parametrize("limit", [1e15, 1e30])
@pytest.mark.parametrize("ball", BALLS.values(), ids=BALLS)
@pytest.mark.parametrize("name", ["capacity", "coef_bound", "box", "polyhedron"])
def test_a_loose_limit(name, ball, limit):
    newsvendor = dm.Newsvendor(np.abs(X), holding=1, shortage=[2, 3], ambiguity=ball, support=dm.Box(0))
    classifier = dm.Classification(X, LABELS, loss_function="hinge", ambiguity=ball)
    problem, fields = {
        "capacity": (newsvendor, {"capacity": limit}),
        "coef_bound": (classifier, {"coef_bound": limit}),
        "box": (classifier, {"support": dm.Box(-limit, limit)}),
        "polyhedron": (newsvendor, {"support": dm.Polyhedron([[-1, 0], [1, 1], [0, -1]], [0, limit, 0])}),
    }[name]
    assert solved(replace(problem, **fields)).value == close(solved(problem).value)


def test_a_supremum_that_is_only_approached_fits_within_a_loose_box():
    problem = dm.Classification(X, LABELS, loss_function="logistic", ambiguity=BALLS["order 1"])
    found = solved(replace(problem, support=dm.Box(-1e8, 1e8), coef_bound=1e30), "structured")
    assert found.value == close(solved(problem).value)
    assert np.abs(found.distribution.points).max() <= 1e8


def test_a_large_limit_that_binds_is_kept():
    x = np.array([-1, -1e-6, 1e-6, 1])
    problem = dm.Classification(x, x > 0, loss_function="hinge", ambiguity=dm.WassersteinBall(0), coef_bound=5e5)
    assert solved(problem).value == close((1 - 5e5 * 1e-6) / 2)


def test_a_portfolio_of_cash_is_certified_at_a_value_of_zero():
    solution = solved(dm.Portfolio(np.c_[X, np.zeros(25)], risk_aversion=5, cvar_level=0.9, ambiguity=BALLS["kl"]))
    assert [*solution.decision["allocation"], solution.value] == close([0, 0, 1, 0])
