"""Optimal values from separately written primal and dual programs."""

import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.solvers.conic import ipopt
from tests.helpers import INSTANCES, REFERENCE, REFERENCE_VALUES, close, solved

every_instance = pytest.mark.parametrize("name", REFERENCE_VALUES)


@every_instance
def test_verifies_with_highs_or_ipopt(name):
    result = dm.verify(dm.load(REFERENCE / name))
    assert result.verified, result
    assert {check.solver for check in result.checks} <= {"highs", "ipopt", "numpy"}
    assert [check.value for check in result.checks] == close([REFERENCE_VALUES[name]] * len(result.checks))
    assert result.distribution.expected_loss == close(REFERENCE_VALUES[name])


@every_instance
def test_verifies_without_ipopt(name, monkeypatch):
    monkeypatch.setattr(ipopt, "is_installed", lambda: False)
    result = dm.verify(dm.load(REFERENCE / name))
    assert result.verified, result
    assert result.value == close(REFERENCE_VALUES[name])
    used_clarabel = any(check.solver == "clarabel" for check in result.checks)
    assert used_clarabel == any("Ipopt is not installed" in note for note in result.notes)


@every_instance
def test_each_back_end_that_can_take_it(name):
    problem = dm.load(REFERENCE / name)
    constraints = problem.dual_model().component_data_objects(pyo.Constraint)
    is_linear = all(each.body.polynomial_degree() in (0, 1) for each in constraints)
    for solver in ["clarabel", "ipopt"] + ["highs"] * is_linear:
        solution = solved(problem, solver)
        assert (solution.value, solution.solver) == (close(REFERENCE_VALUES[name]), solver)
    if not is_linear:
        with pytest.raises(dm.InputError, match="only linear programs"):
            dm.solve(problem, "highs")


@pytest.mark.parametrize("path", sorted(INSTANCES.glob("*.dat")), ids=lambda path: path.name)
def test_shipped_instances_verify(path):
    assert dm.verify(dm.load(path)).verified


def test_asking_for_a_missing_ipopt_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(ipopt, "is_installed", lambda: False)
    with pytest.raises(dm.InputError, match="conda install -c conda-forge cyipopt"):
        dm.solve(dm.load(INSTANCES / "engel.dat"), "ipopt")
