"""What a solve shows while it runs."""

import io
import re
import sys
import threading

import joblib
import pytest

import dromodels as dm
from dromodels import progress
from dromodels.controls import report_round
from dromodels.interfaces import Route
from dromodels.routes import driver
from dromodels.workflow.verifying import running
from tests.helpers import REFERENCE
from tests.workflow.knapsack import best_profit, knapsack

# Only a failing test waits this many seconds.
PATIENCE = 30


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.has_changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.has_changed:
            self.has_changed.notify_all()
            return super().write(text)

    def wait_for(self, text):
        with self.has_changed:
            assert self.has_changed.wait_for(lambda: text in self.getvalue(), PATIENCE)


class Rounds(Route):
    """Calls a function at the start of the outermost solve, and proposes nothing."""

    def __init__(self, work):
        self.pending = [work]

    def takes(self, problem, request):
        return bool(self.pending)

    def candidates(self, problem, request):
        self.pending.pop()()
        return iter(())


def during_the_solve(monkeypatch, work):
    monkeypatch.setattr(driver, "ROUTES", [Rounds(work), *driver.ROUTES])


def on_terminal(monkeypatch, quiet_time=0):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "QUIET_TIME", quiet_time)
    monkeypatch.setattr(progress, "REDRAW_TIME", 0.01)
    return sys.stderr


def would_draw():
    with progress.shown_progress(tee=False, is_nested=False) as display:
        return display.is_shown


def would_draw_on_a_terminal():
    with pytest.MonkeyPatch.context() as monkeypatch:
        on_terminal(monkeypatch)
        return would_draw()


@pytest.mark.parametrize(("solver", "words"), [("highs", "HiGHS"), ("clarabel", "Clarabel"), ("ipopt", "Iterations")])
def test_tee_shows_the_route_the_log_and_the_bounds(solver, words, capfd):
    problem = dm.load(REFERENCE / "portfolio_p1.dat")
    dm.solve(problem, solver)
    assert capfd.readouterr() == ("", "")
    dm.solve(problem, solver, tee=True)
    assert re.search(rf"route: explicit dual.*{words}.*certified: bounds \[", capfd.readouterr().out, re.DOTALL)


def test_tee_speaks_of_the_users_objective_and_not_of_nested_solves(capsys):
    dm.solve(knapsack(), tee=True)
    output = capsys.readouterr().out
    lower, upper = re.findall(r"certified: bounds \[(.*), (.*)\]", output)[-1]
    assert [float(lower), float(upper)] == pytest.approx([best_profit()] * 2)
    assert "fixed loss" not in output


def test_a_terminal_shows_a_round_on_one_line_and_is_cleared(monkeypatch):
    terminal = on_terminal(monkeypatch)

    def one_round():
        report_round(-500, -400)
        terminal.wait_for("bounds [400, 500], gap 2.0e-01")

    during_the_solve(monkeypatch, one_round)
    dm.solve(knapsack())
    *_, last_text, blanks, rest = terminal.getvalue().split("\r")
    assert "\n" not in terminal.getvalue()
    assert (blanks.strip(), rest) == ("", "")
    assert len(blanks) >= len(last_text.rstrip())


def test_a_terminal_shows_the_gap_within_one_branch_and_bound(monkeypatch):
    terminal = on_terminal(monkeypatch)
    heard = progress.StatusLine.solver_gap

    def hear_and_wait(line, gap):
        heard(line, gap)
        if gap < 1:
            terminal.wait_for("branch and bound at a gap of")

    monkeypatch.setattr(progress.StatusLine, "solver_gap", hear_and_wait)
    dm.solve(knapsack())
    assert "branch and bound at a gap of" in terminal.getvalue()


def test_a_short_solve_shows_nothing(monkeypatch):
    terminal = on_terminal(monkeypatch, quiet_time=PATIENCE)
    dm.solve(knapsack())
    assert terminal.getvalue() == ""


def test_a_nested_solve_is_silent(monkeypatch):
    on_terminal(monkeypatch)
    lines = []
    monkeypatch.setattr(progress.StatusLine, "draw_until_ended", lambda line: lines.append(line))
    dm.solve(knapsack())
    assert len(lines) == 1


def test_only_a_terminal_gets_the_line():
    assert would_draw_on_a_terminal()
    assert not would_draw()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_worker_is_silent(backend):
    assert joblib.Parallel(2, backend=backend)([joblib.delayed(would_draw_on_a_terminal)()]) == [False]


def test_verify_says_which_program_it_is_checking(monkeypatch):
    terminal = on_terminal(monkeypatch)
    solve = running.confirmed_value
    expected = iter(["checking the primal", "checking the dual"])

    def once_shown(*arguments):
        terminal.wait_for(next(expected))
        return solve(*arguments)

    monkeypatch.setattr(running, "confirmed_value", once_shown)
    problem = dm.Newsvendor([1.0, 4, 6], holding=1, shortage=2, ambiguity=dm.WassersteinBall(0.5))
    assert dm.verify(problem).verified
    assert next(expected, None) is None
