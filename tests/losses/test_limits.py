"""Many pieces take little more memory than one number for each sample and piece, and larger inputs are refused."""

import tracemalloc

import numpy as np
import pytest

import dromodels as dm
from dromodels.losses import limits, sampling
from tests.helpers import BALLS, close, random_loss, worst


@pytest.mark.parametrize(
    ("ball", "support"),
    [
        (BALLS["order 1, norm 1"], None),
        (BALLS["order 2"], None),
        (BALLS["KL"], None),
        (dm.WassersteinBall(0.3, np.inf, np.inf), dm.Box(-1, 1)),
    ],
    ids=["order 1", "order 2", "kl", "box"],
)
def test_memory_for_many_pieces(ball, support):
    loss, samples = random_loss(0, rows=20_000, columns=2, pieces=300)
    tracemalloc.start()
    try:
        worst(loss, samples, ball, support=support)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * 8 * 20_000 * 300


@pytest.mark.parametrize(
    "ball",
    [BALLS["order 1, norm 1"], BALLS["order 2"], BALLS["Burg, quadratic"]],
    ids=["order 1", "order 2", "regularized"],
)
@pytest.mark.parametrize("support", [None, dm.Box(-1, [1, np.inf])], ids=["free", "box"])
def test_tiny_blocks_agree_with_the_explicit_dual(monkeypatch, ball, support):
    monkeypatch.setattr(sampling, "_BLOCK_CELLS", 20)
    loss, samples = random_loss(1, rows=23, pieces=5)
    problem = dm.FixedLoss(loss, samples, ambiguity=ball, weights=np.arange(23) % 4, support=support)
    result = dm.verify(problem)
    assert result.verified
    assert result.distribution.losses == close(loss(result.distribution.points), 1e-9)


def test_too_many_samples_are_refused_with_the_number_that_fits(monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 50_000_000)
    problem = dm.Newsvendor(np.zeros((20_000, 20)), holding=1, shortage=2, ambiguity=BALLS["order 1, norm 1"])
    with pytest.raises(dm.InputError, match=r"20,000 samples would take about 0.1 GB.*the limit is 9,\d{3} samples"):
        dm.solve(problem)


def test_too_many_pieces_are_refused():
    loss, samples = random_loss(0, rows=50_000, columns=1, pieces=10_000)
    with pytest.raises(dm.InputError, match="Samples times pieces is 500,000,000"):
        dm.worst_case(loss, samples, BALLS["order 1, norm 1"])
