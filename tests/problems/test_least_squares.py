"""Robust least squares, against closed forms and programs written in CVXPY."""

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import minimize

import dromodels as dm
from benchmarks.reliability.ready_problems import random_problem
from dromodels.cli import main
from tests.helpers import BALLS, DIVERGENCES, INSTANCES, balls, close, regression_data, solved, wasserstein_distance

X, Y = regression_data(0, rows=25)
WEIGHTS = np.random.default_rng(1).dirichlet(np.ones(len(Y)))
DUAL_NORMS = {1: "inf", 2: 2, 3: 1.5, np.inf: 1}


def residuals_and_coef(x=X, y=Y):
    coef = cp.Variable(x.shape[1])
    return y - x @ coef - cp.Variable(), coef


def least(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve("CLARABEL")


@pytest.mark.parametrize("norm", DUAL_NORMS)
@pytest.mark.parametrize("perturb", ["all", "features"])
def test_order_2_is_the_square_root_lasso_or_ridge(norm, perturb):
    solution = solved(
        dm.LeastSquares(X, Y, ambiguity=dm.WassersteinBall(0.3, 2, norm), perturb=perturb, weights=WEIGHTS)
    )
    residuals, coef = residuals_and_coef()
    slope = cp.hstack([coef, np.ones(1)]) if perturb == "all" else coef
    root = least(cp.norm(cp.multiply(np.sqrt(WEIGHTS), residuals)) + 0.3 * cp.norm(slope, DUAL_NORMS[norm]))
    assert solution.value == close(root**2)
    assert np.array(solution.decision["coef"]) == close(coef.value, 1e-3)
    assert wasserstein_distance(solution.distribution, np.c_[X, Y], 2, norm) == close(0.3)


@pytest.mark.parametrize("norm", DUAL_NORMS)
def test_order_infinity_adds_the_radius_to_each_residual(norm):
    solution = solved(dm.LeastSquares(X, Y, ambiguity=dm.WassersteinBall(0.2, np.inf, norm), weights=WEIGHTS))
    residuals, coef = residuals_and_coef()
    sizes = cp.abs(residuals) + 0.2 * cp.norm(cp.hstack([coef, np.ones(1)]), DUAL_NORMS[norm])
    assert solution.value == close(least(WEIGHTS @ cp.square(sizes)))


# f(t) of each divergence, in CVXPY's atoms.
_GENERATORS = {
    "KL": lambda t: -cp.entr(t),
    "alpha": lambda t: (cp.power(t, 1.5) - 1) / 0.75,
    "chi squared": lambda t: cp.square(t - 1),
    "total variation": lambda t: cp.abs(t - 1) / 2,
    "Hellinger": lambda t: t - 2 * cp.sqrt(t) + 1,
    "Burg": lambda t: -cp.log(t),
}


@pytest.mark.parametrize("name", DIVERGENCES)
def test_a_divergence_matches_the_max_min_program(name):
    """The least weighted sum of squares is a Schur complement, so the adversary's problem is a semidefinite program."""
    ratios = cp.Variable(len(Y), nonneg=True)
    value = cp.Variable()
    table = np.c_[X, np.ones(len(Y)), Y]
    moments = table.T @ cp.diag(cp.multiply(WEIGHTS, ratios)) @ table
    corner = np.diag(np.eye(table.shape[1])[-1])
    ball = [WEIGHTS @ ratios == 1, WEIGHTS @ _GENERATORS[name](ratios) <= 0.1]
    expected = -least(-value, [*ball, (moments + moments.T) / 2 - value * corner >> 0])
    problem = dm.LeastSquares(X, Y, ambiguity=dm.DivergenceBall(0.1, DIVERGENCES[name]), weights=WEIGHTS)
    assert solved(problem).value == close(expected)


@pytest.mark.parametrize("ball", [dm.WassersteinBall(0), dm.WassersteinBall(0, 2), dm.DivergenceBall(0, dm.KL())])
def test_radius_0_is_ordinary_least_squares(ball):
    roots = np.sqrt(WEIGHTS)
    theta, (total,), *_ = np.linalg.lstsq(np.c_[X, np.ones(len(Y))] * roots[:, None], Y * roots)
    solution = solved(dm.LeastSquares(X, Y, ambiguity=ball, weights=WEIGHTS))
    assert [*solution.decision["coef"], solution.decision["intercept"], solution.value] == close([*theta, total], 1e-12)


@pytest.mark.parametrize("ball", balls("order 2", "order 3, norm inf", "hard", "exponential", "KL, quadratic"))
def test_primal_and_dual_agree(ball):
    result = dm.verify(dm.LeastSquares(X[:12], Y[:12], ambiguity=ball))
    assert result.verified, result


@pytest.mark.parametrize("ball", balls("order 3, norm inf", "quadratic", "cubic", "exponential", "Burg, quadratic"))
def test_the_structured_solver_needs_no_help(ball):
    solved(dm.LeastSquares(*regression_data(2, 300, 6), ambiguity=ball), "structured")


def test_the_closed_form_is_among_the_checks():
    result = dm.verify(dm.load(INSTANCES / "least_squares.dat"))
    assert [check.program for check in result.checks] == ["primal", "dual", "closed_form"]


@pytest.mark.parametrize("solver", ["clarabel", "ipopt"])
def test_the_explicit_dual_alone_is_certified(solver):
    problem = dm.LeastSquares(X, Y, ambiguity=BALLS["KL, quadratic"])
    assert solved(problem, solver).value == close(solved(problem, "structured").value)


def test_the_models_are_plain_pyomo_models_with_the_optimal_value():
    problem = dm.LeastSquares(X[:10], Y[:10], ambiguity=BALLS["order 2"])
    value = solved(problem).value
    for model in (problem.dual_model(), problem.primal_model()):
        assert isinstance(model, pyo.ConcreteModel)
        assert solved(model).value == close(value)


@pytest.mark.parametrize("ball", balls("order 1", "linear", "alpha, linear"))
def test_an_infinite_worst_case_is_refused_with_the_reason(ball):
    with pytest.raises(dm.InputError, match=r"infinite.*grows as the square.*perturb='features'"):
        dm.LeastSquares(X, Y, ambiguity=ball, support=dm.Box(-9, 9))


def test_a_box_makes_order_1_finite():
    """With one feature and a linear cost, each sample stays or goes to an end of the box."""
    x, y = X[:8, :1], Y[:8]
    ends = [x[:, 0], np.full(8, -3.0), np.full(8, 3.0)]
    coef, intercept, price = cp.Variable(), cp.Variable(), cp.Variable(nonneg=True)
    levels = cp.maximum(*[cp.square(y - coef * end - intercept) - price * np.abs(end - x[:, 0]) for end in ends])
    problem = dm.LeastSquares(x, y, ambiguity=dm.WassersteinBall(0.02), perturb="features", support=dm.Box(-3, 3))
    assert solved(problem).value == close(least(0.02 * price + cp.sum(levels) / 8))


def test_a_polyhedron_that_binds_leaves_true_bounds():
    ball = dm.WassersteinBall(0.5, 2)
    sides = np.r_[np.eye(3), -np.eye(3)]
    limits = (X @ sides.T).max(axis=0)
    exact = solved(dm.LeastSquares(X, Y, ambiguity=ball, support=dm.Box(X.min(axis=0), X.max(axis=0)))).value
    solution = dm.solve(dm.LeastSquares(X, Y, ambiguity=ball, support=dm.Polyhedron(sides, limits)))
    assert solution.status == "feasible"
    assert 0.95 * exact < solution.lower <= exact <= solution.upper
    assert "support binds" in solution.notes[-1]


@pytest.mark.parametrize("norm", [2, np.inf])
@pytest.mark.parametrize("radius", [1e-3, 0.5, 100])
def test_more_columns_than_rows(norm, radius):
    x, y = regression_data(3, 8, 20)
    residuals, coef = residuals_and_coef(x, y)
    root = least(cp.norm(residuals) / np.sqrt(8) + radius * cp.norm(coef, DUAL_NORMS[norm]))
    problem = dm.LeastSquares(x, y, ambiguity=dm.WassersteinBall(radius, 2, norm), perturb="features")
    assert np.sqrt(solved(problem, "structured").value) == pytest.approx(root, rel=1e-5)


@pytest.mark.parametrize("ball", [dm.WassersteinBall(0), BALLS["order 2"], BALLS["KL"]])
@pytest.mark.parametrize("y", [X @ [1, 2, 3] + 4, np.full(len(Y), 7.0)], ids=["linear", "constant"])
def test_an_exact_fit_is_certified(ball, y):
    solved(dm.LeastSquares(X, y, ambiguity=ball))


def test_an_exact_fit_is_verified():
    result = dm.verify(dm.LeastSquares(X, X @ [1, 2, 3] + 4, ambiguity=dm.WassersteinBall(0)))
    assert result.verified, result


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_units_and_offsets_change_nothing(scale, offset):
    plain = solved(dm.LeastSquares(X, Y, ambiguity=dm.WassersteinBall(0.1, 2)))
    other = solved(
        dm.LeastSquares(X * scale + offset, Y * scale + offset, ambiguity=dm.WassersteinBall(0.1 * scale, 2))
    )
    assert other.value / scale**2 == close(plain.value)
    assert np.array(other.decision["coef"]) == close(np.array(plain.decision["coef"]), 1e-5)


def test_collinear_columns_are_named():
    solution = solved(dm.LeastSquares(np.c_[X, X[:, 0]], Y, ambiguity=dm.WassersteinBall(0)))
    assert "not unique for x0, x3" in solution.notes[0]


def test_evaluate_sweep_and_choose_radius():
    problem = dm.LeastSquares(X, Y, ambiguity=dm.WassersteinBall(0.1, 2))
    decision = {"coef": [1, 0, -1], "intercept": 0.5}
    error = np.sqrt(np.mean((Y - X @ [1, 0, -1] - 0.5) ** 2))
    assert dm.evaluate(problem, decision).value == close((error + 0.1 * np.sqrt(3)) ** 2, 1e-9)
    assert dm.evaluate(problem, decision, held_out=(X, Y)).value == close(error**2, 1e-12)
    assert dm.sweep(problem, [0, 0.1, 1])["value"].is_monotonic_increasing
    assert dm.choose_radius(problem, [0, 0.05, 50]).radius < 50


def test_files_and_the_command_line(tmp_path):
    problem = dm.LeastSquares(X, Y, ambiguity=BALLS["order 2"], perturb="features", weights=WEIGHTS)
    dm.save(problem, tmp_path / "fit.dat")
    assert solved(dm.load(tmp_path / "fit.dat")).value == solved(problem).value
    assert main(["solve", str(tmp_path / "fit.dat"), "--set", "radius=0.2"]) == 0


RETURNS = np.random.default_rng(4).normal(0.01, 0.05, (30, 4)) + np.arange(4) / 100


@pytest.mark.parametrize("norm", [1, 2])
def test_mean_variance_at_order_2_moves_the_mean_and_the_deviation(norm):
    """The adversary splits the radius ε ‖x‖_* between the mean and the standard deviation."""

    def worst_case(allocation):
        losses = -RETURNS @ allocation
        reach = 0.01 * np.linalg.norm(allocation, np.inf if norm == 1 else 2)
        angles = np.linspace(0, np.pi / 2, 20_001)
        return (losses.mean() + reach * np.cos(angles) + 5 * (losses.std() + reach * np.sin(angles)) ** 2).max()

    solution = solved(
        dm.Portfolio(RETURNS, risk_aversion=5, risk="variance", ambiguity=dm.WassersteinBall(0.01, 2, norm))
    )
    assert solution.value == pytest.approx(worst_case(np.array(solution.decision["allocation"])), rel=1e-6)
    budget = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    searched = minimize(worst_case, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=budget, tol=1e-12)
    assert solution.value <= searched.fun + 1e-9


@pytest.mark.parametrize("aversion", [0, 0.01, 30])
def test_mean_variance_at_radius_0_is_markowitz(aversion):
    shares = cp.Variable(4, nonneg=True)
    variance = cp.quad_form(shares, np.cov(RETURNS.T, bias=True))
    expected = least(100 * (aversion * variance - RETURNS.mean(axis=0) @ shares), [cp.sum(shares) == 1]) / 100
    problem = dm.Portfolio(RETURNS, risk_aversion=aversion, risk="variance", ambiguity=dm.WassersteinBall(0))
    assert solved(problem).value == pytest.approx(expected, rel=1e-6)


def test_mean_variance_is_verified_evaluated_and_saved(tmp_path):
    problem = dm.Portfolio(RETURNS[:12], risk_aversion=5, risk="variance", ambiguity=BALLS["KL, quadratic"])
    result = dm.verify(problem)
    assert result.verified, result
    assert dm.evaluate(problem, result.decision["allocation"]).value == close(result.value)
    losses = -RETURNS.mean(axis=1)
    assert dm.evaluate(problem, [0.25] * 4, held_out=RETURNS).value == close(losses.mean() + 5 * losses.var(), 1e-8)
    dm.save(problem, tmp_path / "portfolio.dat")
    assert solved(dm.load(tmp_path / "portfolio.dat")).value == close(result.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "cvar_level is missing"),
        ({"risk": "variance", "cvar_level": 0.9}, "cvar_level plays no part"),
        ({"risk": "varience"}, "risk must be one of"),
        ({"risk": "variance"}, "infinite"),
    ],
)
def test_a_portfolio_refuses_what_does_not_fit_its_risk(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.Portfolio(RETURNS, risk_aversion=1, ambiguity=dm.WassersteinBall(0.01), **options)


def test_one_sample_in_a_box_is_fitted_exactly():
    """The intercept alone leaves no loss, and cuts that close in on 0 overflow."""
    problem, _ = random_problem(3000634, 1.0)
    solution = dm.solve(problem)
    assert solution.lower == 0
    assert solution.value < 1e-12


def test_verify_says_where_tangents_cannot_follow_the_worst_case():
    """A mass of about 1e-21 goes about 1e10 far, and adds half of the value."""
    result = dm.verify(random_problem(5000538, 1.0)[0], "clarabel")
    assert (result.status, result.verified, result.checks) == ("optimal", False, ())
    assert "next to no mass" in result.notes[-1]
