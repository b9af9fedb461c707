import numpy as np
import pytest

from dromodels.deadline import NEVER
from dromodels.solvers.structured.quasi_newton import Cut, QuasiNewton


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_soft_threshold_and_a_flat_mixture_of_cuts(seed):
    target = np.random.default_rng(seed).normal(size=8)

    def cut_at(point):
        return Cut(point, ((point - target) ** 2).sum() / 2 + np.abs(point).sum(), point - target + np.sign(point))

    descent = QuasiNewton(cut_at, np.ones(8))
    mixture = next(descent.mixtures(1e-8, NEVER))
    least = cut_at(np.sign(target) * np.maximum(np.abs(target) - 1, 0)).value
    assert descent.best.value - least <= mixture.gap < 1e-8
    assert mixture.shares @ [cut.gradient for cut in mixture.cuts] == pytest.approx(0, abs=1e-8)
