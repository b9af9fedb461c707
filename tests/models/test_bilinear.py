import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm
from dromodels.models.bilinear import ONE, BilinearReader, NotBilinear


def symbols():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), initialize=1)
    m.z = pyo.Param(range(3), initialize=1, mutable=True)
    m.rate = pyo.Param(initialize=1.5, mutable=True)
    m.fixed = pyo.Var(initialize=-2)
    m.fixed.fix()
    m.named = pyo.Expression(pyo.Any)
    return m


def random_expression(m, rng, depth, kinds):
    """It is affine in each of `kinds`, among "x" and "z", and holds no other."""
    if not depth:
        constants = [2.5, np.float64(-0.5), 3, m.rate, m.fixed, m.rate**2, pyo.exp(m.fixed)]
        leaves = constants + [each for kind in kinds for each in m.component(kind).values()] * 3
        return leaves[rng.integers(len(leaves))]

    def inner(kinds=kinds):
        return random_expression(m, rng, depth - 1, kinds)

    match rng.integers(6):
        case 0:
            return sum(inner() for _ in range(3))
        case 1:
            return inner() - inner()
        case 2:
            cut = rng.integers(len(kinds) + 1)
            return inner(kinds[:cut]) * inner(kinds[cut:])
        case 3:
            return -inner() / 4
        case 4:
            body = inner()
            m.named[len(m.named)] = body
            return m.named[len(m.named) - 1]
    return inner() / m.rate


@pytest.mark.parametrize("seed", range(4))
def test_the_numbers_reproduce_any_bilinear_expression(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        m = symbols()
        expression = random_expression(m, rng, 4, rng.permutation(["x", "z"]).tolist())
        reader = BilinearReader()
        read = reader.read(expression, list(m.z.values()))
        for each in (*m.x.values(), *m.z.values()):
            each.set_value(rng.normal())
        values = [variable.value for variable in reader.copied.free_variables]

        def value_of(entry, values=values):
            return (
                entry
                if np.isscalar(entry)
                else entry.constant + sum(c * values[j] for j, c in entry.coefficients.items())
            )

        total = sum(value_of(entry) * (1 if column == ONE else m.z[column].value) for column, entry in read.items())
        assert total == approx(pyo.value(expression), abs=1e-7)
        assert not reader.copied.is_edited


@pytest.mark.parametrize(
    "expression",
    [lambda m: m.x[0] * m.x[1], lambda m: m.z[0] * (m.z[1] + m.x[0]), lambda m: m.x[0] / m.z[0], lambda m: abs(m.x[0])],
    ids=["two variables", "two outcomes", "an outcome as divisor", "abs"],
)
def test_other_expressions_are_refused(expression):
    m = symbols()
    with pytest.raises(NotBilinear):
        BilinearReader().read(expression(m), list(m.z.values()))


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda m: m.rate.set_value(3), 3 * 2 * 1 - 2),
        (lambda m: m.fixed.fix(5), 1.5 * 2 * 1 + 5),
        (lambda m: m.fixed.unfix(), 1.5 * 2 * 1 - 7),
        (lambda m: m.x[0].fix(4), 1.5 * 2 * 4 - 2),
        (lambda m: m.named[0].set_value(m.z[0] * m.x[0]), 2 * 1 - 2),
    ],
    ids=["a Param", "a fixed value", "freeing", "fixing", "a named Expression"],
)
def test_a_solve_follows_each_edit(edit, expected):
    m = symbols()
    m.x.setlb(1)
    m.fixed.setlb(-7)
    m.named[0] = m.rate * m.z[0] * m.x[0]
    m.risk = dm.WorstCaseExpectation(
        loss=m.named[0] + m.fixed, uncertain_params=m.z[0], samples=[1, 3], ambiguity=dm.WassersteinBall(0)
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    assert dm.solve(m).value == approx(1.5 * 2 * 1 - 2)
    edit(m)
    assert dm.solve(m).value == approx(expected)
