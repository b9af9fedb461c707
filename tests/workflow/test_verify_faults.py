"""`verify` must fail when a fault is planted in the code that the solver, the certificate and the dual share."""

import math
from dataclasses import replace

import numpy as np
import pytest

import dromodels as dm
from benchmarks.reliability.ready_problems import random_problem
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.convex.norms import Norm
from tests.helpers import classification_data, close, random_loss

LOSS, SAMPLES = random_loss(1, rows=6)
RESPONSES = SAMPLES @ [3, -2] + np.arange(6) % 2
PROBLEMS = {
    "fixed loss": lambda **shared: dm.FixedLoss(LOSS, SAMPLES, **shared),
    "portfolio": lambda **shared: dm.Portfolio(SAMPLES, risk_aversion=1, cvar_level=0.6, **shared),
}
SUPPORTS = {"no support": None, "box": dm.Box(-1, 1)}
SOFT_COST = dm.SoftBallCost(0.1, dm.PowerPenalty(), norm=2)
SOFT_BALL = dm.TransportBall(0.02, SOFT_COST)
KL_BALL = dm.RegularizedBall(0.05, dm.KL(), SOFT_COST)


def translate_another_ball(monkeypatch, altered):
    """The ambiguity set has the stages of `altered(ball)`, but still names the user's ball."""
    around = AmbiguitySet.around

    def faulty(samples, ball, *rest, **options):
        return replace(around(samples, altered(ball), *rest, **options), ball=ball)

    monkeypatch.setattr(AmbiguitySet, "around", faulty)


def double_delta(monkeypatch):
    translate_another_ball(monkeypatch, lambda ball: replace(ball, cost=replace(ball.cost, delta=2 * ball.cost.delta)))


def replace_norm(monkeypatch):
    translate_another_ball(monkeypatch, lambda ball: replace(ball, cost=replace(ball.cost, norm=1)))


def take_wrong_dual_norm(monkeypatch):
    monkeypatch.setattr(Norm, "dual_order", property(lambda norm: 1.0))


def take_conjugate_of_another_penalty(monkeypatch):
    for name in ("conjugate", "conjugate_derivative", "conjugate_epigraph"):
        method = getattr(dm.PowerPenalty, name)

        def faulty(penalty, *arguments, method=method):
            return method(replace(penalty, scale=penalty.scale / 2), *arguments)

        monkeypatch.setattr(dm.PowerPenalty, name, faulty)


def take_conjugate_of_another_divergence(monkeypatch):
    for name in ("conjugate", "conjugate_derivative", "conjugate_epigraph"):
        monkeypatch.setattr(dm.KL, name, getattr(dm.ChiSquared, name))


# Each fault, and a ball that it affects.
FAULTS = {
    "delta doubled": (double_delta, SOFT_BALL),
    "norm replaced": (replace_norm, SOFT_BALL),
    "wrong dual norm": (take_wrong_dual_norm, SOFT_BALL),
    "wrong conjugate of a penalty": (take_conjugate_of_another_penalty, SOFT_BALL),
    "wrong conjugate of a divergence": (take_conjugate_of_another_divergence, KL_BALL),
}


def values_of(result):
    return {check.program: check.value for check in result.checks}


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_primal_ignores_a_planted_fault_and_verify_fails(fault, problem, support, monkeypatch):
    plant, ball = FAULTS[fault]
    sound = PROBLEMS[problem](ambiguity=ball, support=SUPPORTS[support])
    with monkeypatch.context() as patches:
        plant(patches)
        result = dm.verify(PROBLEMS[problem](ambiguity=ball, support=SUPPORTS[support]), "clarabel")
    values = values_of(result)
    true_worst_case = dm.evaluate(sound, result).value

    assert not result.verified
    assert values["primal"] == close(true_worst_case)
    assert values.get("closed_form", true_worst_case) == close(true_worst_case)
    assert abs(values["dual"] - values["primal"]) > 1e-4


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("ball", [SOFT_BALL, KL_BALL], ids=["transport", "regularized"])
def test_the_same_problems_verify_without_a_fault(ball, problem, support):
    assert dm.verify(PROBLEMS[problem](ambiguity=ball, support=SUPPORTS[support]), "clarabel").verified


@pytest.mark.parametrize("plant", [double_delta, replace_norm])
@pytest.mark.parametrize("loss_function", ["hinge", "logistic"])
def test_a_mistranslated_ball_fools_the_certificate_but_not_verify(plant, loss_function, monkeypatch):
    plant(monkeypatch)
    problem = dm.Classification(SAMPLES, RESPONSES > 0, loss_function=loss_function, ambiguity=SOFT_BALL)
    result = dm.verify(problem, "clarabel")
    assert (result.status, result.verified) == ("optimal", False)
    assert any("disagree" in note for note in result.notes)


def test_a_fault_that_leads_to_coefficients_of_0_is_noticed(monkeypatch):
    # No ball changes the loss of this decision, so the primal agrees with the dual. But it is not the optimum.
    x, y = classification_data(0, 12, 2)
    optimum = dm.solve(dm.Classification(x, y, loss_function="logistic", ambiguity=SOFT_BALL)).value
    double_delta(monkeypatch)
    result = dm.verify(dm.Classification(x, y, loss_function="logistic", ambiguity=SOFT_BALL), "clarabel")
    assert values_of(result)["primal"] == close(result.value)
    assert result.value > optimum + 1e-3
    assert not result.verified
    assert any("outside the ball" in note for note in result.notes)


@pytest.mark.parametrize(
    ("program", "ball"),
    [
        ("regularized_regression", dm.WassersteinBall(0.2, order=2)),
        ("kl_dual", KL_BALL),
        ("hard_ball", dm.WassersteinBall(0.2, order=math.inf)),
    ],
    ids=["Theorem 1", "(10)", "(59)"],
)
def test_the_papers_programs_find_the_true_optimum_despite_wrong_units(program, ball, monkeypatch):
    optimum = dm.solve(dm.QuantileRegression(SAMPLES, RESPONSES, quantile=0.7, ambiguity=ball)).value
    translate_another_ball(monkeypatch, lambda ball: ball.with_units([3, 1, 1]))
    result = dm.verify(dm.QuantileRegression(SAMPLES, RESPONSES, quantile=0.7, ambiguity=ball), "clarabel")
    assert values_of(result)[program] == close(optimum)
    assert not result.verified


def test_a_norm_that_wrongly_splits_the_loss_is_noticed(monkeypatch):
    translate_another_ball(monkeypatch, lambda ball: replace(ball, norm=1))
    ball = dm.WassersteinBall(0.2, order=1, norm=2)
    result = dm.verify(dm.Newsvendor(SAMPLES + 1, holding=1, shortage=3, ambiguity=ball))
    assert (result.status, result.verified) == ("optimal", False)
    assert any("split into terms" in note for note in result.notes)


@pytest.mark.parametrize("lost", ["weights", "support"])
def test_an_argument_that_the_translation_loses_is_noticed(lost, monkeypatch):
    around = AmbiguitySet.around

    def faulty(samples, ball, weights, support, **options):
        return around(samples, ball, **{"weights": weights, "support": support, lost: None}, **options)

    monkeypatch.setattr(AmbiguitySet, "around", faulty)
    ball = dm.WassersteinBall(1, order=2)
    result = dm.verify(dm.FixedLoss(LOSS, SAMPLES, ambiguity=ball, weights=np.arange(6), support=dm.Box(-1, 1)))
    assert (result.status, result.verified) == ("optimal", False)


def test_many_tiny_violations_do_not_confirm_a_low_dual():
    """Clarabel misses two thousand rows by about 1e-7 each, which lowers its objective by 4e-6."""
    problem, _ = random_problem(2000541, 1.0)
    assert dm.verify(problem).verified


@pytest.mark.parametrize("seed", [3000442, 3000978], ids=["least squares", "quantile regression"])
def test_a_worst_case_that_no_move_changes_is_confirmed(seed):
    problem, _ = random_problem(seed, 1.0)
    assert dm.verify(problem).verified


def test_a_classifier_whose_loss_is_nearly_zero_is_verified():
    problem, _ = random_problem(3000148, 1.0)
    result = dm.verify(problem)
    assert result.verified
    assert result.value < 1e-9
