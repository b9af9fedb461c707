"""Second-order cones, rotated ones too, stand in the dual as the quadratic constraints that solvers recognise."""

import re

import pyomo.environ as pyo
import pytest
from pyomo.repn import generate_standard_repn

import dromodels as dm
from dromodels.models.cones import ConeConstraint, ConeWriter
from tests.problems.user_models.supplier import supplier

BALLS = {
    "order 2": dm.WassersteinBall(0.6, order=2),
    "norm 2": dm.WassersteinBall(0.6, norm=2),
    "chi-square": dm.DivergenceBall(0.2, dm.ChiSquared()),
    "Hellinger": dm.DivergenceBall(0.1, dm.Hellinger()),
}


def is_recognisable(constraint):
    """Whether it is Σ squares ≤ one product of variables that cannot be negative."""
    form = generate_standard_repn(constraint.body)
    terms = list(zip(form.quadratic_coefs, form.quadratic_vars, strict=True))
    products = [pair for coefficient, pair in terms if coefficient < 0]
    has_squares = all(left is right for coefficient, (left, right) in terms if coefficient > 0)
    is_quadratic = form.is_quadratic() and not form.linear_vars and constraint.ub == 0
    return is_quadratic and has_squares and len(products) == 1 and all(factor.lb == 0 for factor in products[0])


@pytest.mark.parametrize("ball", BALLS)
def test_the_dual_is_quadratic(ball, tmp_path):
    m = supplier(BALLS[ball])
    constraints = m.component_data_objects(pyo.Constraint)
    cones = [each for each in constraints if isinstance(each.parent_component(), ConeConstraint)]
    assert cones
    assert all(map(is_recognisable, cones))
    dm.export(m, tmp_path / "m.lp")
    m.write(str(tmp_path / "m.mps"))
    assert (tmp_path / "m.lp").read_text().count("[") == len(cones)
    assert (tmp_path / "m.mps").read_text().count("QCMATRIX") == len(cones)


def test_an_mps_file_declares_every_variable_of_its_cones(tmp_path):
    m = supplier()
    m.risk.update(support=dm.Box(0, 7))
    m.write(str(tmp_path / "m.mps"))
    linear, quadratic = (tmp_path / "m.mps").read_text().split("QCMATRIX", 1)
    declared = set(re.findall(r"^ +(x\d+) ", linear, re.MULTILINE))
    assert set(re.findall(r"^ +(x\d+) ", quadratic, re.MULTILINE)) <= declared


@pytest.mark.parametrize(("z", "most"), [(2, 3), (-9, 5)], ids=["positive z", "negative z"])
def test_affine_arguments_of_a_rotated_cone_get_variables_of_their_own(z, most):
    """z ≤ √((5 − t)(5 − t)), which two negative factors must not meet."""
    m = pyo.ConcreteModel()
    m.t = pyo.Var(bounds=(0, 100))
    m.z = pyo.Var(bounds=(z, z))
    ConeWriter(m, "test", [0]).at(0).power("cone", 5 - m.t, 5 - m.t, m.z, 0.5)
    m.most = pyo.Objective(expr=m.t, sense=pyo.maximize)
    assert is_recognisable(m.test_cone[0])
    assert dm.solve(m).value == pytest.approx(most, rel=1e-6)
