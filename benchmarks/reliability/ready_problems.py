"""Random ready problems, checked against their explicit primal and dual.

Each instance is drawn at scale 1, where the explicit programs are solved as the reference. What is
tested is its twin with the data scaled by 1e-8 to 1e8, whose optimum follows from the reference.
"""

import math
import time
from functools import partial

import numpy as np

import dromodels as dm
from benchmarks.reliability.balls import random_ball
from benchmarks.reliability.trials import TIME_LIMIT, Trial, Verdict, crash_report

KINDS = ["fixed", "finite", "quantile", "fixed_design", "hinge", "logistic", "portfolio", "newsvendor"]
# Every other turn of these kinds goes to its twin with a squared loss.
SQUARED = {"fixed": "fixed_square", "quantile": "least_squares", "portfolio": "variance"}
# The tested solve and both explicit programs may each be off by a relative 1e-6.
TOLERANCE = 3e-6
# The data have size 1, so a value nearer to 0 than this is compared absolutely.
LEAST_SIZE = 1e-2
REFERENCE_TIME_LIMIT = 20


def kind_of(seed):
    turn, number = divmod(seed, len(KINDS))
    return SQUARED.get(KINDS[number], KINDS[number]) if turn % 2 else KINDS[number]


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
    kind, n, d = kind_of(seed), int(rng.choice([1, 3, 8, 15, 15, 30])), int(rng.integers(1, 4))
    n = max(n, 8) if kind in ("hinge", "logistic") else n
    x = rng.standard_t(rng.choice([2, 30]), (n, d))
    x = np.round(x) if rng.random() < 0.15 else x
    weights = [None, None, rng.exponential(size=n), 10 ** rng.uniform(-12, 0, n) * (rng.random(n) < 0.8)][
        rng.integers(4)
    ]
    if weights is not None:
        weights[:2] += 0.3
    is_regression = kind in ("quantile", "fixed_design", "least_squares")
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
    if kind == "fixed_square":
        score = dm.MaxAffine(rng.normal(size=(1, d)), rng.normal(size=1) * scale)
        added = dm.MaxAffine(rng.choice([0, 1]) * rng.normal(size=(1, d)) * scale, [0])
        build = partial(dm.FixedLoss, dm.Squared(score) + added, x * scale)
        return under_a_finite_ball(build, common, partial(random_ball, rng, n, d, scale, False)), scale**2
    if kind == "quantile":
        options = {"perturb": rng.choice(["all", "features"]).item(), "fit_intercept": rng.random() < 0.8}
        return dm.QuantileRegression(x * scale, y * scale, quantile=quantile, **options, **common), scale
    if kind == "least_squares":
        options = {"perturb": rng.choice(["all", "features"]).item(), "fit_intercept": rng.random() < 0.8}
        build = partial(dm.LeastSquares, x * scale, y * scale, **options)
        return under_a_finite_ball(build, common, partial(random_ball, rng, n, d + 1, scale, False)), scale**2
    if kind == "variance":
        build = partial(dm.Portfolio, x * scale, risk="variance", risk_aversion=rng.choice([0.01, 1, 10]) / scale)
        return under_a_finite_ball(build, common, partial(random_ball, rng, n, d, scale, False)), scale
    if kind == "portfolio":
        options = {"risk_aversion": rng.choice([0, 1, 10]), "cvar_level": rng.choice([0.5, 0.95])}
        return dm.Portfolio(x * scale, **options, **common), scale
    if kind == "newsvendor":
        options = {"holding": rng.uniform(0.1, 2, d), "shortage": rng.uniform(0, 8, d)}
        return dm.Newsvendor(x * scale, capacity=scale if rng.random() < 0.5 else None, **options, **common), scale
    n_classes = 3 if rng.random() < 0.25 else 2
    labels = np.argsort(np.argsort(y + rng.normal(size=n))) * n_classes // n
    options = {"coef_bound": 3 / scale if rng.random() < 0.5 else None, "fit_intercept": rng.random() < 0.85}
    return dm.Classification(x * scale, labels, loss_function=kind, **options, **common), 1.0


def under_a_finite_ball(build, common, draw_ball):
    """A squared loss refuses the balls under which its worst case is infinite, or does not split."""
    while True:
        try:
            return build(**common)
        except dm.InputError as refusal:
            if "infinite" not in str(refusal) and "does not split" not in str(refusal):
                raise
            common["ambiguity"] = draw_ball()


def has_exact_method(problem, kind):
    """By what the manual promises, and not by what the solve says."""
    if kind in SQUARED.values():
        return not isinstance(problem.support, dm.Polyhedron)
    if kind != "logistic" or len(problem.classes) == 2:
        return True
    transport = problem.ambiguity_set.transport
    return transport is None or (transport.is_linear and not transport.delta and problem.support is None)


def _judge_bounds(solution: dm.Solution, factor: float, problem) -> tuple[Verdict, str]:
    """Without an exact method, the primal at the decision and the twin's bounds must lie within these bounds."""
    twin = dm.solve(problem, time_limit=REFERENCE_TIME_LIMIT)
    primal = dm.solve(problem.primal_model(twin), time_limit=REFERENCE_TIME_LIMIT)
    tolerance = TOLERANCE * max(abs(twin.upper), LEAST_SIZE)
    lower, upper = solution.lower / factor, solution.upper / factor
    reason = f"[{lower:.9g}, {upper:.9g}], twin [{twin.lower:.9g}, {twin.upper:.9g}], primal {primal.lower:.9g}"
    is_right = max(lower, twin.lower) <= min(upper, twin.upper) + tolerance and primal.lower <= twin.upper + tolerance
    return Verdict.BOUNDED if is_right else Verdict.WRONG, reason


def run(seed: int) -> Trial:
    scale = 10.0 ** np.random.default_rng([seed, 1]).integers(-8, 9)
    problem, factor = random_problem(seed, scale)
    subject = f"{kind_of(seed)} x{scale:g} {type(problem.support).__name__} {problem.ambiguity!s:.150}"
    started = time.perf_counter()
    try:
        solution = dm.solve(problem, time_limit=TIME_LIMIT)
        seconds = time.perf_counter() - started
        verdict, reason = _judge(solution, factor, seed)
    except Exception as error:
        return Trial(seed, subject, Verdict.CRASHED, crash_report(error), time.perf_counter() - started)
    return Trial(seed, subject, verdict, reason, seconds)


def _judge(solution: dm.Solution, factor: float, seed: int) -> tuple[Verdict, str]:
    if solution.status in ("infeasible", "unbounded"):
        return Verdict.WRONG, f"{solution.status}, but every instance has an optimum"
    twin, _ = random_problem(seed, 1.0)
    if solution.status == "feasible" and not has_exact_method(twin, kind_of(seed)):
        return _judge_bounds(solution, factor, twin)
    if solution.status != "optimal":
        return Verdict.NOT_CERTIFIED, f"{solution.status}, gap {solution.gap:.0e}"

    reference = dm.verify(twin, time_limit=REFERENCE_TIME_LIMIT)
    values = {check.program: check.value for check in reference.checks}
    primal = values.get("primal", math.nan)
    dual = values.get("dual", math.nan)
    value = solution.value / factor
    reason = f"value {value:.9g}, primal {primal:.9g}, dual {dual:.9g}"
    known = [each for each in (primal, dual) if not math.isnan(each)]
    tolerance = TOLERANCE * max(abs(value), LEAST_SIZE)
    if abs(primal - dual) > tolerance:
        return Verdict.DUALITY_GAP, reason
    is_within_twin = reference.lower - tolerance <= value <= reference.upper + tolerance
    if not is_within_twin or any(abs(value - each) > tolerance for each in known):
        return Verdict.WRONG, f"{reason}, twin [{reference.lower:.9g}, {reference.upper:.9g}]"
    return Verdict.AGREES if len(known) == 2 else Verdict.NO_REFERENCE, reason
