"""The robust decision beside the non-robust one, against scores worked out by hand."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.results.paired import amount, paired_entries, told_apart
from dromodels.workflow.comparing import compare, held_out
from tests.helpers import close
from tests.workflow.two_stage.test_workflow import HISTORY, costs_of, shops, two_stage
from tests.workflow.user_models.examples import (
    BALL,
    DEMAND,
    RETURNS,
    capped_return,
    cvar,
    newsvendor,
    service,
    state_of,
)

# With 11 days, no two orders tie.
DAYS = DEMAND[:11]


def mean_cost(order, demand=DAYS):
    return np.maximum(order - demand, 3 * (demand - order)).mean()


def ready_newsvendor(ball, demand=DAYS):
    return dm.Newsvendor(demand, holding=1, shortage=3, ambiguity=ball)


@pytest.mark.parametrize("build", [ready_newsvendor, lambda ball: newsvendor(ball, DAYS)], ids=["ready", "model"])
@pytest.mark.parametrize(
    "ball", [dm.WassersteinBall(4, np.inf), dm.TransportBall(0, dm.SoftBallCost(4, dm.HardPenalty()))], ids=str
)
def test_every_demand_may_move_by_four(build, ball):
    """Each day then costs the more of its two ends, which is least for an order 2 above the plain one."""
    problem = build(ball)
    compared = compare(problem, dm.solve(problem))
    (entry,) = paired_entries(*compared.decisions)
    assert (entry.robust, entry.plain) == close((32, 30))
    assert [each.value for each in compared.on_samples] == close([mean_cost(32), mean_cost(30)])
    worst = [np.maximum(order - DAYS + 4, 3 * (DAYS + 4 - order)).mean() for order in (32, 30)]
    assert [each.value for each in compared.worst_case] == close(worst)


def test_held_out_scores_are_those_of_leaving_each_day_out():
    days = DAYS[:5]
    problem = dm.Newsvendor(days, holding=1, shortage=2, ambiguity=dm.WassersteinBall(3, np.inf))
    # Of four days the plain order is the third lowest, and the robust one is 1 more.
    orders = np.array([np.sort(np.delete(days, day))[2] for day in range(5)])
    costs = [np.maximum(order - days, 2 * (days - order)) for order in (orders + 1, orders)]
    tested = held_out(problem, compare(problem, dm.solve(problem)))
    assert tested.scores == close([each.mean() for each in costs])
    assert tested.error == close((costs[0] - costs[1]).std(ddof=1) / 5**0.5)


def test_a_portfolios_threshold_is_found_anew_for_each_score():
    problem = dm.Portfolio(RETURNS, risk_aversion=2, cvar_level=0.7, ambiguity=BALL)
    compared = compare(problem, dm.solve(problem))
    robust, plain = (np.asarray(decision["allocation"]) for decision in compared.decisions)
    on_samples = [-(RETURNS @ shares).mean() + 2 * cvar(-RETURNS @ shares, 0.7) for shares in (robust, plain)]
    assert [each.value for each in compared.on_samples] == close(on_samples)
    assert compared.worst_case.plain.value == close(on_samples[1] + BALL.radius * (1 + 2 / 0.3) * plain.max())


def test_a_limit_that_the_plain_decision_breaks_and_a_model_that_stays_as_it_is():
    m = service(radius=0.5)
    solution = dm.solve(m)
    before = state_of(m)
    compared = compare(m, solution)
    held_out(m, compared)
    # An excess is given less what the worst case may be off by.
    assert dict(compared.worst_case.plain.broken) == close({"served": 0.5}, 1e-5)
    assert state_of(m) == before


def test_a_maximised_objective_keeps_its_sense():
    m = capped_return()
    compared = compare(m, dm.solve(m))
    shares = list(compared.decisions.robust["share"].values())
    assert compared.sign == -1
    assert compared.on_samples.robust.value == close(1 + (RETURNS @ shares).mean())
    assert min(held_out(m, compared).scores) > 1


def test_two_stages():
    problem = two_stage(shops(), HISTORY, dm.WassersteinBall(1, 2))
    solution = dm.solve(problem)
    compared = compare(problem, solution)
    stocks = [decision["stock"] for decision in compared.decisions]
    assert [each.value for each in compared.on_samples] == close([costs_of(each, HISTORY).mean() for each in stocks])
    assert compared.worst_case.plain.value >= solution.value
    assert problem.model.stock.extract_values() == dict(solution.decision["stock"])


@pytest.mark.parametrize(
    ("robust", "plain", "sign", "words"),
    [
        (90, 100, 1, "better by 10 (10%)"),
        (90, 100, -1, "worse by 10 (10%)"),
        (-110, -100, 1, "better by 10 (10%)"),
        (-1, 2, 1, "better by 3"),
        (5, 5 + 1e-7, 1, "as good"),
    ],
)
def test_a_difference_in_words(robust, plain, sign, words):
    assert amount(robust, plain, sign) == words


def test_digits_are_few_but_show_a_difference():
    assert told_apart(837.6852887, 849.01) == ("837.7", "849")
    assert told_apart(791.4712, 791.4391) == ("791.471", "791.439")
    assert told_apart(12345678.9, 0.000123456) == ("12,345,679", "0.0001235")


def test_a_solvers_remainder_is_zero_but_a_small_coefficient_is_not():
    decision = {"buy": {"a": 3e-10, "b": 4.0}, "coef": {"seconds": 3e-10, "b": 4.0}}
    assert [entry.robust for entry in paired_entries(decision, decision)] == [0, 4, 3e-10, 4]
