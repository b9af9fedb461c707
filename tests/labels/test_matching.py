"""The rule itself: by label, by position, or refused."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dromodels as dm
from dromodels.labels import Axis, in_order, read

REGIONS = ["north", "south"]


def order(given, wanted):
    """Which given entry lands at each wanted label. None stands for pandas' default numbering."""
    size = len(given or wanted)
    axis = Axis("the wanted", len(wanted or given)).also(
        read("wanted", pd.Series(0, wanted or pd.RangeIndex(size))).rows
    )
    return in_order("given", pd.Series(range(size), given), axis).astype(int).tolist()


BY_LABEL = {
    "reordered": (["south", "north"], REGIONS, [1, 0]),
    "case and spaces": ([" SOUTH", "North\u00a0"], REGIONS, [1, 0]),
    "inner spaces": (["Cape Town", "NewYork"], ["new york", "capetown"], [1, 0]),
    "case alone tells them apart": (["A", "a"], ["a", "A"], [1, 0]),
    "years as text": (["2025", "2024"], [2024, 2025], [1, 0]),
    "years as floats": ([2025.0, 2024.0], ["2024", "2025"], [1, 0]),
    "tuples": ([("b", 1), ("a", 2), ("a", 1)], [("a", 1), ("a", 2), ("b", 1)], [2, 1, 0]),
    "tuples as text": (["('b', 1)", "a, 1"], [("a", 1), ("b", 1)], [1, 0]),
    "dates": (list(pd.to_datetime(["2024-01-02", "2024-01-01"])), [datetime.date(2024, 1, 1), "2024-01-02"], [1, 0]),
    "a rotation is not its inverse": ([2, 3, 1], [1, 2, 3], [2, 0, 1]),
    "shuffled against the default": ([1, 2, 0], None, [2, 0, 1]),
}

BY_POSITION = {
    "unrelated": (["first", "second"], REGIONS),
    "a prefix, in order": (["price_north", "price_south"], REGIONS),
    "one initial by chance": (["a", "b", "c"], ["corn", "wheat", "beets"]),
    "default against a count from 1": (None, [1, 2, 3]),
    "a count from 1 against one from 0": ([1, 2, 3], [0, 1, 2]),
    "numbered names against a count from 0": (["asset1", "asset2", "asset3"], [0, 1, 2]),
    "digits by chance": (["lag1", "price", "pm2"], [0, 1, 2]),
    "reset against a split": (None, [7, 0, 2]),
    "a split against reset": ([7, 0, 2], None),
    "the same repeats": (["a", "a", "b"], ["a", "a", "b"]),
}

REFUSED = {
    "in part": (["north", "east"], REGIONS, "'south' is missing"),
    "one too few": (["south"], REGIONS, "'north' is missing"),
    "one too many": (["north", "south", "east"], REGIONS, "'east' is extra"),
    "twice": (["north", "North", "NORTH"], ["nORTH", "a", "b"], "only in part"),
    "repeats in another order": (["a", "b", "a"], ["a", "a", "b"], "'a' is there twice"),
    "shifted years": ([2024, 2025], [2023, 2024], "2023 is missing"),
    "a prefix": (["price_south", "price_north"], REGIONS, "another order"),
    "different suffixes": (["south_cost", "north_price"], REGIONS, "another order"),
    "camel case": (["SouthPrice", "NorthPrice"], ["q_north", "q_south"], "another order"),
    "compounds": (["southprice", "northprice"], REGIONS, "another order"),
    "initials": (["S", "N"], REGIONS, "another order"),
    "misspelt": (["suoth", "nort"], REGIONS, "another order"),
    "one word elsewhere": (["price_south", "price_east"], REGIONS, "another order"),
    "numbered names": (["x2", "x1"], [0, 1], "another order"),
    "prefixed years": (["y2025", "y2024"], [2024, 2025], "another order"),
    "flattened tuples": (["b_1", "a_2", "a_1", "b_2"], [("a", 1), ("a", 2), ("b", 1), ("b", 2)], "another order"),
    "default against a full shuffle": (None, [1, 2, 0], "may be meant by position"),
}


@pytest.mark.parametrize(("given", "wanted", "expected"), BY_LABEL.values(), ids=BY_LABEL)
def test_by_label(given, wanted, expected):
    assert order(given, wanted) == expected


@pytest.mark.parametrize(("given", "wanted"), BY_POSITION.values(), ids=BY_POSITION)
def test_by_position(given, wanted):
    assert order(given, wanted) == list(range(len(given or wanted)))


@pytest.mark.parametrize(("given", "wanted", "cause"), REFUSED.values(), ids=REFUSED)
def test_refused_with_both_lists(given, wanted, cause):
    with pytest.raises(dm.InputError, match=cause) as refusal:
        order(given, wanted)
    assert str(wanted) in str(refusal.value)
    assert str(given or list(range(len(wanted)))) in str(refusal.value)


@pytest.mark.parametrize("seed", range(20))
def test_decorated_and_shuffled_names_never_land_in_the_wrong_place(seed):
    rng = np.random.default_rng(seed)
    wanted = list(rng.choice(["oats", "rye", "wheat", "barley", "rice", "maize", "millet"], 4, replace=False))
    decorate = [str.upper, "{} ".format, "yield_{}".format, "{} (t/ha)".format, "{}2024".format][seed % 5]
    shuffle = rng.permutation(4)
    try:
        landed = order([decorate(wanted[place]) for place in shuffle], wanted)
    except dm.InputError:
        assert seed % 5 >= 2
    else:
        assert shuffle[landed].tolist() == [0, 1, 2, 3]


def test_plain_arrays_import_no_data_frame_library():
    code = (
        "import sys, numpy as np, dromodels as dm;"
        "ball = dm.WassersteinBall(0.1, 2, units=[1, 2, 3]);"
        "dm.solve(dm.QuantileRegression(np.eye(2), [1, 2], quantile=0.5, ambiguity=ball, weights=[1, 2]));"
        "print([name for name in ('pandas', 'narwhals', 'pyomo') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
