"""Every result names its ball, its norm and its support."""

import json

import numpy as np
import pytest

import dromodels as dm
from dromodels.cli.output import as_json, record_of
from tests.helpers import INSTANCES
from tests.workflow.two_stage.test_workflow import HISTORY, shops, two_stage
from tests.workflow.user_models.examples import DEMAND, RETURNS, capped_return, newsvendor, service

LOSS = dm.MaxAffine([[1, 2, 0]], [0])


def named(solution):
    return [text for heading, text in solution.summary() if heading in ("ball", "norm", "support")]


CASES = {
    "Wasserstein in a box": (
        dm.WassersteinBall(0.1, 2, np.inf, units=[1, 2, 3]),
        dm.Box({"gold": -2, "bonds": -1, "stocks": -np.inf}, [1, np.inf, np.inf]),
        [
            "Wasserstein of order 2, radius 0.1",
            "inf, with a unit for each column",
            "a box, bonds from -1 to 1, gold at least -2",
        ],
        {"kind": "wasserstein", "order": 2, "norm": "inf", "units": [1, 2, 3]},
    ),
    "a support at radius 0": (
        dm.WassersteinBall(0, 1, 1),
        dm.Polyhedron([[1, 1, 1]], [9]),
        ["Wasserstein of order 1, radius 0", "1", "a polyhedron with 1 facet"],
        {"support": {"kind": "polyhedron", "matrix": [[1, 1, 1]], "bound": [9]}},
    ),
    "a divergence": (
        dm.DivergenceBall(0.2, dm.AlphaDivergence(3)),
        None,
        ["divergence AlphaDivergence(order=3), radius 0.2", "none: samples do not move", "the samples"],
        {"kind": "divergence", "divergence": "alpha", "divergence_order": 3, "norm": None, "support": None},
    ),
    "both stages": (
        dm.RegularizedBall(0.2, dm.KL(), dm.SoftBallCost(0.5, dm.HardPenalty(), 3)),
        None,
        ["divergence KL and transport at HardPenalty beyond a free move of 0.5, radius 0.2", "3", "unbounded"],
        {"kind": "regularized", "divergence": "kl", "penalty": "hard", "delta": 0.5, "norm": 3},
    ),
}


@pytest.mark.parametrize(("ball", "support", "words", "facts"), CASES.values(), ids=CASES)
def test_in_words_and_in_json(ball, support, words, facts):
    solution = dm.worst_case(LOSS, RETURNS, ball, support=support)
    assert named(solution) == words
    (record,) = json.loads(as_json(record_of(solution)))["balls"]
    assert record | facts == record
    assert record["radius"] == ball.radius


def test_a_score_names_the_ball_that_it_was_taken_under():
    problem = dm.load(INSTANCES / "engel.dat")
    other = dm.WassersteinBall(3, 1, 1)
    assert named(dm.evaluate(problem, {"coef": [0.5], "intercept": 0}, ambiguity=other))[0].endswith("1, radius 3")
    assert named(dm.evaluate(newsvendor(dm.WassersteinBall(1)), {"order": 9}, ambiguity=other))[0].endswith("radius 3")


def test_blocks_are_grouped_by_their_balls():
    m = capped_return()
    assert named(dm.solve(m)) == ["Wasserstein of order 1, radius 0.02", "1", "unbounded"]
    m.tail.update(support=dm.Box(-1))
    assert named(dm.solve(m)) == [
        "of mean: Wasserstein of order 1, radius 0.02; norm 1; support: unbounded",
        "of tail: Wasserstein of order 1, radius 0.02; norm 1; support: a box, every column at least -1",
    ]
    assert named(m.tail.solution)[2] == "a box, every column at least -1"


def test_an_infeasible_model_names_its_ball():
    assert named(dm.solve(service(2.5, DEMAND, most=5)))[0] == "Wasserstein of order 1, radius 2.5"


@pytest.mark.parametrize("call", [dm.solve, dm.verify])
@pytest.mark.parametrize("radius", [0, 0.5])
def test_two_stages_name_the_users_ball_and_not_its_stand_in(call, radius):
    problem = two_stage(shops(), HISTORY, dm.WassersteinBall(radius, 1, 1)).changed(support=dm.Box(0, 20))
    expected = [f"Wasserstein of order 1, radius {radius}", "1", "a box, every column from 0 to 20"]
    assert named(call(problem)) == expected
