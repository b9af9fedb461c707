"""What a user's type checker makes of `dm.*`, and what importing the package loads."""

import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT

PRELUDE = ["import dromodels as dm", "ball = dm.WassersteinBall(0.1)", "problem = dm.load('engel.dat')"]
# Each line of a user's program, with the codes of the errors that mypy must find in it.
CASES = {
    "right call": ("gap: float = dm.solve(problem, time_limit=5).gap", set()),
    "wrong argument": ("dm.solve(problem, time_limit='5')", {"arg-type"}),
    "wrong use of a result": ("dm.solve(problem).objective", {"attr-defined"}),
    "misspelt name": ("dm.WasserstienBall(0.1)", {"attr-defined"}),
    "problem with a number for a ball": ("dm.Newsvendor([1], holding=1, shortage=2, ambiguity=0.1)", {"arg-type"}),
    "right block": ("dm.WorstCaseCVaR(loss=None, ambiguity=ball, cvar_level=0.9)", set()),
    "block with a rule": ("dm.WorstCaseCVaR(loss=None, ambiguity=lambda m: ball, cvar_level={1: 0.9})", set()),
    "block with a number for a ball": ("dm.WorstCaseExpectation(loss=None, ambiguity=0.1)", {"arg-type"}),
    "block without its level": ("dm.WorstCaseCVaR(loss=None, ambiguity=ball)", {"call-arg"}),
    "block with a stray level": ("dm.WorstCaseExpectation(loss=None, ambiguity=ball, cvar_level=0.9)", {"call-arg"}),
    "misspelt update": ("dm.WorstCaseExpectation(loss=None, ambiguity=ball).update(wieghts=[1])", {"call-arg"}),
    "guarantee": ("dm.guarantees.held_out_bound([1, 2], confidence='high')", {"arg-type"}),
    "plot": ("dm.plots.blank('two')", {"arg-type"}),
}


@pytest.fixture(scope="module")
def errors_by_line(tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    program = folder / "program.py"
    program.write_text("\n".join([*PRELUDE, *(line for line, _ in CASES.values())]))
    # Reading NumPy's and matplotlib's types as well would take several times as long.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", "--config-file="]
    command = [sys.executable, "-m", "mypy", *options, f"--cache-dir={folder / 'cache'}", str(program)]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    return re.findall(r"program\.py:(\d+): error: .*\[([a-z-]+)\]", output)


@pytest.mark.parametrize("case", CASES)
def test_mypy_finds_the_mistakes_and_nothing_else(case, errors_by_line):
    number = len(PRELUDE) + list(CASES).index(case) + 1
    assert {code for line, code in errors_by_line if int(line) == number} == CASES[case][1]


def test_importing_the_package_loads_none_of_its_parts():
    code = "import sys, dromodels; print([name for name in sys.modules if name.startswith(('dromodels.', 'numpy'))])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"
