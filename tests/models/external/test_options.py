"""The time limit and the gap reach each solver in its own words, also those that are not installed."""

from types import SimpleNamespace

import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.models.external.dialects import CBC, CPLEX, GLPK, GUROBI, UNKNOWN, dialect_of
from dromodels.models.external.options import Options


def passed(dialect, own=None, given=None, seconds=2.5):
    deadline = SimpleNamespace(remaining=seconds)
    controls = SimpleNamespace(deadline=deadline, gap=1e-4, solver_options=given, tee=False)
    return Options.of(dialect, own or {}, controls).passed


@pytest.mark.parametrize(
    ("name", "time_limit", "gap"),
    [
        ("gurobi_direct", "TimeLimit", "MIPGap"),
        ("gurobi_persistent_v2", "TimeLimit", "MIPGap"),
        ("appsi_gurobi", "TimeLimit", "MIPGap"),
        ("cplex_direct", "timelimit", "mip_tolerances_mipgap"),
        ("xpress_persistent", "timelimit", "miprelstop"),
        ("scip", "limits/time", "limits/gap"),
        ("mosek_direct", "dparam.optimizer_max_time", "dparam.mio_tol_rel_gap"),
        ("cbc", "seconds", "ratioGap"),
    ],
)
def test_each_solvers_own_names(name, time_limit, gap):
    options = passed(dialect_of(pyo.SolverFactory(name)))
    assert options[time_limit] == 2.5
    assert 0 < options[gap] < 1e-4


@pytest.mark.parametrize("name", ["ipopt", "ipopt_v2"])
def test_ipopt_has_a_time_limit_but_no_gap(name):
    assert passed(dialect_of(pyo.SolverFactory(name))) == {"max_cpu_time": 2.5}


def test_a_solver_behind_ampls_interface_has_other_options():
    assert dialect_of(pyo.SolverFactory("asl:gurobi")) is UNKNOWN


def test_glpk_gets_whole_seconds():
    assert repr(passed(GLPK, seconds=0.2)["tmlim"]) == "1"


@pytest.mark.parametrize(("dialect", "spelling"), [(GUROBI, "mip_gap"), (CBC, "ratio"), (CPLEX, "mipgap")])
def test_the_users_gap_replaces_ours_in_any_spelling(dialect, spelling):
    options = passed(dialect, own={spelling: 0.2}, given={spelling: "0.1"})
    assert options[spelling] == "0.1"
    assert dialect.gap not in options


@pytest.mark.parametrize(("own", "expected"), [(1, 1), (60, 2.5)])
def test_the_earlier_of_two_time_limits_holds(own, expected):
    options = passed(CBC, own={"sec": own})
    assert options["sec"] == expected
    assert "seconds" not in options


def test_a_gap_that_is_no_number_is_refused():
    with pytest.raises(dm.InputError, match="MIPGap must be a number"):
        passed(GUROBI, given={"MIPGap": "small"})
