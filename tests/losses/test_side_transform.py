"""The c-transform of two-sided terms, against trying every choice of sides."""

import itertools

import numpy as np
import pytest

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.losses import side_branching, side_choice
from dromodels.losses.side_transform import AlongSides

N_ITEMS = 7
COSTS = [(2, 1), (np.inf, 1), (2, np.inf), (1.5, 3), (np.inf, 2), (3, 1.2)]


def transform_and_truth(order, norm, holding, shortage):
    """The transform's values at a price at which many sides change, and the best of all choices of sides."""
    rng = np.random.default_rng(3)
    unmet = rng.integers(-4, 5, (300, N_ITEMS)) * rng.choice([1, 0.3], (300, 1))
    units = np.array([1, 1, 1, 1, 1, 1, 0.0])
    ambiguity_set = AmbiguitySet.around(unmet, dm.WassersteinBall(4, order, norm, units=units))
    slopes = np.array([-holding, shortage])
    transform = AlongSides(ambiguity_set, slopes, slopes[:, None] * unmet, np.arange(N_ITEMS))
    price = transform.typical_price()

    every = np.array(list(itertools.product(*slopes.T)))
    dual_order = {1: np.inf, np.inf: 1}.get(norm) or norm / (norm - 1)
    premiums = ambiguity_set.transport.conjugate(np.linalg.norm(every * units, dual_order, axis=1), price)
    return transform.at(price).values, (unmet @ every.T + premiums).max(axis=1)


@pytest.mark.parametrize(("order", "norm"), COSTS)
@pytest.mark.parametrize("kind", ["mixed", "equal", "free to hold"])
def test_it_is_the_best_choice_of_sides(order, norm, kind):
    holding, shortage = np.random.default_rng(4).uniform([[0.1], [1]], [[3], [6]], (2, N_ITEMS))
    if kind == "equal":
        holding, shortage = np.full((2, N_ITEMS), [[1.0], [5.0]])
    values, truth = transform_and_truth(order, norm, holding * (kind != "free to hold"), shortage)
    np.testing.assert_allclose(values, truth, rtol=1e-12, atol=1e-12)


def test_branching_settles_the_sides_that_are_too_many_to_list(monkeypatch):
    monkeypatch.setattr(side_choice, "_MOST_IN_DOUBT", 0)
    values, truth = transform_and_truth(np.inf, 2, np.full(N_ITEMS, 0.5), np.linspace(2, 6, N_ITEMS))
    np.testing.assert_allclose(values, truth, rtol=1e-12, atol=1e-12)


def test_it_stays_above_where_too_many_sides_are_in_doubt(monkeypatch):
    monkeypatch.setattr(side_choice, "_MOST_IN_DOUBT", 0)
    monkeypatch.setattr(side_branching, "_MOST_NODES", 0)
    # Regrets in proportion to the rises make many sets nearly as good.
    holding = np.linspace(0.5, 3, N_ITEMS)
    values, truth = transform_and_truth(np.inf, 2, holding, holding + 4)
    assert (values >= truth - 1e-12).all()
    assert (values > truth + 1e-6).any()


def test_it_stays_above_where_powers_of_the_gains_underflow():
    values, truth = transform_and_truth(np.inf, 1.002, np.full(N_ITEMS, 0.6), np.linspace(2, 4, N_ITEMS))
    assert (values >= truth - 1e-12).all()
