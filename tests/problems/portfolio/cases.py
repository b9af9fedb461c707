"""A small market, and limits that bind in it."""

import numpy as np
import pandas as pd

import dromodels as dm
from benchmarks.portfolios import daily_returns

ASSETS = list("abcdef")
RETURNS = pd.DataFrame(daily_returns(120, 6, seed=3), columns=ASSETS)
PREVIOUS = np.array([0.3, 0.3, 0.1, 0.1, 0.1, 0.1])
SECTORS = dm.Polyhedron([[1, 0, 1, 0, 1, 0], [0, -1, 0, -1, 0, 0]], [0.3, -0.45])
RISKS = {"cvar": {"risk_aversion": 1, "cvar_level": 0.9}, "variance": {"risk": "variance", "risk_aversion": 20}}
# Values are near 0.01, so Clarabel's default absolute tolerances would blur them. It may stop just short of these.
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def limits_at(min_return):
    each = {
        "caps": {"bounds": (0.08, 0.2)},
        "short positions": {"bounds": (-0.3, 1)},
        "no bounds": {"bounds": (None, None)},
        "sectors": {"limits": SECTORS},
        "turnover": {"previous": PREVIOUS, "max_turnover": 0.2},
        "costs": {"previous": PREVIOUS, "transaction_costs": np.linspace(0.0002, 0.002, 6)},
        "least return": {"min_return": min_return},
        "three assets": {"bounds": (0, 1), "max_assets": 3},
    }
    together = each["sectors"] | each["costs"] | {"bounds": (-0.1, 0.5), "max_turnover": 0.9}
    return each | {"together": together | {"min_return": min_return - 0.0005}}


def allocation_of(solution):
    return np.array(solution.decision["allocation"])
