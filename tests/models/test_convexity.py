"""Expressions as people write them: those that must be proved convex, and those that must not."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.environ import Expr_if, cosh, exp, log, log10, sin, sqrt
from scipy.optimize import minimize

import dromodels as dm
from dromodels.models.cones import POWER, SECOND_ORDER
from dromodels.models.convexity import Affine, NotProved, constrain, upper_estimate
from tests.models.conic_oracle import Restatement, maximum, minimum, value_or_infinity


@pytest.fixture
def m():
    """x, y and z are free; p, q and r are not negative; n is not positive; s is a share."""
    m = pyo.ConcreteModel()
    for name in "xyz":
        m.add_component(name, pyo.Var())
    for name in "pqr":
        m.add_component(name, pyo.Var(within=pyo.NonNegativeReals))
    m.n = pyo.Var(bounds=(None, 0))
    m.s = pyo.Var(bounds=(0, 1))
    m.two = pyo.Param(initialize=2, mutable=True)
    m.zero = pyo.Param(initialize=0, mutable=True)
    m.three = pyo.Var()
    m.three.fix(3)
    m.miss = pyo.Expression(expr=m.x - m.two * m.y)
    m.spread = pyo.Expression(expr=m.miss**2 + m.z**2)
    return m


def random_points(m, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        for variable in m.component_data_objects(pyo.Var):
            if not variable.fixed:
                variable.set_value(
                    rng.uniform(-2 if variable.lb is None else 0.1, 2 if variable.ub is None else variable.ub)
                )
        yield


PIECEWISE_LINEAR = {
    "linear": lambda m: 2 * m.x - m.y / m.two + m.three * m.z + sin(m.three),
    "absolute value": lambda m: abs(m.miss),
    "turnover": lambda m: abs(m.x - 0.8) + m.two * abs(m.y - 0.1) / 3,
    "absolute value of known sign, subtracted": lambda m: -abs(m.p + 1) - abs(m.n),
    "absolute values that partly cancel": lambda m: 2 * abs(m.x - 1) - abs(m.x - 1),
    "maximum": lambda m: maximum(m.x, 2 * m.y, 0),
    "minimum, subtracted": lambda m: -minimum(m.x, 1 - m.y),
    "nested": lambda m: maximum(abs(m.x) + abs(abs(m.y) + 1), 1 - minimum(m.z, -abs(m.x))),
    "root of one square": lambda m: sqrt(4 * m.miss**2),
    "if that takes the larger": lambda m: Expr_if(m.x >= m.y, 3 * (m.x - m.y), 0),
    "if that takes the smaller, subtracted": lambda m: -Expr_if(m.x <= 1, m.x, 1),
    "if with a fixed condition": lambda m: Expr_if(m.two >= 3, sin(m.x), abs(m.x)),
    "a product switched off": lambda m: m.x + m.zero * m.x * m.y**3,
    "a logarithm switched off, whose domain stays": lambda m: m.x + m.zero * log(m.x),
    "square of a root, whose domain stays": lambda m: sqrt(m.x) ** 2,
}
CURVED = {
    "square": lambda m: m.x * m.x,
    "named squares": lambda m: m.two * m.spread + m.spread / m.three,
    "cross term": lambda m: m.x**2 + m.x * m.y + m.y**2,
    "singular quadratic": lambda m: m.x**2 - 2 * m.x * m.y + m.y**2,
    "square that makes up for a product": lambda m: (m.x + m.y - 1) ** 2 - m.x * m.y + (m.z - 1) ** 2,
    "difference of squares": lambda m: (2 * m.x - 1) ** 2 + 2 * m.y**2 - (m.x + m.y + 3) ** 2 / 4,
    "revenue, negated": lambda m: -m.p * (100 - 2 * m.p),
    "revenue of two goods, negated": lambda m: -m.p * (9 - 2 * m.p + m.q) - m.q * (8 - 3 * m.q + m.p),
    "norm": lambda m: sqrt(m.spread),
    "distance": lambda m: ((m.x - 1) ** 2 + 3 * (m.y + m.z) ** 2) ** 0.5,
    "smoothed absolute value": lambda m: sqrt(m.x**2 + 0.01),
    "distance multiplied out": lambda m: sqrt(m.x**2 - 2 * m.x + 1 + m.y**2),
    "volatility": lambda m: sqrt(2 * m.x**2 - m.x * m.y + m.y**2),
    "power of a norm": lambda m: (m.x**2 + m.y**2) ** 0.75,
    "square of a variance": lambda m: (m.x**2 - m.x * m.y + m.y**2) ** 2,
    "semideviation": lambda m: sqrt(maximum(m.x, 0) ** 2 + maximum(m.y, 0) ** 2 + m.z**2),
    "3-norm": lambda m: (abs(m.x) ** 3 + 2 * abs(m.y - 1) ** 3 + abs(m.p) ** 3 + 1) ** (1 / 3),
    "4-norm": lambda m: (m.x**4 + m.y**4) ** 0.25,
    "1.5-norm": lambda m: (abs(m.x) ** 1.5 + abs(m.y) ** 1.5) ** (1 / 1.5),
    "exponential": lambda m: exp(m.x - abs(m.y) * -0.5),
    "product of exponentials": lambda m: exp(m.x) ** 2 / exp(m.y),
    "constant to a power": lambda m: 2**m.x + 0.5 ** sqrt(m.p) + m.two**m.y,
    "hyperbolic cosine": lambda m: cosh(m.x),
    "logarithm of a hyperbolic cosine": lambda m: log(cosh(m.x)),
    "logarithm": lambda m: -log(m.x),
    "decimal logarithm of a concave term": lambda m: -log10(3 - m.x**2),
    "logarithm of a product": lambda m: -log(2 * m.p * m.q**2),
    "logistic loss": lambda m: log(1 + exp(-m.miss)),
    "log-sum-exp": lambda m: log(exp(m.x) + 0.3 * exp(abs(m.y)) + 2),
    "root": lambda m: -sqrt(m.x),
    "root of a concave quadratic": lambda m: -sqrt(2 - m.x**2),
    "concave power": lambda m: -(m.x**0.3),
    "fractional power, which implies a sign": lambda m: m.x**1.5,
    "power given by a parameter": lambda m: m.x**m.two + m.p**m.three,
    "cube of a positive variable": lambda m: m.p * m.p * m.p,
    "cube of a negative variable": lambda m: -(m.n**3),
    "fourth power": lambda m: m.miss**4,
    "power of an absolute value": lambda m: abs(m.x - 1) ** 2.5,
    "squared hinge": lambda m: maximum(1 - m.x, 0) ** 2,
    "squared hinge through abs": lambda m: ((m.x - 1 + abs(m.x - 1)) / 2) ** 2,
    "square of a negative concave term": lambda m: minimum(m.x, 0) ** 2,
    "square of a 1-norm": lambda m: (abs(m.x) + abs(m.y)) ** 2,
    "reciprocal": lambda m: 3 / m.p,
    "reciprocal of a negative variable": lambda m: -1 / (m.n - 0.1),
    "reciprocal of a product": lambda m: 1 / ((m.p + 1) * sqrt(m.q)),
    "negative power": lambda m: m.x**-0.5 + m.p**-2,
    "entropy": lambda m: m.x * log(m.x),
    "binary entropy": lambda m: m.s * log(m.s) + (1 - m.s) * log(1 - m.s),
    "entropy with a small shift": lambda m: m.p * log(m.p + 0.001),
    "entropy less its variable": lambda m: m.p * (log(m.p) - 1),
    "divergence from a constant": lambda m: m.x * log(m.x / 0.3),
    "divergence of a sum": lambda m: (m.p + m.q) * log((m.p + m.q) / 3),
    "relative entropy": lambda m: m.x * log(m.x / m.q),
    "relative entropy upside down": lambda m: -m.p * log(m.q / m.p),
    "relative entropy in two terms": lambda m: m.p * log(m.p) - m.p * log(m.q),
    "square over linear": lambda m: m.miss**2 / (m.p + 1),
    "quadratic over linear": lambda m: (m.x**2 + m.x * m.y + m.y**2 + 1) / m.p,
    "cube over square": lambda m: m.p**3 / (m.q + 1) ** 2,
    "average cost": lambda m: (5 + 20 * m.p + m.p**2) / m.p,
    "travel time on a road": lambda m: m.p * (1 + 0.15 * (m.p / 1.5) ** 4),
    "geometric mean": lambda m: -sqrt(m.p * m.q),
    "Cobb-Douglas": lambda m: -2 * m.x**0.1 * m.q**0.2 * m.r**0.7,
    "Cobb-Douglas with falling returns": lambda m: -(m.p**0.3) * (m.q + 1) ** 0.4,
    "cube root of a volume": lambda m: -((m.p * m.q * m.r) ** (1 / 3)),
    "saturation": lambda m: -5 * m.p / (2 + m.p),
    "queue length": lambda m: m.s / (1 - m.s),
    "linear-fractional": lambda m: (m.p + 3) / (2 * m.p + 1),
}
CONVEX = PIECEWISE_LINEAR | CURVED


@pytest.mark.parametrize("name", CONVEX)
def test_the_least_estimate_is_the_value(m, name):
    expression = CONVEX[name](m)
    form = Restatement()
    estimate = upper_estimate(expression, form)
    assert bool(form.cones) == (name in CURVED)
    for _ in random_points(m, 6):
        assert form.least(estimate) == pytest.approx(value_or_infinity(expression), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("place", ["objective", "constraint"])
@pytest.mark.parametrize("name", CONVEX)
def test_a_model_with_the_term_is_certified(m, name, place):
    free = [variable for variable in m.component_data_objects(pyo.Var) if not variable.fixed]
    for variable in free:
        variable.bounds = (-0.9, -0.2) if variable is m.n else (0.2, 0.9)
    term = CONVEX[name](m)
    m.risk = dm.WorstCaseExpectation(
        loss=dm.MaxAffine([[1]], [m.x]), samples=[[0], [2]], ambiguity=dm.WassersteinBall(1)
    )
    m.above = pyo.Var()
    if place == "constraint":
        m.epigraph = pyo.Constraint(expr=term <= m.above)
    m.cost = pyo.Objective(expr=m.risk.bound + (term if place == "objective" else m.above))

    solution = dm.solve(m)

    def cost(point):
        for variable, value in zip(free, point, strict=True):
            variable.set_value(value, skip_validation=True)
        return pyo.value(term + m.x + 2)

    bounds = [variable.bounds for variable in free]
    found = [np.mean(variable.bounds) if variable.value is None else variable.value for variable in free]
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(cost(found), abs=1e-5)
    assert solution.value <= minimize(cost, np.mean(bounds, axis=1), bounds=bounds).fun + 1e-5


NOT_CONVEX = {
    "-x**2 is concave": lambda m: m.y**2 - m.x**2,
    "-abs(x - 1) is concave": lambda m: -abs(m.x - 1),
    "log(p) is concave": lambda m: log(m.p),
    "p**0.5 is concave": lambda m: sqrt(m.p),
    "-exp(x) is concave": lambda m: -exp(m.x),
    "-1/p is concave": lambda m: -1 / m.p,
    "-1/(p + 1) is concave": lambda m: m.p / (1 + m.p),
    "x*y is not convex": lambda m: m.x * m.y,
    "-p*q is not convex": lambda m: -m.p * m.q,
    "negative eigenvalue": lambda m: m.x**2 + 3 * m.x * m.y + m.y**2,
    "x**3 is not convex where x can have either sign": lambda m: m.x**3,
    "the divisor x can have either sign": lambda m: 1 / m.x,
    "the divisor y can have either sign": lambda m: m.y**-2,
    "the divisor z can have either sign": lambda m: m.z**2 / m.z,
    "exp(-x**2) is not proved convex: -x**2 is concave": lambda m: exp(-(m.x**2)),
    "abs(abs(x) - 1) is not proved convex: -abs(x) is concave": lambda m: abs(abs(m.x) - 1),
    "(x**2 - 1)**2 is not proved convex": lambda m: (m.x**2 - 1) ** 2,
    "(x**2 - 1)**0.5 is a root, and not of a sum of squares": lambda m: sqrt(m.x**2 - 1),
    "norm(y, abs(x) - 1) is not proved convex": lambda m: sqrt((abs(m.x) - 1) ** 2 + m.y**2),
    "(x**2 + y)**0.5 is a root": lambda m: sqrt(m.x**2 + m.y),
    "(p**3 + x**3)**0.333333 is a root": lambda m: (m.p**3 + m.x**3) ** (1 / 3),
    "**0.8 is a root": lambda m: (m.x**2 + m.y**2) ** 0.4,
    "log(x**2 + 1) is a concave function of nonlinear terms": lambda m: log(1 + m.x**2),
    "log(exp(x) - 1) is a concave function": lambda m: log(exp(m.x) - 1),
    "-(x*y)**0.5 is not proved convex": lambda m: -sqrt(m.x * m.y),
    "-p**0.6*q**0.6 is a product that no rule": lambda m: -(m.p**0.6) * m.q**0.6,
    "p/q is a product that no rule": lambda m: m.p / m.q,
    "x**2/p**2 is a product that no rule": lambda m: m.x**2 / m.p**2,
    "(p)*(-log(p)) is not a positive multiple": lambda m: -m.p * log(m.p),
    "(p)*(log(q)) is not a positive multiple": lambda m: m.p * log(m.q),
    "(p)*(-2*log(q) + log(p)) is not a positive multiple": lambda m: m.p * log(m.p / m.q**2),
    "at which x**2 - 1 is positive": lambda m: (m.x**2 - 1) ** 1.5 * m.zero,
    "at which max(x, 0) is positive": lambda m: maximum(m.x, 0) / maximum(m.x, 0),
    "n must be positive": lambda m: -log(m.n),
    "sin(x) is not known to be convex": lambda m: sin(m.x),
    "(p)**(x) has a variable exponent": lambda m: m.p**m.x,
    "an Expr_if between x and 0": lambda m: Expr_if(m.x >= 1, m.x, 0),
    "(0)**-1 cannot be evaluated": lambda m: m.x**2 / m.zero,
    "cannot be evaluated": lambda m: m.x**2 * log(-m.three),
    "a coefficient is nan": lambda m: m.x**2 + math.nan * m.y,
}


@pytest.mark.parametrize("reason", NOT_CONVEX)
def test_a_refusal_names_the_term_and_leaves_the_form_untouched(m, reason):
    form = Restatement()
    with pytest.raises(NotProved) as refusal:
        upper_estimate(abs(m.r - 1) + NOT_CONVEX[reason](m), form)
    assert reason in str(refusal.value)
    assert form.is_untouched


CONVEX_SETS = {
    "linear range": lambda m: pyo.inequality(-1, m.x + m.y, 1),
    "ball": lambda m: m.x**2 + m.y**2 <= 2,
    "concave above a bound": lambda m: log(m.x) + sqrt(m.p) >= 0.5,
    "norm below a variable": lambda m: sqrt(m.x**2 + m.y**2) <= m.z + 1,
    "second-order cone": lambda m: m.x**2 + m.y**2 <= m.p**2,
    "cone from the other side": lambda m: 4 * (m.p + m.q) ** 2 >= 9 * m.miss**2 + 1,
    "cone with a negative axis": lambda m: m.x**2 <= m.n**2,
    "cone with cross terms": lambda m: m.p**2 - m.p * m.q + m.q**2 <= m.r**2,
    "rotated cone": lambda m: m.x**2 + m.y**2 <= 2 * m.p * m.q,
    "hyperbola": lambda m: m.p * m.q >= 1,
    "volume": lambda m: m.p * m.q**2 * (m.r + 1) >= 2,
    "square of a positive variable above a bound": lambda m: m.p**2 >= 1,
    "power cone": lambda m: abs(m.x) ** 3 <= m.p**2 * m.q,
}


@pytest.mark.parametrize("name", CONVEX_SETS)
def test_a_constraint_admits_the_same_points(m, name):
    m.rule = pyo.Constraint(expr=CONVEX_SETS[name](m))
    lower, upper = bounds_of(m.rule)
    form = Restatement()
    constrain(m.rule.body, lower, upper, form)
    verdicts = set()
    for _ in random_points(m, 20):
        value = value_or_infinity(m.rule.body)
        holds = value < math.inf and lower <= value <= upper
        assert form.least(Affine()) == (0 if holds else math.inf)
        verdicts.add(holds)
    assert verdicts == {True, False}


def bounds_of(constraint):
    return -math.inf if constraint.lb is None else constraint.lb, math.inf if constraint.ub is None else constraint.ub


OTHER_SETS = {
    "outside a ball": lambda m: m.x**2 >= 4,
    "nonlinear equality": lambda m: m.x**2 == m.p,
    "nonlinear range": lambda m: pyo.inequality(1, abs(m.x), 2),
    "double cone": lambda m: m.x**2 + m.y**2 <= m.z**2,
    "hyperboloid of one sheet": lambda m: m.x**2 <= m.p**2 + 1,
    "cone with two axes": lambda m: m.x**2 <= m.p**2 + m.q**2,
    "both branches of a hyperbola": lambda m: m.x * m.y >= 1,
    "below a hyperbola": lambda m: m.p * m.q <= 1,
    "product above a variable": lambda m: m.p * m.q >= m.r,
    "square below a cube": lambda m: m.x**2 <= m.p * m.q * m.r,
}


@pytest.mark.parametrize("name", OTHER_SETS)
def test_other_constraints_are_refused(m, name):
    m.rule = pyo.Constraint(expr=OTHER_SETS[name](m))
    form = Restatement()
    with pytest.raises(NotProved):
        constrain(m.rule.body, *bounds_of(m.rule), form)
    assert form.is_untouched


def test_each_call_reads_the_model_as_it_stands(m):
    expression = m.two * m.x**3
    m.x.setlb(0)
    upper_estimate(expression, Restatement())
    m.two = -2
    with pytest.raises(NotProved, match="concave"):
        upper_estimate(expression, Restatement())


def test_calls_share_a_form(m):
    form = Restatement()
    constrain(abs(m.y), -math.inf, 1, form)
    estimate = upper_estimate(exp(m.x) + m.y**2, form)
    m.x.set_value(0)
    m.y.set_value(0.5)
    assert form.least(estimate) == pytest.approx(1.25)
    m.y.set_value(1.5)
    assert form.least(estimate) == math.inf


def test_squares_become_a_norm_and_a_power_cone(m):
    form = Restatement()
    estimate = upper_estimate(m.x**2 + m.y**2, form)
    norm, square = form.cones
    assert norm.kind == SECOND_ORDER
    assert square == (POWER, 0.5, (estimate, Affine(constant=1.0), norm.arguments[0]))


def test_a_power_keeps_the_units_of_its_base(m):
    form = Restatement()
    estimate = upper_estimate(m.p * (m.p / 1e9) ** 40, form)
    m.p.set_value(1.01e9)
    assert form.least(estimate * 1e-9) == pytest.approx(1.01**41, rel=1e-5)


def test_affine_arithmetic():
    first = Affine({0: 1.0, 1: 2.0}, 3.0)
    assert 2 * first - Affine({1: 4.0, 2: 1.0}) + 1 == Affine({0: 2.0, 2: -1.0}, 7.0)
    assert 1 - first == Affine({0: -1.0, 1: -2.0}, -2.0)


STEPS = {
    "discounted sum": (lambda total, x: 0.9999 * total + abs(x), 10_000),
    "running maximum": (lambda total, x: maximum(total, x), 2_000),
    "norm of a norm": (lambda total, x: sqrt(total**2 + x**2), 1_100),
}


@pytest.mark.parametrize("name", STEPS)
def test_deep_expressions_do_not_recurse(m, name):
    step, depth = STEPS[name]
    m.v = pyo.Var(range(depth))
    total = m.x
    for variable in m.v.values():
        total = step(total, variable)
    form = Restatement()
    upper_estimate(total, form)
    assert len(form.variables) == depth + 1
    with pytest.raises(NotProved) as refusal:
        upper_estimate(-total, form)
    assert len(str(refusal.value)) < 200


def test_a_named_expression_is_not_read_again_for_each_use(m):
    m.state = pyo.Expression(range(200))
    m.state[0] = abs(m.x)
    m.state[1] = abs(m.x)
    for step in range(2, 200):
        m.state[step] = (m.state[step - 1] + m.state[step - 2]) / 2
    form = Restatement()
    estimate = upper_estimate(m.state[199], form)
    m.x.set_value(-3)
    assert form.least(estimate) == pytest.approx(3)
