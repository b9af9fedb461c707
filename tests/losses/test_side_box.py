"""The c-transform of two-sided terms in a box, against the best move up every choice of sides."""

import itertools

import numpy as np
import pytest

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.losses import side_branching
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.side_transform import AlongSidesInBox

UNITS = [1, 1, 2, 1, 0.5, 0]
SLOPES = np.array([[-1, -4, -0.5, 0, -2, -1], [5, 2, 3, 2.5, 2, 4]])
BOXES = {"closed": dm.Box(0, 15), "floor": dm.Box(0), "mixed": dm.Box(0, [15, np.inf, 15, 15, np.inf, 15])}
COSTS = [(1, 2), (1, np.inf), (1.5, 3), (2, np.inf), (2, 1), (3, 2), (np.inf, 1), (np.inf, 2), (np.inf, 1.3)]
BALLS = {f"order {order}, norm {norm}": dm.WassersteinBall(6, order, norm, units=UNITS) for order, norm in COSTS}
for norm in (1, 2, np.inf):
    cost = dm.SoftBallCost(2, dm.PowerPenalty(0.01, 2), norm, UNITS)
    BALLS[f"soft, norm {norm}"] = dm.RegularizedBall(0.1, dm.KL(), cost)


def values_and_truth(ball, box, price_share):
    """Whole demands lie on the orders and on the faces of the box."""
    demand = np.random.default_rng(8).gamma(2, 4, (60, 6)).round().clip(0, 15)
    orders = np.array([9, 4, 12, 15, 0, 7])
    ambiguity_set = AmbiguitySet.around(demand, ball, support=box)
    transform = AlongSidesInBox(ambiguity_set, SLOPES, SLOPES[:, None] * (demand - orders), np.arange(6))
    price = max(price_share * transform.typical_price(), transform.lowest_price)

    every = np.array(list(itertools.product(*SLOPES.T)))
    multiplied_out = MaxAffineLoss((Pieces.affine(every, -every @ orders),)).on(ambiguity_set)
    return transform.at(price).values, multiplied_out.c_transform_within_support().at(price).values


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("price_share", [0.1, 0.6])
def test_it_is_the_best_choice_of_sides(ball, box, price_share):
    np.testing.assert_allclose(*values_and_truth(BALLS[ball], BOXES[box], price_share), rtol=1e-11)


def test_it_stays_above_where_the_trees_are_cut_short(monkeypatch):
    monkeypatch.setattr(side_branching, "_MOST_NODES", 0)
    values, truth = values_and_truth(dm.WassersteinBall(20, np.inf, 1), BOXES["closed"], 1)
    assert (values >= truth - 1e-11).all()
    assert (values > truth + 1e-6).any()
