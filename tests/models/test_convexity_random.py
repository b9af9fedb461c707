"""Whatever is accepted must be exact: random expressions, convex or not, against Pyomo's own evaluation."""

import math
import random
from collections import Counter

import pyomo.environ as pyo
import pytest
from pyomo.environ import Expr_if, cosh, exp, log, log10, sin, sqrt

from dromodels.models.convexity import Affine, NotProved, constrain, upper_estimate
from tests.models.conic_oracle import Restatement, maximum, minimum, value_or_infinity

BOUNDS = [(None, None), (0, None), (0, None), (0.5, 3), (0, 1), (None, 0), (-3, -0.5), (-1, 2)]
NUMBERS = [-2, -1, -0.5, 0.3, 1, 1, 2, 3]
EXPONENTS = [-3, -2, -1, -0.5, 0.25, 1 / 3, 0.5, 0.5, 1.5, 2, 2, 2, 2.5, 3, 4]
# Clarabel's answers are reliable for values of moderate size, and to about this many digits.
LARGEST_VALUE = 1e3
TOLERANCE = 1e-4

# Each takes a source of random numbers and three subexpressions.
SHAPES = [
    lambda rng, a, b, c: a + b,
    lambda rng, a, b, c: a - b,
    lambda rng, a, b, c: rng.choice(NUMBERS) * a + rng.choice(NUMBERS),
    lambda rng, a, b, c: -a,
    lambda rng, a, b, c: a * b,
    lambda rng, a, b, c: a / b,
    lambda rng, a, b, c: rng.choice(NUMBERS) / a,
    lambda rng, a, b, c: a ** rng.choice(EXPONENTS),
    lambda rng, a, b, c: (a ** rng.choice(EXPONENTS)) ** rng.choice(EXPONENTS),
    lambda rng, a, b, c: a ** rng.choice(EXPONENTS) * b ** rng.choice(EXPONENTS),
    lambda rng, a, b, c: a ** rng.choice(EXPONENTS) * (rng.choice(NUMBERS) * a) ** rng.choice(EXPONENTS),
    lambda rng, a, b, c: a * (rng.choice(NUMBERS) + b),
    lambda rng, a, b, c: abs(a),
    lambda rng, a, b, c: abs(a) ** rng.choice(EXPONENTS),
    lambda rng, a, b, c: (a + rng.choice(NUMBERS) * abs(a)) ** 2,
    lambda rng, a, b, c: maximum(a, b),
    lambda rng, a, b, c: minimum(a, b, 1),
    lambda rng, a, b, c: Expr_if(a <= b, rng.choice([a, b, c]), rng.choice([a, b])),
    lambda rng, a, b, c: rng.choice([exp, log, log10, sqrt, cosh, sin])(a),
    lambda rng, a, b, c: rng.choice([0.5, 2]) ** a,
    lambda rng, a, b, c: a**2 + rng.choice(NUMBERS) * a * b + rng.choice(NUMBERS) * b**2,
    lambda rng, a, b, c: sqrt(a**2 + rng.choice(NUMBERS) * b * rng.choice([a, b, c]) + rng.choice([0, 1, -1, c])),
    lambda rng, a, b, c: sqrt((abs(a) + rng.choice(NUMBERS)) ** 2 + b**2),
    lambda rng, a, b, c: (abs(a) ** 3 + rng.choice([b, abs(b)]) ** 3) ** rng.choice(EXPONENTS),
    lambda rng, a, b, c: (a**2 + rng.choice(NUMBERS) * b**2) / c,
    lambda rng, a, b, c: a**2 + rng.choice(NUMBERS) - b * rng.choice([b, c]),
    lambda rng, a, b, c: a / (rng.choice(NUMBERS) + rng.choice(NUMBERS) * a),
    lambda rng, a, b, c: a * log(rng.choice(NUMBERS) * a + rng.choice([0, 0, 0.3, -0.5])),
    lambda rng, a, b, c: a * log(a / b ** rng.choice([1, 1, 0.5, 2])),
    lambda rng, a, b, c: log(rng.choice(NUMBERS) + exp(a) + rng.choice(NUMBERS) * exp(b)),
    lambda rng, a, b, c: rng.choice([sqrt, log])(a * b),
]


def random_expression(rng, variables, depth):
    if depth > 0:
        parts = [random_expression(rng, variables, rng.randrange(depth)) for _ in range(3)]
        return rng.choice(SHAPES)(rng, *parts)
    first, second = rng.sample(variables, 2)
    shifted = rng.choice(NUMBERS) * first + rng.choice(NUMBERS)
    return rng.choice([first, first, shifted, first + rng.choice(NUMBERS) * second])


def is_moderate(expression):
    """Whether no step of the evaluation is so large, or so near 0, that a solver's tolerances would show."""
    if isinstance(expression, int | float):
        return True
    size = abs(value_or_infinity(expression))
    if size not in (0, math.inf) and not 1 / LARGEST_VALUE < size < LARGEST_VALUE:
        return False
    return not expression.is_expression_type() or all(map(is_moderate, expression.args))


def values_at_random_points(rng, variables, expression):
    for _ in range(4):
        for variable in variables:
            lower, upper = variable.bounds
            variable.set_value(rng.uniform(-3 if lower is None else lower, 3 if upper is None else upper))
        try:
            if is_moderate(expression):
                yield value_or_infinity(expression)
        except OverflowError:
            continue


def check(seed, as_constraint):
    """Counts what became of one random expression at each point, and fails if it was restated wrongly."""
    rng = random.Random(seed)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=lambda m, j: rng.choice(BOUNDS))
    variables = list(m.x.values())
    expression = rng.choice([1, -1]) * random_expression(rng, variables, rng.choice([1, 2, 2, 3]))
    limit = rng.choice([0, 0, -1.1, 1.1])
    form = Restatement()
    try:
        if as_constraint:
            constrain(expression, -math.inf, limit, form)
        estimate = Affine() if as_constraint else upper_estimate(expression, form)
    except NotProved:
        assert form.is_untouched
        return Counter(["refused"])
    outcomes = Counter(["accepted"])
    for value in values_at_random_points(rng, variables, expression):
        if as_constraint and abs(value - limit) < TOLERANCE:
            continue
        expected = value
        if as_constraint:
            expected = 0 if value < limit else math.inf
        found = form.least(estimate)
        if math.isnan(found):
            outcomes["stalled"] += 1
            continue
        assert found == pytest.approx(expected, rel=TOLERANCE, abs=TOLERANCE), f"seed {seed}: {expression}"
        outcomes["infeasible" if expected == math.inf else "feasible"] += 1
    return outcomes


@pytest.mark.parametrize("as_constraint", [False, True], ids=["objective", "constraint"])
def test_what_is_accepted_is_exact(as_constraint):
    outcomes = sum((check(seed, as_constraint) for seed in range(1600)), Counter())
    # The run proves little unless it meets every outcome often.
    assert min(outcomes[name] for name in ("accepted", "refused", "feasible", "infeasible")) > 40
    assert outcomes["stalled"] < 0.03 * outcomes["feasible"]
