"""Quantile regression: published fits, the closed forms, and hard tables."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dromodels as dm
from benchmarks import data
from dromodels.convex.two_piece import TwoPiece
from dromodels.problems.linear import LinearModel
from dromodels.workflow.verifying.formulas import closed_form
from dromodels.workflow.verifying.reading import statement_of
from tests.helpers import (
    check_loss,
    close,
    quantile_regression_by_lp,
    regression_data,
    solved,
    table,
    wasserstein_distance,
)

TOY_X, TOY_Y = np.arange(5.0), np.array([0.0, 3, 3, 7, 8])


def by_formula(stated, decision):
    return closed_form(statement_of(stated, stated.as_decision(decision)))


def problem(x, y, quantile=0.5, radius=0.0, order=2, norm=2, units=None, **options):
    return dm.QuantileRegression(
        x, y, quantile=quantile, ambiguity=dm.WassersteinBall(radius, order, norm, units), **options
    )


def fit(*args, **kwargs):
    solution = solved(problem(*args, **kwargs))
    return [solution.decision["intercept"], *solution.decision["coef"]]


def on_residuals(residuals, quantile, radius, order, weights=None):
    """The worst case of these residuals, which the search, the closed form and the dual must agree on."""
    stated = problem(np.zeros((len(residuals), 0)), residuals, quantile, radius, order, weights=weights)
    decision = {"coef": [], "intercept": 0}
    solution = dm.evaluate(stated, decision)
    assert solution.status == "optimal"
    assert by_formula(stated, decision) == close(solution.value, 1e-8)
    assert dm.evaluate(stated, decision, solver="clarabel").value == close(solution.value)
    return solution


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6, 1e9, 1e12])
@pytest.mark.parametrize("solver", ["structured", "highs"])
def test_published_engel_median(scale, solver):
    x, y = table("engel", "foodexp")
    decision = solved(problem(x * scale, y * scale), solver).decision
    assert decision["coef"]["income"] == pytest.approx(0.5601806, abs=6e-8)
    assert decision["intercept"] / scale == pytest.approx(81.4822474, abs=2e-7)


@pytest.mark.parametrize(
    ("quantile", "slope", "at_mean"),
    [
        (0.05, 0.343, 462.223),
        (0.25, 0.474, 561.277),
        (0.5, 0.56, 631.845),
        (0.75, 0.644, 695.123),
        (0.95, 0.709, 760.745),
    ],
)
def test_published_engel_quantiles(quantile, slope, at_mean):
    x, y = table("engel", "foodexp")
    intercept, coef = fit(x, y, quantile)
    assert [coef, intercept + coef * x["income"].mean()] == pytest.approx([slope, at_mean], abs=6e-4)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("quantile", "published"),
    [(0.5, [-39.68985507, 0.83188406, 0.57391304, -0.06086957]), (0.75, [-54.18965517, 0.87068966, 0.98275862, 0])],
)
def test_published_stackloss(scale, quantile, published):
    x, y = table("stackloss", "stackloss")
    assert np.divide(fit(x * scale, y * scale, quantile), [scale, 1, 1, 1]) == pytest.approx(published, abs=2e-8)


@pytest.mark.parametrize("order", [1 + 1e-12, 1.0001, 1.001, 1.63, 2, 200, 1e6])
@pytest.mark.parametrize("quantile", [0.01, 0.2, 0.5, 0.9])
def test_constants_match_the_printed_forms_in_high_precision(order, quantile):
    with mpmath.workdps(60):
        a, q = mpmath.mpf(quantile), order / (mpmath.mpf(order) - 1)
        constant = (a**q * (1 - a) + a * (1 - a) ** q) ** (1 / q)
        shift = (a**q - (1 - a) ** q) * constant ** (1 - q) / q
    theorem = TwoPiece(quantile - 1, quantile, 1 - quantile, order)
    assert [theorem.constant, theorem.shift] == pytest.approx([float(constant), float(shift)], rel=1e-12)


@pytest.mark.parametrize(
    ("order", "constant", "shift"), [(1, 0.9, 0), (1.0001, 0.899793, 0.000899703), (np.inf, 0.18, 0.8)]
)
def test_constants_at_extreme_orders(order, constant, shift):
    stated = problem(TOY_X, TOY_Y, 0.9, 1, order)
    assert [stated.penalty_constant, stated.intercept_shift([0])] == pytest.approx([constant, shift], rel=1e-6)


def test_the_shift_peaks_between_the_extreme_orders():
    orders = np.arange(1.5, 1.8, 0.01)
    shifts = [problem(TOY_X, TOY_Y, 0.9, 1, order).intercept_shift([0]) for order in orders]
    assert [orders[np.argmax(shifts)], max(shifts)] == pytest.approx([1.63, 1.398], abs=6e-4)


@pytest.mark.parametrize(("radius", "order"), [(100, 200), (0.01, 200), (3, 1e4), (3, 1.0001)])
def test_no_overflow_at_extreme_orders(radius, order):
    stated = problem(TOY_X, TOY_Y, 0.7, radius, order)
    decision = {"coef": [1.5], "intercept": 0.3}
    assert dm.evaluate(stated, decision).value == close(by_formula(stated, decision), 1e-8)
    solution = solved(stated)
    assert solution.value == close(by_formula(stated, solution.decision), 1e-8)


@pytest.mark.parametrize(("order", "naive"), [(2, 0.3), (np.inf, 0.18)])
def test_loss_plus_penalty_is_not_the_worst_case_at_a_given_intercept(order, naive):
    assert on_residuals([0.0], 0.9, 1, order).value == close(0.9)
    assert problem(TOY_X, TOY_Y, 0.9, 1, order).penalty_constant == close(naive)


@pytest.mark.parametrize(
    ("order", "norm", "value"), [(2, 2, 0.44494), (2, 1, 0.42330), (2, np.inf, 0.51495), (np.inf, 2, 0.42783)]
)
def test_the_worst_case_on_the_toy_data_splits_ties(order, norm, value):
    stated = problem(TOY_X, TOY_Y, 0.7, 0.2, order, norm)
    decision = {"coef": [2], "intercept": 1 + stated.intercept_shift([2])}
    found = dm.evaluate(stated, decision).distribution
    residuals = found.points[:, 1] - 2 * found.points[:, 0] - decision["intercept"]
    assert found.probabilities @ check_loss(residuals, 0.7) == pytest.approx(value, abs=6e-6)
    assert wasserstein_distance(found, np.c_[TOY_X, TOY_Y], order, norm) <= 0.2 * (1 + 1e-9)
    if order == 2:
        assert found.probabilities[residuals > 0].sum() == close(0.3, 1e-4)


def test_the_regularized_fit_is_beside_the_robust_one():
    stated = problem(TOY_X, TOY_Y, 0.7, 0.2)
    solution, regularized = solved(stated), stated.regularized_fit()
    assert solution.value == pytest.approx(0.44494, abs=6e-6)
    assert [*regularized["coef"], regularized["intercept"]] == close([2, 1])
    assert solution.decision["intercept"] == close(1 + 0.2 * np.sqrt(5) * 0.4 / (2 * np.sqrt(0.21)))


def test_the_top_event_is_filled_from_the_largest_residual():
    assert solved(problem(np.zeros((3, 0)), [0, 1, 2], 0.7, 1, weights=[0.2, 0.6, 0.2])).value == close(0.658, 5e-4)


def test_one_budget_serves_all_samples():
    assert on_residuals([-1, 0, 2], 0.7, 0.5, 2).value == close(0.8653, 5e-5)


@pytest.mark.parametrize(
    ("residuals", "quantile", "attained"),
    [([-1, -2, -3], 0.5, True), ([-1, -2, -3], 0.9, False), ([-1e-10, -2, -3], 0.9, True)],
)
def test_order_one_is_attained_only_with_mass_on_the_steep_side(residuals, quantile, attained):
    solution = on_residuals(residuals, quantile, 1, 1)
    assert solution.value == close(check_loss(np.array(residuals), quantile).mean() + quantile)
    assert solution.distribution.attained == attained
    assert solution.distribution.expected_loss == close(solution.value)


def test_only_features_move():
    assert fit(TOY_X, TOY_Y, 0.7, 2, perturb="features") == close([7, 0])
    assert fit(TOY_X, TOY_Y, 0.7, 2) == pytest.approx([6.089, 0.651], abs=6e-4)


def test_without_an_intercept_the_penalised_fit_is_not_optimal():
    stated = problem([1, 2, 3, 4], [1, 3, 2, 5], 0.9, 0.5, fit_intercept=False)
    solution, regularized = solved(stated), stated.regularized_fit()
    assert [solution.value, *solution.decision["coef"]] == pytest.approx([0.4875, 2], abs=2e-3)
    assert solution.value == pytest.approx(0.4875, abs=6e-5)
    assert regularized["coef"][0] == close(1.5)
    penalised = stated.score(stated.as_decision(regularized)) + stated.penalty_constant * stated.residual_radius([1.5])
    assert [penalised, dm.evaluate(stated, regularized).value] == pytest.approx([0.370, 0.552], abs=6e-4)


def test_a_column_of_ones_is_not_an_intercept():
    stated = problem(np.c_[TOY_X, np.ones(5)], TOY_Y + 100, 0.7, 0.2, fit_intercept=False)
    penalised = stated.regularized_fit()
    value = stated.score(stated.as_decision(penalised)) + stated.penalty_constant * stated.residual_radius(
        penalised["coef"]
    )
    assert value == pytest.approx(9.44, abs=6e-3)
    assert solved(problem(TOY_X, TOY_Y + 100, 0.7, 0.2)).value == pytest.approx(0.445, abs=6e-4)


def test_weights_equal_repeats_and_a_support_only_lowers_the_value():
    counts = [1, 3, 0, 2, 1]
    weighted = solved(problem(TOY_X, TOY_Y, 0.7, 0.5, weights=counts)).value
    assert weighted == close(solved(problem(np.repeat(TOY_X, counts), np.repeat(TOY_Y, counts), 0.7, 0.5)).value)
    assert solved(problem(TOY_X, TOY_Y, 0.7, 0.5, weights=counts, support=dm.Box(0, 4))).value < weighted - 1e-3


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_fixed_design_is_least_squares_plus_the_shift(order):
    x, y = table("stackloss", "stackloss")
    result = dm.verify(dm.FixedDesign(x, y, quantile=0.8, ambiguity=dm.WassersteinBall(0.5, order)))
    coef = np.linalg.lstsq(np.c_[x, np.ones(21)], y)[0][:3]
    shift = {1: 0, 2: 0.6 / (2 * 0.4), np.inf: 0.6}[order]
    assert result.verified
    assert np.asarray(result.decision["coef"]) == close(coef, 1e-10)
    assert result.decision["intercept"] == close(np.sort(y - x @ coef)[16] + 0.5 * shift)


@given(
    seed=st.integers(0, 10**6),
    quantile=st.floats(0.02, 0.98),
    radius=st.sampled_from([0, 0.01, 0.3, 5]),
    order=st.sampled_from([1, 1.5, 2, 7, np.inf]),
    norm=st.sampled_from([1, 2, np.inf]),
    options=st.fixed_dictionaries({"perturb": st.sampled_from(["all", "features"]), "fit_intercept": st.booleans()}),
)
def test_structured_solver_agrees_with_the_explicit_dual(seed, quantile, radius, order, norm, options):
    x, y = regression_data(seed, 25)
    rng = np.random.default_rng(seed)
    stated = problem(x, y, quantile, radius, order, norm, rng.choice([0, 0.5, 2], 4), weights=rng.random(25), **options)
    solution = solved(stated, "structured")
    assert solution.value == close(dm.solve(stated, "clarabel").value)
    assert solution.value == close(by_formula(stated, solution.decision))


@pytest.mark.parametrize("variant", data.VARIANTS)
@pytest.mark.parametrize("radius", [0, 0.02])
def test_screening_matches_the_linear_program(variant, radius):
    x, y, quantile, weights = data.regression(4000, 8, variant, seed=3)
    penalty = radius * max(quantile, 1 - quantile)
    expected = quantile_regression_by_lp(x, y, quantile, weights, penalty) + penalty
    assert solved(problem(x, y, quantile, radius, 1, np.inf, weights=weights), "structured").value == close(expected)


@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_columns_of_different_sizes_and_a_large_offset(solver):
    x, y = regression_data(0)
    expected = solved(problem(x, y))
    moved = solved(problem(x * [1e9, 1, 1e-6] + [0, 1e7, 0], y + 1e8), solver)
    assert moved.decision["coef"] * [1e9, 1, 1e-6] == close(np.asarray(expected.decision["coef"]), 1e-5)
    assert moved.value == close(expected.value)


def test_collinear_columns_are_named():
    days = pd.get_dummies(np.array(["mon", "tue", "wed", "thu", "fri", "sat", "sun"] * 7))
    x, y = regression_data(1, 49, 1)
    solution = solved(problem(days.assign(rain=x), y, 0.7))
    assert solution.value == close(quantile_regression_by_lp(np.c_[days, x], y, 0.7))
    assert "not unique for fri, mon, sat, sun, thu, tue, wed, the intercept:" in solution.notes[0]
    assert "not unique for x1, the intercept:" in solved(problem(np.c_[x, np.full(49, 3)], y)).notes[0]
    assert solved(problem(days.assign(rain=x), y, 0.7, 0.1)).notes == ()


def test_a_flat_optimum_is_reported():
    assert "not unique for the intercept:" in solved(problem(np.zeros((4, 0)), [1, 2, 3, 4])).notes[0]


@pytest.mark.parametrize("radius", [0, 0.1])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        regression_data(2, 5, 12),
        ([[1, 2]], [3]),
        (TOY_X, 3 * TOY_X + 1),
        (TOY_X, np.full(5, 7)),
        ([0, 1] * 2000, [0, 2] * 2000),
    ],
    ids=["wide", "one row", "exact", "constant", "ties"],
)
def test_tables_that_can_be_fitted_exactly(x, y, radius):
    stated = problem(x, y, 0.8, radius)
    solution = solved(stated)
    assert solution.value == (close(dm.solve(stated, "clarabel").value) if radius else close(0, 1e-9))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(
            ({"quantile": bad}, "quantile must be a number strictly between 0 and 1")
            for bad in (0, 1, 95, np.nan, "0.5")
        ),
        ({"radius": -1}, "radius must be a number that is finite and at least 0"),
        ({"order": 0.5}, "order must be a number from 1 to infinity"),
        ({"perturb": "feature"}, "Did you mean 'features'"),
        ({"x": pd.DataFrame({"age": [1, 2, None, 4, 5]})}, "x at row 2, column 'age' is missing"),
        ({"x": [1, 2, "three", 4, 5]}, "row 2 is 'three', not a number"),
        ({"y": [1, 2]}, "y has 2 entries, but needs 5"),
        ({"weights": [1, 1, -1, 1, 1]}, "weights at row 2 is -1"),
        ({"support": dm.Box(upper=3)}, "row 4, column 'x0' is 4, not in"),
        ({"units": [1]}, "units has 1 entries, but needs 2"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(dm.InputError, match=message):
        problem(**{"x": TOY_X, "y": TOY_Y, **arguments})


def test_a_rare_dummy_without_a_sample_on_the_kink_has_a_quick_proof(monkeypatch):
    """Two samples have it, so at the median any fit between them is as good."""
    monkeypatch.setattr(LinearModel, "_variants", lambda *_: iter(()))
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=1501), np.isin(np.arange(1501), [702, 703])]
    y = x[:, 0] + rng.normal(size=1501)
    solution = dm.solve(dm.QuantileRegression(x, y, quantile=0.5, ambiguity=dm.WassersteinBall(0)), "structured")
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(quantile_regression_by_lp(x, y, 0.5, np.full(1501, 1 / 1501), 0.0))
    assert solution.notes == ("The coefficients are not unique for x1: other values give the same loss.",)
