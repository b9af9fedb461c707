"""Gives a random model hundreds of samples, and checks that the fast route, the explicit dual and plain HiGHS agree."""

import logging
import math
import time
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

import dromodels as dm
from benchmarks.reliability.trials import TIME_LIMIT, Trial, Verdict, crash_report
from benchmarks.reliability.user_models import draw_case
from benchmarks.reliability.user_models.conic import NoReferenceError
from benchmarks.reliability.user_models.judging import CERTIFIED
from dromodels.models.risk import risk_blocks

# Enough that samples merge, and few enough that the explicit dual is quick.
SAMPLE_COUNTS = [320, 700]
# Each route may be off by the gap of 1e-6, of a scale that is at most a few times the model's values.
TOLERANCE = 1e-5


def run(seed: int) -> Trial:
    subject = ""
    seconds = 0.0
    try:
        case = draw_case(seed, [])
        subject = str(case)
        model = with_many_samples(case.model, seed)
        explicit = model.clone()
        plain = model.clone()
        started = time.perf_counter()
        fast = dm.solve(model, "structured", TIME_LIMIT)
        seconds = time.perf_counter() - started
        return Trial(seed, subject, *_compared(fast, _explicit_solution(explicit), _plain_value(plain)), seconds)
    except NoReferenceError as error:
        return Trial(seed, subject, Verdict.NO_REFERENCE, str(error), seconds)
    except Exception as error:
        return Trial(seed, subject, Verdict.CRASHED, crash_report(error), seconds)


def with_many_samples(model: Any, seed: int) -> Any:
    """Each new sample lies between a block's own, and so in its support. Scenarios and cost matrices stay."""
    rng = np.random.default_rng([seed, 1])
    for block in risk_blocks(model):
        inputs = block.inputs
        if isinstance(inputs.loss, dm.ScenarioLoss) or isinstance(getattr(inputs.ball, "cost", None), dm.MatrixCost):
            continue
        count = rng.choice(SAMPLE_COUNTS)
        shares = rng.dirichlet(np.full(len(inputs.samples), 0.3), count)
        weights = None if inputs.weights is None else rng.integers(0, 8, count)
        block.update(samples=shares @ inputs.samples, weights=weights)
    return model


def _explicit_solution(model: Any) -> dm.Solution:
    """Naming a back end leaves out the fast route."""
    try:
        return dm.solve(model, "highs", TIME_LIMIT)
    except dm.InputError:
        return dm.solve(model, "clarabel", TIME_LIMIT)


def _plain_value(model: Any) -> float | None:
    """What Pyomo's own interface to HiGHS finds, if the model is linear and has an optimum."""
    parts = model.component_data_objects((pyo.Constraint, pyo.Objective), active=True)
    if any(getattr(part, "body", part).polynomial_degree() not in (0, 1) for part in parts):
        return None
    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        results = pyo.SolverFactory("highs").solve(model, load_solutions=False, options={"mip_rel_gap": 0.0})
    if not pyo.check_optimal_termination(results):
        return None
    model.solutions.load_from(results)
    return pyo.value(next(model.component_data_objects(pyo.Objective, active=True)))


def _compared(fast: dm.Solution, explicit: dm.Solution, plain: float | None) -> tuple[Verdict, str]:
    values = [value for value in (fast.value, explicit.value) if math.isfinite(value)]
    tolerance = TOLERANCE * max([1.0, *map(abs, values)])
    if fast.status in CERTIFIED and explicit.status in CERTIFIED and fast.status != explicit.status:
        return Verdict.WRONG, f"the fast route says {fast.status}, and the explicit dual {explicit.status}"
    if max(fast.lower, explicit.lower) > min(fast.upper, explicit.upper) + tolerance:
        return Verdict.WRONG, f"the bounds [{fast.lower}, {fast.upper}] and [{explicit.lower}, {explicit.upper}] differ"
    if plain is not None and not fast.lower - tolerance <= plain <= fast.upper + tolerance:
        return Verdict.WRONG, f"plain HiGHS finds {plain}, outside [{fast.lower}, {fast.upper}]"
    if fast.status not in CERTIFIED:
        return Verdict.NOT_CERTIFIED, f"{fast.status}, gap {fast.gap:.0e}; the explicit dual is {explicit.status}"
    if explicit.status not in CERTIFIED:
        return Verdict.NO_REFERENCE, f"the explicit dual is {explicit.status}, gap {explicit.gap:.0e}"
    return Verdict.AGREES, fast.status
