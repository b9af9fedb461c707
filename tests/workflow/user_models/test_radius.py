"""`sweep` and `choose_radius` on users' models."""

import threading

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import close, solved
from tests.workflow.user_models.examples import (
    BALL,
    DEMAND,
    RETURNS,
    capped_return,
    cvar,
    newsvendor,
    service,
    shares_of,
    sites,
    state_of,
    two_stage_newsvendor,
)

KL = dm.DivergenceBall(0.1, dm.KL())
ORDER_2 = dm.WassersteinBall(1, 2)
MATRIX = dm.TransportBall(1, dm.MatrixCost(np.abs(DEMAND[:, None] - DEMAND)))
TESTS = [[9, 11, 1, 3], [2, 4, 6, 7], [0, 10, 5, 8]]
THIRDS = [(np.setdiff1d(np.arange(12), test), test) for test in TESTS]


def test_a_sweep_equals_fresh_solves_and_leaves_the_model():
    m = capped_return()
    solved(m)
    before = state_of(m)
    frame = dm.sweep(m, [0.01, 5, 0])
    assert state_of(m) == before
    assert list(frame["status"]) == ["optimal", "infeasible", "optimal"]
    assert list(frame["value"][::2]) == close([solved(capped_return(BALL.with_radius(r))).value for r in (0.01, 0)])
    assert len(dm.plots.sweep(frame, dm.plots.blank(2))[1].lines) == 3


def test_a_sweep_changes_only_the_chosen_blocks():
    m = capped_return()
    expected = capped_return()
    expected.tail.update(ambiguity=BALL.with_radius(0.001))
    for blocks in (m.tail, "tail", [m.tail]):
        assert dm.sweep(m, [0.001], blocks=blocks)["value"][0] == close(solved(expected).value)


def test_a_param_that_is_the_radius_is_set_wherever_it_stands():
    m = service()
    m.radius = pyo.Param(initialize=0.5, mutable=True)
    m.short.update(ambiguity=dm.WassersteinBall(m.radius))
    m.cost.expr = m.stock + 100 * m.radius
    assert dm.sweep(m, [1])["value"][0] == close(solved(service(1)).value + 100)
    assert m.radius.value == 0.5


def test_another_solvers_old_results_do_not_hinder_a_sweep(caplog):
    m = service()
    pyo.SolverFactory("cbc").solve(m)
    m.short.update(samples=DEMAND[:6])
    assert dm.sweep(m, [1], "cbc")["value"][0] == close(solved(service(1, DEMAND[:6])).value)
    assert not caplog.records


def test_a_block_of_a_larger_model_is_swept_on_a_copy_of_the_whole():
    whole = pyo.ConcreteModel()
    whole.stock = pyo.Var(initialize=0)
    whole.part = pyo.Block()
    whole.part.risk = dm.WorstCaseExpectation(loss=dm.MaxAffine([1], [-whole.stock]), samples=DEMAND, ambiguity=BALL)
    whole.part.covered = pyo.Constraint(expr=whole.part.risk.bound <= 0)
    whole.part.cost = pyo.Objective(expr=whole.stock)
    assert dm.sweep(whole.part, [3])["stock"][0] == close(DEMAND.mean() + 3)
    assert whole.stock.value == 0


OPTIONS = {
    "folds": {"cv": 3},
    "in time": {"cv": 2, "time_ordered": True},
    "bootstrap": {"method": "bootstrap", "n_resamples": 3, "confidence": 0.5},
}


@pytest.mark.parametrize("options", OPTIONS)
def test_the_curve_is_that_of_the_same_ready_problem(options):
    weights = np.arange(12.0)
    ready = dm.Newsvendor(DEMAND, holding=1, shortage=3, ambiguity=ORDER_2, weights=weights)
    m = newsvendor(ORDER_2, weights=weights)
    before = state_of(m)
    found, expected = (dm.choose_radius(each, [0.5, 8], **OPTIONS[options]) for each in (m, ready))
    assert state_of(m) == before
    assert found.radius == expected.radius
    assert found.solution.value == close(expected.solution.value)
    assert list(found.curve) == list(expected.curve)
    # The decisions agree only to the square root of the gap.
    assert found.curve.to_numpy() == close(expected.curve.to_numpy(), 1e-3)


@pytest.mark.parametrize("ball", [KL, MATRIX], ids=["KL", "cost matrix"])
def test_held_out_scenarios_are_scored_at_their_best_recourse(ball):
    weights = np.sqrt(np.arange(1.0, 13))
    ready = dm.Newsvendor(DEMAND, holding=1, shortage=3, ambiguity=ball, weights=weights)
    m = two_stage_newsvendor(ball, weights=weights)
    found, expected = (dm.choose_radius(each, [0, 0.3], cv=THIRDS).curve for each in (m, ready))
    assert found.to_numpy() == close(expected.to_numpy(), 1e-3)


def test_a_maximised_score_is_in_the_users_sense():
    train = np.arange(16)
    test = np.arange(16, 24)
    choice = dm.choose_radius(capped_return(cap=5), [0, 0.5], cv=[(train, test)])
    scores = []
    for radius in (0, 0.5):
        fit = capped_return(BALL.with_radius(radius), cap=5, samples=RETURNS[:16])
        solved(fit)
        scores.append(1 + (RETURNS[16:] @ shares_of(fit)).mean())
    assert list(choice.curve["score"]) == close(scores)
    assert choice.radius == [0, 0.5][np.argmax(scores)]


def shortage_out_of_sample(radius):
    fits = [(solved(service(radius, DEMAND[train])).value, DEMAND[test]) for train, test in THIRDS]
    return np.mean([np.maximum(demand - stock, 0).mean() for stock, demand in fits])


def test_a_radius_that_breaks_a_constraint_out_of_sample_does_not_win():
    radii = [0, 1.5, 1.9, 3]
    excesses = [shortage_out_of_sample(radius) - 2 for radius in radii[:3]]
    assert excesses[0] > 0 > excesses[1]
    choice = dm.choose_radius(service(), radii, cv=THIRDS)
    assert choice.radius == 1.5
    assert list(choice.curve["violation"][:3]) == close([excesses[0], 0, 0], 1e-5)
    assert list(choice.curve["broken"]) == ["served", "", "", ""]
    # No stock keeps the shortage below a radius of 3.
    assert choice.curve.iloc[3][["value", "score", "violation"]].isna().all()
    assert dm.plots.validation_curve(choice, dm.plots.blank()).lines[-1].get_xdata()[0] == 1.5


def test_the_search_finds_a_radius_at_which_the_constraint_just_holds():
    radius = dm.choose_radius(service(), cv=THIRDS).radius
    assert shortage_out_of_sample(radius) <= 2 < shortage_out_of_sample(radius / 1.4)


def test_a_resample_that_breaks_a_constraint_is_not_reliable():
    choice = dm.choose_radius(service(), [0, 1.99], method="bootstrap", n_resamples=6, confidence=0.6)
    assert choice.radius == 1.99


def test_single_rows_do_not_pass_a_cvar_constraint_by_their_mean():
    demand = np.array([1.0, 2, 3, 4, 5, 6, 7, 30])
    stocks = [np.ceil(cvar(np.delete(demand, row), 0.75)) for row in range(8)]
    assert np.mean(demand - stocks) < 0
    with pytest.raises(dm.InputError, match=r"misses safe\[east\]\.holds by .* Give larger radii"):
        dm.choose_radius(sites({"east": demand}), [0], cv=8)


def test_a_radius_that_all_the_rows_make_infeasible_is_passed_over():
    # The mean is 1.5 on the training rows, but 9 on all.
    m = newsvendor(dm.WassersteinBall(1, 2), demand=[1.0, 2, 3, 30])
    m.mean = dm.WorstCaseExpectation(loss=dm.MaxAffine([1], [0]), samples=[1.0, 2, 3, 30], ambiguity=ORDER_2)
    m.small = pyo.Constraint(expr=m.mean.bound <= 10)
    choice = dm.choose_radius(m, [0, 3], cv=[([0, 1], [2])])
    assert choice.curve["score"][1] < choice.curve["score"][0]
    assert (choice.radius, choice.solution.status) == (0, "optimal")


def test_parallel_jobs_take_a_model_with_lambdas_and_closures():
    def build(limit=90):
        m = sites({"east": DEMAND, "west": DEMAND / 2})
        m.room = pyo.Constraint(m.stock.index_set(), rule=lambda _, site: m.stock[site] <= limit)
        return m

    frames = [dm.sweep(build(), [0, 1, 2], n_jobs=jobs) for jobs in (None, 2)]
    assert list(frames[1]["value"]) == close(list(frames[0]["value"]))
    choices = [dm.choose_radius(build(), [0, 6], cv=2, n_jobs=jobs) for jobs in (None, 2)]
    assert list(choices[1].curve["score"]) == close(list(choices[0].curve["score"]))


def with_lock():
    m = service()
    lock = threading.Lock()
    m.locked = pyo.Constraint(rule=lambda m: m.stock >= lock.locked() + 1)
    return m


def without_blocks():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 1))
    m.cost = pyo.Objective(expr=m.x)
    return m


CANDIDATES = dm.TransportBall(1, dm.CandidateCost(np.arange(12) // 2, np.arange(12) % 2))
REFUSALS = {
    "no block": (lambda: dm.sweep(without_blocks(), [0]), "no active block"),
    "a misspelt block": (lambda: dm.sweep(service(), [0], blocks="shrot"), "Did you mean 'short'"),
    "no chosen block": (lambda: dm.sweep(service(), [0], blocks=[]), "blocks is empty"),
    "blocks of a ready problem": (
        lambda: dm.sweep(dm.FixedLoss(dm.ScenarioLoss([1]), ambiguity=KL), [0], blocks="a"),
        "Leave it out",
    ),
    "unequal samples": (lambda: dm.choose_radius(sites({"a": DEMAND, "b": DEMAND[:5]}), [0]), "cannot share folds"),
    "candidates": (lambda: dm.choose_radius(newsvendor(CANDIDATES), [0]), "Candidate points"),
    "nonlinear recourse": (lambda: dm.choose_radius(two_stage_newsvendor(KL, power=2), [0]), "only for linear"),
    "always infeasible": (lambda: dm.choose_radius(service(most=1), [0, 1], cv=2), "no optimum"),
    "cannot be pickled": (lambda: dm.sweep(with_lock(), [0, 1], n_jobs=2), "n_jobs=1"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals_name_the_cause(case):
    call, message = REFUSALS[case]
    with pytest.raises(dm.InputError, match=message):
        call()
