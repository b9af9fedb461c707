"""An exported LP file is the same program when HiGHS reads it back, whatever the names."""

import highspy
import pyomo.environ as pyo
import pytest

import dromodels as dm

KEYWORDS = """end bin binary binaries st s.t. st. subject to such that min max minimize maximum bound bounds free gen
general generals integer integers semi semis semi-continuous sos s1 inf infinity inflow nan nanny e e1 E10 2nd 1e3
0x1 .5 (a) c_u_cap_ ONE_VAR_CONSTANT"""


def read_back(model, tmp_path):
    dm.export(model, tmp_path / "m.lp")
    highs = highspy.Highs()
    highs.silent()
    assert highs.readModel(str(tmp_path / "m.lp")) == highspy.HighsStatus.kOk
    highs.run()
    return highs


@pytest.mark.parametrize("name", KEYWORDS.split())
@pytest.mark.parametrize("role", ["variable", "constraint", "objective"])
def test_keywords_as_names(name, role, tmp_path):
    for spelling in {name, name.upper(), name.title()}:
        names = {"variable": "x", "constraint": "cap", "objective": "gain", role: spelling}
        model = pyo.ConcreteModel()
        model.y = pyo.Var(bounds=(0, 1))
        x = pyo.Var(domain=pyo.Integers, bounds=(-3, 9))
        model.add_component(names["variable"], x)
        model.add_component(names["constraint"], pyo.Constraint(expr=2 * x + model.y <= 7.5))
        model.add_component(names["objective"], pyo.Objective(expr=3 * x + model.y + 5, sense=pyo.maximize))
        assert read_back(model, tmp_path).getObjectiveValue() == pytest.approx(3 * 3 + 1 + 5)


def test_names_that_collide_once_cleaned_stay_apart(tmp_path):
    labels = ["a b", "a_b", "a-b", "a_b#2", "气", "温", "x" * 300 + "1", "x" * 300 + "2"]
    model = pyo.ConcreteModel()
    model.x = pyo.Var(labels)
    model.end = pyo.Var()
    model._end = pyo.Var()
    variables = [*model.x.values(), model.end, model._end]
    model.floor = pyo.Constraint(labels, rule=lambda m, label: m.x[label] >= labels.index(label))
    model.end.setlb(8)
    model._end.setlb(9)
    model.cost = pyo.Objective(expr=sum(variables))
    assert sorted(read_back(model, tmp_path).getSolution().col_value) == list(range(10))


def test_ordinary_names_are_kept(tmp_path):
    model = pyo.ConcreteModel()
    model.bin = pyo.Var(["north"], bounds=(0, 1))
    model.energy = pyo.Var(bounds=(0, 1))
    model.cost = pyo.Objective(expr=model.bin["north"] + model.energy)
    assert read_back(model, tmp_path).getLp().col_names_[:2] == ["bin(north)", "energy"]


def test_a_nonlinear_objective_is_refused_by_name(tmp_path):
    model = pyo.ConcreteModel()
    model.x = pyo.Var()
    model.growth = pyo.Objective(expr=pyo.exp(model.x))
    with pytest.raises(dm.InputError, match="growth is nonlinear"):
        dm.export(model, tmp_path / "m.lp")
