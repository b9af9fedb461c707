import sys

from dromodels.cli import main

sys.exit(main())
