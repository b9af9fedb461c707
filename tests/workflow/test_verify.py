"""Which checks `verify` runs, their values, and when a value counts."""

import math
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import minimize_scalar

import dromodels as dm
from dromodels.deadline import Deadline
from dromodels.problems.closed_forms import least_value
from dromodels.workflow.verifying import confirming, running
from dromodels.workflow.verifying.formulas import closed_form
from dromodels.workflow.verifying.papers import paper_programs
from dromodels.workflow.verifying.reading import statement_of
from tests.helpers import classification_data, close, regression_data

# The optimum on these data is 0.44494 in norm 2, 0.42330 in norm 1 and 0.51495 in norm ∞, by a conic primal.
TOY_X = np.arange(5.0)[:, None]
TOY_Y = [0, 3, 3, 7, 8]
HARD_COST = dm.SoftBallCost(0.1, dm.HardPenalty(), norm=3)
SOFT_COST = dm.SoftBallCost(0.1, dm.PowerPenalty(0.7, 3, 0.4), norm=math.inf)


def toy(ball, **options):
    return dm.QuantileRegression(TOY_X, TOY_Y, quantile=0.7, ambiguity=ball, **options)


def values_of(result):
    return {check.program: check.value for check in result.checks}


@pytest.mark.parametrize(("norm", "optimum"), [(2, 0.44494), (1, 0.42330), (math.inf, 0.51495)])
def test_every_check_has_the_known_optimum(norm, optimum):
    values = values_of(dm.verify(toy(dm.WassersteinBall(0.2, 2, norm))))
    assert values == close(dict.fromkeys(["primal", "dual", "closed_form", "regularized_regression"], optimum), 1e-5)


FURTHER_CHECKS = {
    "order ∞": (toy(dm.WassersteinBall(0.2, math.inf)), ["closed_form", "regularized_regression", "hard_ball"]),
    "radius 0": (toy(dm.WassersteinBall(0, 2)), ["closed_form", "regularized_regression"]),
    "only x moves": (toy(dm.WassersteinBall(0.2, 3), perturb="features"), ["closed_form", "regularized_regression"]),
    "no intercept": (toy(dm.WassersteinBall(0.2, 2), fit_intercept=False), ["closed_form"]),
    "a support": (toy(dm.WassersteinBall(0.2, 2), support=dm.Box(0, 4)), []),
    "a hard cost": (toy(dm.TransportBall(1, HARD_COST)), ["closed_form", "hard_ball"]),
    "a soft cost without a budget": (toy(dm.TransportBall(0, SOFT_COST)), ["closed_form", "hard_ball"]),
    "KL": (toy(dm.DivergenceBall(0.1, dm.KL()), weights=[1, 0, 2, 3, 1]), ["closed_form", "kl_dual"]),
    "KL and a soft cost": (toy(dm.RegularizedBall(0.1, dm.KL(), SOFT_COST)), ["closed_form", "kl_dual"]),
    "KL and a matrix": (
        toy(dm.RegularizedBall(0.1, dm.KL(), dm.MatrixCost(np.abs(TOY_X - TOY_X.T)))),
        ["closed_form", "kl_dual"],
    ),
    "another divergence": (toy(dm.DivergenceBall(0.1, dm.Burg())), []),
}


@pytest.mark.parametrize("case", FURTHER_CHECKS)
def test_the_checks_that_apply_are_run_in_order(case):
    problem, further = FURTHER_CHECKS[case]
    result = dm.verify(problem)
    assert list(values_of(result)) == ["primal", "dual", *further]
    assert list(values_of(result).values()) == close([result.value] * len(result.checks))


@pytest.mark.parametrize("case", ["order ∞", "KL and a soft cost", "KL and a matrix"])
def test_every_component_of_a_papers_program_has_a_doc(case):
    problem, _ = FURTHER_CHECKS[case]
    programs = dict(paper_programs(problem, statement_of(problem, problem.zero_decision())))
    assert programs
    for build in programs.values():
        components = build().objective.model().component_objects([pyo.Set, pyo.Var, pyo.Constraint, pyo.Objective])
        assert [each.name for each in components if not each.doc] == []


def test_the_primal_moves_one_vector_however_many_samples_there_are():
    problem = dm.QuantileRegression(*regression_data(0, 60, 3), quantile=0.7, ambiguity=dm.WassersteinBall(0.1, 2))
    variables = dict(dm.verify(problem, "clarabel").components["primal"])["variables"]
    assert "move (4)" in variables
    assert "travel (2)" in variables


def test_the_kl_form_of_logistic_loss_against_a_grid_of_moves():
    # This penalty is so cheap that a sample's best move has two local maxima.
    x, y = classification_data(0, 10, 1)
    ball = dm.RegularizedBall(0.05, dm.KL(), dm.SoftBallCost(0.05, dm.PowerPenalty(0.3)))
    problem = dm.Classification(x, y, loss_function="logistic", ambiguity=ball)
    moves = np.linspace(0, 6, 6001)[:, None]
    losses = np.logaddexp(0, (1 - 2 * y) * 12 * x[:, 0] + 12 * (0.05 + moves))

    def dual(price):
        levels = (losses - price * 0.3 * moves**2).max(axis=0)
        return price * 0.05 + price * np.log(np.mean(np.exp(levels / price)))

    expected = minimize_scalar(dual, bounds=(4, 200)).fun
    assert closed_form(statement_of(problem, {"coef": np.array([12.0]), "intercept": 0.0})) == close(expected, 1e-5)


@pytest.mark.parametrize("kink", [-300.3, -1e-9, 0.0, 41.7])
def test_the_scalar_search_is_exact_at_a_kink(kink):
    least = least_value(lambda point: max(point - kink, 3 * (kink - point)), [-350, -100, 100, 350])
    assert least == pytest.approx(0, abs=1e-12)


def stall(monkeypatch, solvers):
    """These solvers stop at a feasible point that is not optimal: every variable of the dual is too high by 1."""
    outcomes = confirming.outcomes

    def stalling(program, *rest):
        for outcome in outcomes(program, *rest):
            is_dual = program.objective(outcome.x) > 0
            yield replace(outcome, x=outcome.x + 1) if is_dual and outcome.solver in solvers else outcome

    monkeypatch.setattr(confirming, "outcomes", stalling)


LINEAR = dm.FixedLoss(dm.MaxAffine([[1.0], [-1.0]], [0, 0]), [1.0, -3.0], ambiguity=dm.WassersteinBall(0))


def test_the_next_solver_stands_in_for_one_whose_bound_does_not_confirm_its_value(monkeypatch):
    stall(monkeypatch, {"highs"})
    result = dm.verify(LINEAR)
    assert result.verified
    assert result.checks[1] == ("dual", "clarabel", close(2))


def test_a_value_that_no_bound_confirms_is_not_shown(monkeypatch):
    stall(monkeypatch, {"highs", "clarabel"})
    result = dm.verify(LINEAR)
    assert not result.verified
    assert math.isnan(values_of(result)["dual"])
    assert ("dual", "no confirmed value") in result.check_rows()
    assert any("value for the dual" in note for note in result.notes)


def test_no_program_is_solved_after_the_time_limit(monkeypatch):
    confirmed_value = running.confirmed_value

    def use_up_the_time(*arguments):
        found = confirmed_value(*arguments)
        monkeypatch.setattr(Deadline, "passed", True)
        return found

    monkeypatch.setattr(running, "confirmed_value", use_up_the_time)
    result = dm.verify(toy(dm.WassersteinBall(0.2, math.inf)), time_limit=600)
    assert [check.program for check in result.checks if check.has_value] == ["primal", "closed_form"]
    assert not result.verified
    assert any("time_limit" in note for note in result.notes)


def test_a_large_program_of_the_papers_goes_to_clarabel_without_a_note():
    problem = dm.QuantileRegression(*regression_data(0, 250, 20), quantile=0.7, ambiguity=dm.WassersteinBall(0.1))
    result = dm.verify(problem)
    assert result.verified
    assert [check.solver for check in result.checks] == ["ipopt", "ipopt", "numpy", "clarabel"]
    assert not result.notes


def test_a_primal_with_many_norms_goes_to_clarabel_since_ipopt_would_stall():
    returns = np.random.default_rng(0).normal(0.001, 0.02, (60, 10))
    ball = dm.WassersteinBall(0.002, order=2)
    result = dm.verify(dm.Portfolio(returns, risk="variance", risk_aversion=5, ambiguity=ball))
    assert result.verified
    assert (result.checks[0].program, result.checks[0].solver) == ("primal", "clarabel")
