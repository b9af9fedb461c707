"""A user's model with a squared loss, in units from 1e-4 to 1e4, against its explicit dual in the unit 1."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

import dromodels as dm
from benchmarks.reliability.balls import random_ball
from benchmarks.reliability.ready_problems import under_a_finite_ball
from benchmarks.reliability.trials import TIME_LIMIT, Trial, Verdict, scaled_trial

# Each route may be off by the gap of 1e-6, of a scale that is at most a few times the model's values.
TOLERANCE = 1e-5
LEAST_SIZE = 1e-2


def mean_variance(m: Any, rng: np.random.Generator, scale: float) -> Any:
    m.budget = pyo.Constraint(expr=sum(m.x.values()) == len(m.x))
    m.centre = pyo.Var()
    gain = sum(m.z[j] * m.x[j] for j in m.x)
    return 10 ** rng.uniform(-1.5, 1) * dm.Squared(gain - m.centre) - scale * gain


def tracking(m: Any, rng: np.random.Generator, scale: float) -> Any:
    """The other outcomes should match the first. Its variable, which has a cost, shifts them."""
    first, *others = m.x
    m.limit = pyo.Constraint(expr=sum(m.x[j] for j in others) <= rng.uniform(0.5, 3))
    error = m.z[first] - scale * m.x[first] - sum(m.z[j] * m.x[j] for j in others)
    return dm.Squared(error) + rng.uniform(0, 0.5) * scale**2 * m.x[first]


def targets(m: Any, rng: np.random.Generator, scale: float) -> Any:
    """Each variable should meet an outcome of its own, and they share a capacity."""
    m.capacity = pyo.Constraint(expr=sum(m.x.values()) <= rng.uniform(0.1, 1) * len(m.x))
    squares = sum(rng.uniform(0.2, 3) * dm.Squared(m.z[j] - scale * m.x[j]) for j in m.x)
    return squares + sum(rng.choice([0, 0, -0.5, 1]) * scale * m.z[j] for j in m.x)


FAMILIES = [mean_variance, tracking, targets]


def random_model(seed: int, scale: float) -> Any:
    """The outcomes are multiplied by `scale`, and so the optimum by its square."""
    rng = np.random.default_rng(seed)
    n_samples = rng.choice([2, 5, 12, 40, 150])
    n_columns = rng.choice([2, 3, 6, 15])
    m = pyo.ConcreteModel(FAMILIES[seed % len(FAMILIES)].__name__)
    m.x = pyo.Var(range(n_columns), bounds=[(0, None), (-2, 3), (-50, 50)][rng.integers(3)])
    if rng.random() < 0.2:
        m.x[0].domain = m.x[1].domain = pyo.Integers
    m.z = pyo.Param(range(n_columns), mutable=True, initialize=0)
    loss = FAMILIES[seed % len(FAMILIES)](m, rng, scale)

    noise = rng.standard_t(rng.choice([3, 30]), (n_samples, n_columns)) + rng.normal(size=(n_samples, 1))
    samples = scale * (noise + rng.normal(0.5, 1, n_columns))
    weights = rng.integers(1, 6, n_samples) if rng.random() < 0.3 else None
    draw_ball = partial(random_ball, rng, n_samples, n_columns, scale, finite=False)
    ball = dm.WassersteinBall(10 ** rng.uniform(-3, 0.3) * scale, order=2) if rng.random() < 0.3 else draw_ball()
    arguments = {"loss": loss, "uncertain_params": m.z, "samples": samples, "weights": weights, "ambiguity": ball}
    under_a_finite_ball(partial(_add_block, m), arguments, draw_ball)

    if rng.random() < 0.3:
        m.allowance = pyo.Var()
        m.covered = pyo.Constraint(expr=m.risk.bound <= 2 * m.allowance)
        m.cost = pyo.Objective(expr=m.allowance + 0.1 * scale**2 * m.x[0])
    else:
        m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def _add_block(m: Any, **arguments: Any) -> None:
    m.del_component("risk")
    # Pyomo logs each refusal before it raises it.
    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        m.risk = dm.WorstCaseExpectation(**arguments)


def run(seed: int) -> Trial:
    scale = 10.0 ** np.random.default_rng([seed, 1]).integers(-4, 5)
    return scaled_trial(seed, scale, TIME_LIMIT, random_model, _describe, _judge)


def _describe(model: Any) -> str:
    return f"{model.name} {model.risk.samples.shape} {model.risk.ambiguity!s:.150}"


def _judge(solution: dm.Solution, scale: float, twin: Any) -> tuple[Verdict, str]:
    if solution.status in ("infeasible", "unbounded"):
        return Verdict.WRONG, f"{solution.status}, but every model has an optimum"
    if solution.status != "optimal":
        return Verdict.NOT_CERTIFIED, f"{solution.status}, gap {solution.gap:.0e}"
    try:
        # Naming a back end leaves out the fast route.
        reference = dm.solve(twin, "clarabel", TIME_LIMIT)
    except dm.InputError:
        return Verdict.NO_REFERENCE, "there is no explicit dual"
    value = solution.value / scale**2
    tolerance = TOLERANCE * max(abs(value), LEAST_SIZE)
    reason = f"value {value:.9g}, explicit dual [{reference.lower:.9g}, {reference.upper:.9g}]"
    if not reference.lower - tolerance <= value <= reference.upper + tolerance:
        return Verdict.WRONG, reason
    return Verdict.AGREES if reference.status == "optimal" else Verdict.NO_REFERENCE, reason
