"""The search for a radius, and the folds that it scores on."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.workflow.splits import folds
from dromodels.workflow.validation import Validation, best_radii


class KnownScores(Validation):
    """A validation whose held-out score is a given function of the radius."""

    def __init__(self, score):
        self.score = score

    def curve(self, radii):
        return {"radius": radii, "score": self.score(radii)}


@pytest.mark.parametrize("offset", [0.0, -20.0], ids=["losses", "gains"])
@pytest.mark.parametrize("best", [4.0, 0.37, 2e-3, 3e-6])
def test_the_search_ends_within_half_its_finest_step(best, offset):
    validation = KnownScores(lambda radii: offset + np.abs(np.log10((radii + 1e-12) / best)))
    (found,) = best_radii(validation.search(scale=5.0))
    assert abs(np.log10(found / best)) <= 1 / 16


def test_a_radius_that_changes_no_decision_is_not_chosen():
    # At order 1 without a support, the ball adds a constant to a newsvendor's cost.
    demand = np.random.default_rng(0).gamma(9, 2, (21, 1))
    problem = dm.Newsvendor(demand, holding=1, shortage=2.3, ambiguity=dm.WassersteinBall(1))
    assert dm.choose_radius(problem, cv=3).radius == 0


def test_samples_without_spread_get_radius_zero():
    problem = dm.Newsvendor([[3.0]] * 4, holding=1, shortage=2, ambiguity=dm.WassersteinBall(1, 2))
    assert list(dm.choose_radius(problem, cv=2).curve["radius"]) == [0]


def test_folds_part_the_rows_and_share_out_each_class():
    y = np.repeat([0, 1], [17, 3])
    problem = dm.Classification(np.arange(20.0), y, loss_function="hinge", ambiguity=dm.WassersteinBall(1))
    splits = folds(problem, 3, time_ordered=False, generator=np.random.default_rng(0))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(20))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(20))
        assert y[test].sum() == 1
