"""Paths, folds and resamples that are solved as batches, against the same fits one at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dromodels as dm
from dromodels.estimators import paths as paths_module
from dromodels.estimators.paths import Sampling, paths, theta_of
from dromodels.routes.margins import MarginRoute

SHAPES = {"small": (60, 4), "wide": (25, 40), "reduced": (2500, 3)}


def regression(shape, norm=2, offset=0.0, **options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=SHAPES[shape])
    y = x[:, :3].sum(axis=1) + rng.standard_t(3, len(x))
    return dm.QuantileRegression(
        x + offset, y + offset, quantile=0.8, ambiguity=dm.WassersteinBall(0, 2, norm), **options
    )


def forbid(*_):
    raise AssertionError("The batch left a fit to be solved alone.")


@pytest.mark.parametrize("norm", [1, 2, 3, np.inf])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_path_has_the_values_of_cold_fits(monkeypatch, shape, norm):
    problem = regression(shape, norm)
    radii = [0.003, 0.01, 0.02, 0.5, 0.1]
    expected = [dm.solve(problem.at_radius(radius)).value for radius in radii]
    monkeypatch.setattr(MarginRoute, "candidates", forbid)
    frame = dm.sweep(problem, radii)
    assert (frame["status"] == "optimal").all()
    assert_allclose(frame["value"], expected, rtol=1e-6)


@pytest.mark.parametrize(("shape", "norm", "offset"), [(shape, 2, 0) for shape in SHAPES] + [("small", np.inf, 1e7)])
def test_samplings_with_their_own_units_match_certified_fits(monkeypatch, shape, norm, offset):
    problem = regression(shape, norm, offset, perturb="features")
    rng = np.random.default_rng(1)
    n_rows, n_columns = problem.samples.shape
    samplings = [Sampling(rng.poisson(1.0, n_rows) / 1.0, rng.uniform(0.3, 3, n_columns)) for _ in range(2)]
    radii = np.array([3.0, 0.3, 0.0, 0.05, 0.01])
    monkeypatch.setattr(paths_module, "_path", forbid)
    found = paths(problem, samplings, radii, n_jobs=1)
    for (weights, units), thetas, values in zip(samplings, *found, strict=True):
        for radius, theta, value in zip(radii, thetas, values, strict=True):
            one = problem.changed(weights=weights, ambiguity=dm.WassersteinBall(radius, 2, norm, units))
            best = dm.solve(one)
            assert value == pytest.approx(best.value, rel=1e-4, abs=1e-6)
            decision = {"coef": theta[:-1], "intercept": theta[-1]}
            assert dm.evaluate(one, decision).value == pytest.approx(best.value, rel=1e-4, abs=1e-6)
            assert theta.shape == theta_of(best.decision).shape


def test_no_time_leaves_every_fit_unfinished():
    problem = regression("small")
    found = paths(problem, [Sampling(np.ones(60))], np.array([0.1, 0.0]), n_jobs=1, seconds=0)
    assert np.isnan(found.thetas).all()
