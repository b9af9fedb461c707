"""The solver, the time limit and the gap of `choose_radius` and `verify`."""

import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.models import layout
from dromodels.workflow.verifying import running, user_model
from tests.helpers import close
from tests.workflow.user_models.examples import BALL, DEMAND, newsvendor

SUBJECTS = {
    "problem": lambda: dm.Newsvendor(DEMAND, holding=1, shortage=3, ambiguity=BALL),
    "model": lambda: newsvendor(BALL, domain=pyo.NonNegativeIntegers),
}
each_subject = pytest.mark.parametrize("build", SUBJECTS.values(), ids=SUBJECTS)


@each_subject
def test_choose_radius_gives_its_controls_to_the_fits(build):
    choice = dm.choose_radius(build(), [0, 1], cv=2, solver="highs", time_limit=60, gap=1e-3)
    assert "highs" in choice.solution.solver
    with pytest.raises(dm.InputError, match="no_such_option"):
        dm.choose_radius(build(), [0, 1], cv=2, solver="highs", solver_options={"no_such_option": 1})


def test_choose_radius_says_that_time_ran_out():
    with pytest.raises(dm.InputError, match="Raise time_limit"):
        dm.choose_radius(SUBJECTS["model"](), [0, 1], cv=2, time_limit=0)


@each_subject
def test_a_verification_without_time_is_not_finished(build):
    result = dm.verify(build(), time_limit=0)
    assert (result.verified, result.unfinished) == (False, True)
    assert "not finished" in str(result)


@each_subject
@pytest.mark.parametrize(("error", "is_verified"), [(1e-3, True), (0.2, False)])
def test_checks_need_agree_only_to_a_wide_gap(build, error, is_verified, monkeypatch):
    confirmed_value = running.confirmed_value

    def with_error(*arguments):
        value, solver = confirmed_value(*arguments)
        return value * (1 + error), solver

    monkeypatch.setattr(running, "confirmed_value", with_error)
    result = dm.verify(build(), gap=1e-2)
    assert (result.verified, result.unfinished) == (is_verified, False)
    assert result.value == close(dm.solve(build()).value, 1e-2)


def test_a_model_that_is_too_large_is_refused_before_any_primal_is_built(monkeypatch):
    monkeypatch.setattr(layout, "MOST_COEFFICIENTS", 10)
    monkeypatch.delattr(user_model, "primal_near")
    with pytest.raises(dm.InputError, match="the limit is 10"):
        dm.verify(SUBJECTS["model"]())
