"""Random portfolios with limits, under every ball and support, against their explicit dual.

As for the other ready problems, what is tested is a twin with scaled returns. Its allocation is checked against the
limits here, and a claim that there is no optimum against the dual. Limits are drawn near one allocation, so that most
can be met, and some only just.
"""

import dataclasses
from functools import partial

import numpy as np

import dromodels as dm
from benchmarks.reliability.balls import random_ball
from benchmarks.reliability.ready_problems import (
    LEAST_SIZE,
    REFERENCE_TIME_LIMIT,
    TOLERANCE,
    has_exact_method,
    random_support,
    under_a_finite_ball,
)
from benchmarks.reliability.trials import TIME_LIMIT, Trial, Verdict, scaled_trial

NO_OPTIMUM = ("infeasible", "unbounded")


def random_limits(rng, returns, scale):
    """All but `min_return`."""
    n_assets = returns.shape[1]
    near = rng.dirichlet(np.ones(n_assets))
    room = partial(rng.choice, [0, 0.02, 0.2, 0.2, 1, 1])
    bounds = [
        (0, None),
        (0, near + room(n_assets)),
        (near - room(n_assets), near + room(n_assets)),
        (-0.5, 1),
        (None, None),
    ]
    limits = {"bounds": bounds[rng.choice(5, p=[0.25, 0.25, 0.2, 0.2, 0.1])]}
    if rng.random() < 0.5:
        matrix = rng.choice([-1, 0, 1, 1, 2.5], (2, n_assets))
        matrix = np.vstack([matrix, -matrix[0]])
        limits["limits"] = dm.Polyhedron(matrix, matrix @ near + room(3))
    if rng.random() < 0.6:
        limits["previous"] = [near, rng.dirichlet(np.ones(n_assets)), 0 * near][rng.choice(3, p=[0.6, 0.3, 0.1])]
        limits["max_turnover"] = rng.choice([None, None, 0, 0.1, 0.5, 1, 2])
        limits["transaction_costs"] = rng.choice([0, 0.01, 0.3], rng.choice([1, n_assets])).squeeze() * scale
    if rng.random() < 0.2 and limits["bounds"][0] is not None:
        limits["max_assets"] = int(rng.integers(n_assets // 2, n_assets + 1)) or 1
    return limits, near


def random_portfolio(seed, scale):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([3, 8, 15, 30, 60]))
    n_assets = int(rng.choice([1, 2, 3, 3, 4, 4, 6]))
    returns = rng.standard_t(rng.choice([2, 30]), (n_rows, n_assets)) + rng.normal(0, 0.5, n_assets)
    limits, near = random_limits(rng, returns, scale)
    if rng.random() < 0.35:
        risk = {"risk": "variance", "risk_aversion": rng.choice([0.01, 1, 10]) / scale}
    else:
        risk = {"risk_aversion": rng.choice([0, 1, 1, 10]), "cvar_level": rng.choice([0.5, 0.95])}
    draw_ball = partial(random_ball, rng, n_rows, n_assets, scale, False)
    common = {
        "ambiguity": draw_ball(),
        "weights": rng.exponential(size=n_rows) if rng.random() < 0.3 else None,
        "support": random_support(rng, returns, scale),
    }
    build = partial(dm.Portfolio, returns * scale, **risk, **limits)
    problem = under_a_finite_ball(build, common, draw_ball)
    if rng.random() < 0.6:
        return problem
    return build(**common, min_return=worst_mean(problem, near) + rng.choice([-0.3, -0.01, 0.01, 0.1]) * scale)


def worst_mean(problem, allocation):
    loss = dm.MaxAffine([-allocation], [0])
    return -dm.worst_case(loss, problem.returns, problem.ambiguity, problem.weights, problem.support).value


def largest_violation(problem, allocation):
    """Of any limit, at scale 1."""
    lower, upper = problem.bounds
    violations = [abs(allocation.sum() - 1), *(lower - allocation), *(allocation - upper)]
    if problem.limits is not None:
        violations += list(problem.limits.matrix @ allocation - problem.limits.bound)
    if problem.max_turnover is not None:
        violations.append(np.abs(allocation - problem.previous).sum() - problem.max_turnover)
    if problem.min_return is not None:
        violations.append(problem.min_return - worst_mean(problem, allocation))
    if problem.max_assets is not None:
        violations.append(np.count_nonzero(allocation) - problem.max_assets)
    return max(violations)


def run(seed: int) -> Trial:
    scale = 10.0 ** np.random.default_rng([seed, 1]).integers(-6, 4)
    return scaled_trial(seed, scale, TIME_LIMIT, random_portfolio, _describe, _judge)


def _describe(problem: dm.Portfolio) -> str:
    return f"{problem.goal} {type(problem.support).__name__} {problem.ambiguity!s:.150}"


def _judge(solution: dm.Solution, scale: float, twin: dm.Portfolio) -> tuple[Verdict, str]:
    if solution.status in NO_OPTIMUM:
        return _judge_no_optimum(solution, twin)
    if solution.decision and (violation := largest_violation(twin, np.array(solution.decision["allocation"]))) > 1e-5:
        return Verdict.WRONG, f"a limit is broken by {violation:.1e}"
    if solution.status == "feasible" and not has_exact_method(twin, twin.risk):
        other = dm.solve(twin, time_limit=REFERENCE_TIME_LIMIT)
        overlap = min(solution.upper / scale, other.upper) - max(solution.lower / scale, other.lower)
        is_right = overlap >= -TOLERANCE * max(abs(other.upper), LEAST_SIZE)
        return Verdict.BOUNDED if is_right else Verdict.WRONG, f"the bounds overlap the twin's by {overlap:.1e}"
    if solution.status != "optimal":
        return Verdict.NOT_CERTIFIED, f"{solution.status}, gap {solution.gap:.0e}"
    reference = dm.verify(twin, time_limit=REFERENCE_TIME_LIMIT)
    checks = {check.program: check.value for check in reference.checks}
    value = solution.value / scale
    reason = f"value {value:.9g}, {', '.join(f'{name} {each:.9g}' for name, each in checks.items())}"
    tolerance = TOLERANCE * max(abs(value), np.abs(twin.returns).mean())
    if any("tangents below" in note for note in reference.notes) and checks.get("dual", value) < value - tolerance:
        # Such a dual only bounds the optimum from below.
        del checks["dual"]
    if any(abs(each - value) > tolerance for each in checks.values()):
        return Verdict.WRONG, reason
    has_both = np.isfinite([checks.get(name, np.nan) for name in ("primal", "dual")]).all()
    return Verdict.AGREES if has_both else Verdict.NO_REFERENCE, reason


def _judge_no_optimum(solution: dm.Solution, twin: dm.Portfolio) -> tuple[Verdict, str]:
    if solution.status == "infeasible":
        # The limits do not depend on the risk, and without one the dual is always exact.
        twin = dataclasses.replace(twin, risk_aversion=0)
    reference = dm.solve(twin.dual_model(), time_limit=REFERENCE_TIME_LIMIT)
    reason = f"{solution.status}, and the dual is {reference.status}"
    if reference.status == solution.status:
        return Verdict.AGREES, reason
    return Verdict.WRONG if reference.status in ("optimal", *NO_OPTIMUM) else Verdict.NO_REFERENCE, reason
