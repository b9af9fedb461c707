"""A quick part of the random run on users' own models, and checks that its reference and its judge can be trusted."""

import math

import numpy as np
import pytest

import dromodels as dm
from benchmarks.reliability import routes
from benchmarks.reliability.trials import FAILURES, Verdict
from benchmarks.reliability.user_models import judge, reference, run
from benchmarks.reliability.user_models.description import Block, ConvexTerm, Description, Piece, Symbol, Uncertainty
from benchmarks.reliability.user_models.judging import Case
from benchmarks.reliability.user_models.rewrites import Variant


@pytest.mark.parametrize("first", [0, 50])
def test_rewritten_models_are_certified_and_right(first):
    trials = [run(seed) for seed in range(first, first + 50)]
    assert not [str(trial) for trial in trials if trial.verdict in FAILURES]
    uncertified = [str(trial) for trial in trials if trial.verdict != Verdict.AGREES]
    assert len(uncertified) <= 1, "\n".join(uncertified)


HARD_SEEDS = {
    "a facet beside Unix times": 3401842,
    "a tail beside Unix times": 3402314,
    "a big-M beside a constant": 3420555,
    "a steep tail at a facet beside Unix times": 5007676,
    "a fixed variable that dwarfs the other costs": 5001023,
}


@pytest.mark.parametrize("name", HARD_SEEDS)
def test_large_numbers_that_cancel_leave_no_gap(name):
    trial = run(HARD_SEEDS[name])
    assert trial.verdict == Verdict.AGREES, str(trial)


def test_the_routes_agree_on_models_with_many_samples():
    trials = [routes.run(seed) for seed in (0, 2, 3, 5, 6, 7)]
    assert not [str(trial) for trial in trials if trial.verdict != Verdict.AGREES]


def purchase(**options):
    """Buy at least 2.5 at a price of 4 or 6, which the ball raises by 0.5 on average. That is 5.5 a unit."""
    model = Description("purchase")
    buy = model.add_variable("buy", **options)
    model.add_row("enough", buy, lower=2.5)
    prices = Uncertainty("price", ["north"], np.array([[4.0], [6.0]]), dm.WassersteinBall(0.5, order=2))
    model.cost = model.add_block("risk", Block(prices, [[Piece({"north": buy})]]))
    return model, buy


@pytest.mark.parametrize(
    ("options", "cost"),
    [
        pytest.param({}, 2.5 * 5.5, id="continuous"),
        pytest.param({"is_integer": True}, 3 * 5.5, id="integer"),
        pytest.param({"is_integer": True, "upper": 2.9}, math.inf, id="no integer fits"),
    ],
)
def test_the_reference_finds_the_closed_form(options, cost):
    assert reference.solve(purchase(**options)[0]).cost == pytest.approx(cost, rel=1e-7)


def test_the_reference_finds_an_unbounded_model():
    model, buy = purchase()
    model.cost -= 6 * buy
    assert reference.solve(model).status == "unbounded"


@pytest.mark.parametrize(("kind", "term"), [("abs", 7), ("squares", 25), ("norm", 5)])
def test_the_reference_states_convex_terms(kind, term):
    model, buy = purchase()
    model.cost += model.add_convex_term("term", ConvexTerm(kind, [buy + 0.5, -1.5 - buy]))
    assert reference.solve(model).cost == pytest.approx(13.75 + term, rel=1e-7)


@pytest.mark.parametrize(
    ("status", "bounds", "bought", "verdict"),
    [
        pytest.param("optimal", (13.75, 13.75), 2.5, Verdict.AGREES, id="right"),
        pytest.param("optimal", (13.75, 13.75), 2.501, Verdict.WRONG, id="a dearer decision behind the constant"),
        pytest.param("optimal", (13.75, 13.75), 0, Verdict.WRONG, id="nothing bought"),
        pytest.param("inaccurate", (10, 16.5), 3, Verdict.NOT_CERTIFIED, id="true but wide bounds"),
        pytest.param("inaccurate", (14, 16.5), 3, Verdict.WRONG, id="a lower bound above the optimum"),
        pytest.param("inaccurate", (10, 16.5), 2, Verdict.WRONG, id="a decision that breaks a row"),
        pytest.param("inaccurate", (10, 16.5), 4, Verdict.WRONG, id="a value that the decision does not attain"),
        pytest.param("infeasible", (-math.inf, math.inf), math.nan, Verdict.WRONG, id="wrongly infeasible"),
        pytest.param("unbounded", (-math.inf, math.inf), math.nan, Verdict.WRONG, id="wrongly unbounded"),
    ],
)
def test_the_judge_sees_through_a_constant_and_units(status, bounds, bought, verdict):
    clean = purchase()[0]
    variant = Variant(clean, units={Symbol("buy"): 1e-3}, constant=1e9)
    lower, upper = np.add(bounds, 1e9)
    solution = dm.Solution(status, lower, upper, value=upper, decision={"buy": 1000 * bought})
    assert judge(Case(0, clean, variant, reference.solve(clean)), solution)[0] == verdict


def test_a_constant_of_1e9_in_a_defined_total_does_not_hide_the_better_site():
    trial = run(21402)
    assert "defined_constant 1e+09" in trial.subject
    assert trial.verdict == Verdict.AGREES


def test_a_constant_of_1e9_hides_no_more_of_the_gap_than_its_last_bits():
    trial = run(1002329)
    assert "defined_constant -1e+09" in trial.subject
    assert trial.verdict == Verdict.AGREES
