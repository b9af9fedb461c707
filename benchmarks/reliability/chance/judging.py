"""Judges the solution of a small model: its probability, its bounds, and its status."""

import itertools
import math
import time
from dataclasses import replace

import numpy as np

import dromodels as dm
from benchmarks.reliability.chance import reference
from benchmarks.reliability.chance.drawing import HIGHEST, SmallModel, drawn, pyomo_model
from benchmarks.reliability.trials import TIME_LIMIT, Trial, Verdict, crash_report

# In a cost, a loss or a probability, all of which are about 1.
TOLERANCE = 1e-5
# At a high order, a small radius moves very little mass, and yet rules a decision out.
ROUNDING = 1e-15
# A continuous model is searched for better decisions at this many points along each variable.
GRID_POINTS = 25
# Of the decisions that only the support could make feasible, this many are tried. Each takes a solver.
MOST_IN_SUPPORT = 6


def run(seed: int) -> Trial:
    small = drawn(seed)
    rng = np.random.default_rng([seed, 16])
    keeps_points = reference.Ball.of(small).units is None and len(small.pieces) == 1
    style = {
        "method": str(rng.choice(["auto", "exact"])) if reference.has_exact_form(small) else "auto",
        "unit": 1.0 if small.is_integer else 10.0 ** rng.choice([0, 0, -4, 3]),
        "maximises": bool(rng.random() < 0.3),
        "as_scenarios": keeps_points and bool(rng.random() < 0.5),
    }
    subject = f"{small} {style}"
    started = time.perf_counter()
    try:
        model = pyomo_model(small, **style)
        solution = dm.solve(model, time_limit=TIME_LIMIT)
        seconds = time.perf_counter() - started
        x = None if math.isnan(solution.value) else style["unit"] * np.array([each.value for each in model.x.values()])
        fault = find_fault(
            small, solution.negated() if style["maximises"] else solution, x, model.safe.worst_probability
        )
    except Exception as error:
        return Trial(seed, subject, Verdict.CRASHED, crash_report(error), time.perf_counter() - started)
    if fault is not None:
        return Trial(seed, subject, Verdict.WRONG, fault, seconds)
    if solution.status in ("optimal", "infeasible"):
        return Trial(seed, subject, Verdict.AGREES, solution.status, seconds)
    must_be_exact = small.shape == "one limit" or (reference.has_exact_form(small) and small.support is None)
    verdict = Verdict.NOT_CERTIFIED if must_be_exact else Verdict.BOUNDED
    return Trial(seed, subject, verdict, f"{solution.status}, gap {solution.gap:.0e}", seconds)


def find_fault(small: SmallModel, solution: dm.Solution, x: np.ndarray | None, probability: float) -> str | None:
    """`solution` is of the minimised cost, and `probability` what the block says at the decision x."""
    if x is not None:
        least, most = (reference.worst_probability(small, x, limit) for limit in (-TOLERANCE, TOLERANCE))
        if most < small.probability - TOLERANCE or probability < small.probability:
            return f"the decision has the probability {most}, and the block says {probability}"
        if not least - TOLERANCE <= probability <= most + TOLERANCE:
            return f"the block gives the probability {probability}, not {least} to {most}"
    lower = math.inf if solution.status == "infeasible" else solution.lower
    if (better := _feasible_decision_below(small, lower - TOLERANCE)) is not None:
        return f"the decision {better} is feasible, and costs less than the bound {lower}"
    if not small.is_integer and reference.has_exact_form(small):
        optimum = reference.optimum(small)
        is_too_high = lower > optimum + TOLERANCE
        if is_too_high or (small.support is None and solution.upper < optimum - TOLERANCE):
            return f"brute force finds {optimum}, outside [{lower}, {solution.upper}]"
    by_cvar = dm.solve(pyomo_model(small, "cvar"))
    if solution.upper > by_cvar.upper + TOLERANCE:
        return f"the CVaR form costs {by_cvar.upper}, which is less than {solution.upper}"
    return None


def _feasible_decision_below(small: SmallModel, cost: float) -> np.ndarray | None:
    """The dearest are tried first, since they are the likeliest to be feasible."""
    steps = np.arange(HIGHEST + 1) if small.is_integer else np.linspace(0, HIGHEST, GRID_POINTS)
    grid = np.array(list(itertools.product(steps, steps)))
    grid = grid[(grid.sum(axis=1) <= small.total) & (grid @ small.cost < cost)]
    unmoved = replace(small, ball=dm.WassersteinBall(0))
    n_in_support = 0
    for x in grid[np.argsort(-grid @ small.cost)]:
        if reference.worst_probability(unmoved, x, -TOLERANCE, with_support=False) < small.probability - 1e-9:
            continue
        is_in_support = small.support is not None and n_in_support < MOST_IN_SUPPORT
        n_in_support += 1
        if (
            reference.worst_probability(small, x, -TOLERANCE, with_support=is_in_support)
            >= small.probability - ROUNDING
        ):
            return x
    return None
