"""`optimal` rests on a bound over all decisions, and every other status has a reason."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.models import layout
from dromodels.routes.explicit_dual import ExplicitDualRoute
from tests.helpers import DATA, classification_data, close, regression_data, solved

PLAIN = dm.WassersteinBall(0)


def separable(shape):
    """Classes that only coefficients beyond 1e12 separate, so that the infimum of either loss is 0."""
    rng = np.random.default_rng(0)
    signs = np.resize([-1.0, 1.0], 40)
    if shape == "narrow margin":
        return signs * np.r_[np.full(4, 1e-12), rng.uniform(0.5, 2, 36)], signs
    common = rng.normal(size=40)
    return np.c_[common, common + 1.5e-12 * signs], signs


@pytest.mark.parametrize("loss_function", ["hinge", "logistic"])
@pytest.mark.parametrize("shape", ["narrow margin", "nearly equal columns"])
def test_a_fit_that_far_larger_coefficients_beat_is_not_optimal(loss_function, shape):
    x, signs = separable(shape)
    solution = dm.solve(dm.Classification(x, signs, loss_function=loss_function, ambiguity=PLAIN), "structured")
    assert solution.lower <= 1e-12
    assert solution.status != "optimal" or solution.value <= 1e-9


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5])
def test_instances_in_which_few_atoms_carry_a_gradient_are_proved(number):
    problem = dm.load(DATA / "hard" / f"few_gradients_{number}.dat")
    assert solved(problem).value == close(dm.solve(problem, "clarabel").value, 1e-5)


def test_an_unproved_classifier_is_told_to_bound_its_coefficients(monkeypatch):
    x, signs = separable("narrow margin")
    problem = dm.Classification(x, signs, loss_function="hinge", ambiguity=PLAIN)
    monkeypatch.setattr(ExplicitDualRoute, "candidates", lambda *_: iter([]))
    solution = dm.solve(problem)
    assert solution.status == "inaccurate"
    assert "proved to be the best only to a gap of 1.0e+00" in solution.notes[-1]
    assert solution.notes[-1].endswith("Set coef_bound.")
    assert solved(dm.Classification(x, signs, loss_function="hinge", ambiguity=PLAIN, coef_bound=10))


def test_a_binding_support_names_the_solver_that_takes_it():
    x, y = classification_data(1, 20, 2)
    x = np.clip(3 * x, -1, 1)
    problem = dm.Classification(
        x, y, loss_function="hinge", ambiguity=dm.WassersteinBall(0.4, 2), support=dm.Box(-1, 1)
    )
    solution = dm.solve(problem, "structured")
    assert solution.status == "feasible"
    assert solution.notes[-1].endswith("ignores the support, which binds here. Use solver='auto'.")


def test_no_decision_has_a_reason(monkeypatch):
    monkeypatch.setattr(ExplicitDualRoute, "candidates", lambda *_: iter([]))
    solution = dm.solve(dm.QuantileRegression(*regression_data(0), quantile=0.5, ambiguity=PLAIN), "highs")
    assert solution.notes == ("No solver returned a decision. Use solver='auto', which goes on to the other solvers.",)


@pytest.mark.parametrize("height", [0, 1e12], ids=["plain", "with an outlier"])
def test_no_program_is_built_after_the_time_limit(monkeypatch, height):
    x, y = regression_data(0)
    y[0] += height
    monkeypatch.setattr(ExplicitDualRoute, "candidates", None)
    problem = dm.QuantileRegression(x, y, quantile=0.7, ambiguity=dm.WassersteinBall(0.1, 2))
    solution = dm.verify(problem, time_limit=0)
    assert solution.status == "time_limit"
    assert solution.lower <= solved(problem).value <= solution.upper
    assert all(note.endswith("Raise time_limit.") for note in solution.notes[-2:])


def test_a_guarantee_is_feasible_if_the_program_that_could_improve_it_is_too_large(monkeypatch):
    returns = np.random.default_rng(0).normal(0.01, 0.05, (30, 3))
    ball = dm.WassersteinBall(0.5, 1, 1)
    problem = dm.Portfolio(returns, risk_aversion=1, cvar_level=0.8, ambiguity=ball, support=dm.Box([-0.2, -0.5, -1]))
    optimum = solved(problem).value
    monkeypatch.setattr(layout, "MOST_COEFFICIENTS", 10)
    solution = dm.solve(problem)
    assert solution.status == "feasible"
    assert solution.lower < optimum < solution.upper
    assert "the limit is 10. Use fewer samples" in solution.notes[-1]
    assert "could get no closer" not in " ".join(solution.notes)
