"""Solves seeded random instances, and checks each answer against the explicit primal and dual.

    python -m benchmarks.reliability [COUNT] [--first SEED] [--jobs N]

Each instance is drawn at scale 1, where the explicit programs are solved as the reference. What is
tested is its twin with the data scaled by 1e-8 to 1e8, whose optimum follows from the reference.
"""

import argparse
import collections
import time
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

import dromodels as dm

KINDS = ["fixed", "finite", "quantile", "fixed_design", "hinge", "logistic", "portfolio", "newsvendor"]


@dataclass(frozen=True)
class Trial:
    seed: int
    description: str
    verdict: str
    seconds: float


def random_divergence(rng):
    alpha = dm.AlphaDivergence(rng.choice([1.2, 1.5, 2, 4]))
    return [dm.KL(), alpha, dm.ChiSquared(), dm.TotalVariation(), dm.Hellinger(), dm.Burg()][rng.integers(6)]


def random_ball(rng, n_rows, n_units, scale, finite):
    """The ball for data multiplied by `scale`."""
    family, norm = (
        rng.choice(["wasserstein"] * 2 + ["transport", "divergence", "regularized"]),
        rng.choice([1, 2, 2, 3, np.inf]),
    )
    radius = 0.0 if rng.random() < 0.07 else 10 ** rng.uniform(-3, 0.3)
    units = rng.choice([0, 0.3, 1, 1, 4], n_units) if rng.random() < 0.25 else None
    if family == "wasserstein" and not finite:
        return dm.WassersteinBall(radius * scale, rng.choice([1, 1, 1.5, 2, 2, 5, np.inf]), norm, units)
    if family == "divergence":
        return dm.DivergenceBall(radius / 2, random_divergence(rng))
    if finite or rng.random() < 0.08:
        costs = np.where(rng.random((n_rows, n_rows)) < 0.5, np.inf, rng.exponential(size=(n_rows, n_rows)))
        cost = dm.MatrixCost(np.where(np.eye(n_rows), 0, costs))
    else:
        size, power, slope = rng.uniform(0.3, 3), rng.choice([1, 1.5, 2, 3]), rng.choice([0, 0, 0.5])
        penalties = [dm.PowerPenalty(size / scale**power, power, slope / scale)] * 2
        penalties += [dm.ExponentialPenalty(size, 1.5 / scale), dm.HardPenalty()]
        cost = dm.SoftBallCost(rng.choice([0, 0.05, 0.2]) * scale, penalties[rng.integers(4)], norm, units)
    if family == "regularized":
        return dm.RegularizedBall(radius / 2, random_divergence(rng), cost)
    return dm.TransportBall(radius / 2, cost)


def random_support(rng, x, scale):
    kind, margin = rng.choice(["none"] * 3 + ["box", "lower", "polyhedron"]), rng.choice([0, 0.1, 2])
    if kind == "polyhedron":
        matrix = rng.normal(size=(3, x.shape[1]))
        return dm.Polyhedron(matrix, ((x @ matrix.T).max(axis=0) + margin) * scale)
    lower, upper = (x.min(axis=0) - margin) * scale, (x.max(axis=0) + margin) * scale
    return None if kind == "none" else dm.Box(lower, upper if kind == "box" else None)


def random_problem(seed, scale):
    """An instance, and the factor by which `scale` multiplies its optimum."""
    rng = np.random.default_rng(seed)
    kind, n, d = KINDS[seed % len(KINDS)], int(rng.choice([1, 3, 8, 15, 15, 30])), int(rng.integers(1, 4))
    n = max(n, 8) if kind in ("hinge", "logistic") else n
    x = rng.standard_t(rng.choice([2, 30]), (n, d))
    x = np.round(x) if rng.random() < 0.15 else x
    weights = [None, None, rng.exponential(size=n), 10 ** rng.uniform(-12, 0, n) * (rng.random(n) < 0.8)][
        rng.integers(4)
    ]
    if weights is not None:
        weights[:2] += 0.3
    is_regression = kind in ("quantile", "fixed_design")
    common = {
        "ambiguity": random_ball(rng, n, d + is_regression, scale, kind == "finite"),
        "weights": weights,
    }
    if kind == "finite":
        return dm.FixedLoss(dm.ScenarioLoss(x[:, 0] * scale), **common), scale
    y, quantile = x @ rng.normal(size=d) + rng.normal(size=n), rng.choice([0.01, 0.25, 0.5, 0.9])
    if kind == "fixed_design":
        return dm.FixedDesign(x * scale, y * scale, quantile=quantile, **common), scale
    common["support"] = random_support(rng, x, scale)
    if kind == "fixed":
        parts = [
            dm.MaxAffine(rng.normal(size=(3, d)) * (rng.random(d) < 0.7), rng.normal(size=3) * scale) for _ in range(2)
        ]
        return dm.FixedLoss(sum(parts[: rng.integers(1, 3)]), x * scale, **common), scale
    if kind == "quantile":
        options = {"perturb": rng.choice(["all", "features"]).item(), "fit_intercept": rng.random() < 0.8}
        return dm.QuantileRegression(x * scale, y * scale, quantile=quantile, **options, **common), scale
    if kind == "portfolio":
        options = {"risk_aversion": rng.choice([0, 1, 10]), "cvar_level": rng.choice([0.5, 0.95])}
        return dm.Portfolio(x * scale, **options, **common), scale
    if kind == "newsvendor":
        options = {"holding": rng.uniform(0.1, 2, d), "shortage": rng.uniform(0, 8, d)}
        return dm.Newsvendor(x * scale, capacity=scale if rng.random() < 0.5 else None, **options, **common), scale
    n_classes = 3 if rng.random() < 0.25 and (kind == "hinge" or common["ambiguity"].stages()[1] is None) else 2
    labels = np.argsort(np.argsort(y + rng.normal(size=n))) * n_classes // n
    bound = 3 / scale if rng.random() < 0.5 else None
    return dm.Classification(x * scale, labels, loss_function=kind, coef_bound=bound, **common), 1.0


def run(seed):
    scale = 10.0 ** np.random.default_rng([seed, 1]).integers(-8, 9)
    problem, factor = random_problem(seed, scale)
    started = time.perf_counter()
    solution = dm.solve(problem, time_limit=60)
    seconds, verdict = time.perf_counter() - started, "not certified"
    if solution.status == "optimal":
        reference = dm.verify(random_problem(seed, 1.0)[0], time_limit=20)
        values = {check.program: check.value for check in reference.checks}
        # The dual's value is feasible and the primal's is attained, so they judge only if they agree.
        tolerance = 3e-6 * max(abs(values.get("dual", np.nan)), 1e-2)
        if not abs(values.get("primal", np.nan) - values.get("dual", np.nan)) <= tolerance:
            verdict = "certified, no reference"
        else:
            verdict = "certified, agrees" if abs(solution.value / factor - values["dual"]) <= tolerance else "WRONG"
    description = f"{KINDS[seed % len(KINDS)]} x{scale:g} {type(problem.support).__name__} gap {solution.gap:.0e}"
    description += f" {problem.ambiguity!s:.150}"
    return Trial(seed, " ".join(description.split()), verdict, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=5000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    seeds, verdicts = range(options.first, options.first + options.count), collections.Counter()
    for trial in Parallel(options.jobs, return_as="generator")(map(delayed(run), seeds)):
        verdicts[trial.verdict] += 1
        if trial.verdict != "certified, agrees" or trial.seconds > 5:
            print(f"{trial.seed:5} {trial.verdict:24}{trial.seconds:5.1f} s  {trial.description}", flush=True)
    print(dict(verdicts))
    return int(verdicts["WRONG"] > 0 or verdicts["not certified"] > 0.005 * options.count)


if __name__ == "__main__":
    raise SystemExit(main())
