"""The threads of the numerical libraries during a solve."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import dromodels as dm
from dromodels import threads


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def threads_in_a_solve():
    seen = set()

    def loss(points, origins):
        seen.update(blas_threads())
        return points[:, 0], np.ones(points.shape)

    dm.worst_case(dm.DifferentiableLoss(loss), [[0.0], [1.0]], dm.WassersteinBall(0.1, np.inf))
    return seen


@pytest.fixture
def two_threads(monkeypatch):
    for name in threads._SETTINGS:
        monkeypatch.delenv(name, raising=False)
    with threadpool_limits(2, "blas"):
        yield blas_threads()


def test_a_solve_uses_one_thread_and_gives_the_others_back(two_threads):
    assert threads_in_a_solve() == {1}
    assert blas_threads() == two_threads != {1}


def test_a_number_that_the_user_set_is_kept(two_threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert threads_in_a_solve() == two_threads
