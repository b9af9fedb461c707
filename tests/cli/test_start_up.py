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


def test_cross_validation_loads_no_large_library():
    command = [sys.executable, "-c", PROGRAM, "fit", str(INSTANCES / "stackloss.csv"), "--target", "stackloss"]
    assert subprocess.check_output(command, text=True).endswith("\n0 set()\n")
