"""A command does not wait for libraries that it has no use for."""

import subprocess
import sys

from tests.helpers import INSTANCES

PROGRAM = """
import sys
from dromodels.cli import main
status = main(sys.argv[1:])
print(status, {'matplotlib', 'pandas', 'pyomo', 'sklearn'} & set(sys.modules))
"""


def test_a_solve_imports_nothing_of_the_other_commands():
    program = "import sys; from dromodels.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", program, "solve", str(INSTANCES / "engel.dat")]
    imported = subprocess.check_output(command, text=True).split()
    unwanted = ("cli.fitting", "cli.bounds", "cli.examples", "estimators", "io.saved_fit", "io.model_files")
    assert "dromodels.cli.instances" in imported
    assert not {f"dromodels.{name}" for name in unwanted} & set(imported)


def test_cross_validation_loads_no_large_library():
    command = [sys.executable, "-c", PROGRAM, "fit", str(INSTANCES / "stackloss.csv"), "--target", "stackloss"]
    assert subprocess.check_output(command, text=True).endswith("\n0 set()\n")


def test_a_picture_loads_no_other_large_library(tmp_path):
    command = [sys.executable, "-c", PROGRAM, "solve", str(INSTANCES / "engel.dat"), "--plot", str(tmp_path / "p.svg")]
    assert subprocess.check_output(command, text=True).endswith("\n0 {'matplotlib'}\n")
