"""What each solver takes, what it calls its options, and how far its word can be trusted."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dromodels.convex.cones import EXPONENTIAL, POWER, SECOND_ORDER
from dromodels.models.cones import ROTATED_EXPONENT

# What a solver may take besides linear rows and the cones of `convex.cones`.
INTEGERS = "integers"
ROTATED = "rotated"
SOS = "sos"

_QUADRATIC = frozenset({INTEGERS, SOS, SECOND_ORDER, ROTATED})
# No option of CBC's that we set has a shorter abbreviation.
_SHORTEST_ABBREVIATION = 3


@dataclass(frozen=True)
class Dialect:
    """`time_limit`, `gap` and `absolute_gap` are the names of those options.

    `tolerances` are the options by which the solver's bound can be too high, with our values for them. `error` is what
    no option lowers, and is infinite if the solver proves no bound. `settings` are our other options.
    """

    takes: frozenset[str] = frozenset()
    time_limit: str | None = None
    gap: str | None = None
    absolute_gap: str | None = None
    tolerances: Mapping[str, float] = field(default_factory=dict)
    error: float = 0.0
    settings: Mapping[str, Any] = field(default_factory=dict)
    synonyms: Mapping[str, str] = field(default_factory=dict)
    abbreviates: bool = False
    counts_whole_seconds: bool = False
    # Pyomo reads the bound of a maximisation with the wrong sign, or from the wrong side.
    must_minimise: bool = False

    def our_name(self, option: str) -> str:
        """Our spelling of an option that the user gave. One that we never set stays as it is."""
        letters = _letters(self.synonyms.get(_letters(option), option))
        may_be_short = self.abbreviates and len(letters) >= _SHORTEST_ABBREVIATION
        for name in filter(None, (self.time_limit, self.gap, self.absolute_gap, *self.tolerances, *self.settings)):
            if _letters(name) == letters or (may_be_short and _letters(name).startswith(letters)):
                return name
        return option


CBC = Dialect(
    takes=frozenset({INTEGERS, SOS}),
    time_limit="seconds",
    gap="ratioGap",
    absolute_gap="allowableGap",
    tolerances={"dualTolerance": 1e-9, "increment": 1e-9},
    # It prints the objective with eight decimals.
    error=1e-8,
    settings={"timeMode": "elapsed", "integerTolerance": 1e-8},
    abbreviates=True,
    must_minimise=True,
)
CPLEX = Dialect(
    takes=_QUADRATIC,
    time_limit="timelimit",
    gap="mip_tolerances_mipgap",
    absolute_gap="mip_tolerances_absmipgap",
    tolerances={"simplex_tolerances_optimality": 1e-9, "barrier_qcpconvergetol": 1e-10},
    settings={"mip_tolerances_integrality": 1e-8},
    synonyms={"mipgap": "mip_tolerances_mipgap"},
)
# Its command line has no option for the tolerances.
GLPK = Dialect(takes=frozenset({INTEGERS}), time_limit="tmlim", gap="mipgap", error=1e-7, counts_whole_seconds=True)
GUROBI = Dialect(
    takes=_QUADRATIC,
    time_limit="TimeLimit",
    gap="MIPGap",
    absolute_gap="MIPGapAbs",
    tolerances={"OptimalityTol": 1e-9, "BarConvTol": 1e-8, "BarQCPConvTol": 1e-10},
    settings={"IntFeasTol": 1e-8, "FeasibilityTol": 1e-8},
)
HIGHS = Dialect(
    takes=frozenset({INTEGERS}),
    time_limit="time_limit",
    gap="mip_rel_gap",
    absolute_gap="mip_abs_gap",
    tolerances={
        "dual_feasibility_tolerance": 1e-9,
        "mip_feasibility_tolerance": 1e-8,
        "ipm_optimality_tolerance": 1e-8,
    },
)
# It stops inside the feasible set, above the optimum by an amount that it does not report.
IPOPT = Dialect(takes=frozenset({SECOND_ORDER, ROTATED, POWER, EXPONENTIAL}), time_limit="max_cpu_time", error=math.inf)
# It takes cones only from pyomo.kernel's own components.
MOSEK = Dialect(
    takes=frozenset({INTEGERS}),
    time_limit="dparam.optimizer_max_time",
    gap="dparam.mio_tol_rel_gap",
    absolute_gap="dparam.mio_tol_abs_gap",
    tolerances={"dparam.basis_tol_s": 1e-9, "dparam.intpnt_tol_rel_gap": 1e-8},
    must_minimise=True,
)
SCIP = Dialect(
    takes=_QUADRATIC,
    time_limit="limits/time",
    gap="limits/gap",
    absolute_gap="limits/absgap",
    tolerances={"numerics/dualfeastol": 1e-8, "numerics/feastol": 1e-8},
)
XPRESS = Dialect(
    takes=_QUADRATIC,
    time_limit="timelimit",
    gap="miprelstop",
    absolute_gap="mipabsstop",
    tolerances={"optimalitytol": 1e-9, "bargapstop": 1e-8, "miprelcutoff": 0.0, "mipaddcutoff": 0.0},
    synonyms={"mipgap": "miprelstop"},
)
UNKNOWN = Dialect(error=math.inf)

_BY_KEYWORD = {
    "cbc": CBC,
    "cplex": CPLEX,
    "glpk": GLPK,
    "gurobi": GUROBI,
    "highs": HIGHS,
    "ipopt": IPOPT,
    "mosek": MOSEK,
    "scip": SCIP,
    "xpress": XPRESS,
}
# The interfaces that pass on less than their solvers take, by their modules.
_LINEAR_INTERFACES = {"pyomo.contrib.appsi.solvers.cbc", "pyomo.contrib.solver.solvers.gurobi.gurobi_direct"}
# These hold the name of a solver that we know, but take other options.
_FOREIGN_INTERFACES = re.compile(r"\b(asl|scipy)\b|\b(pyomo)?cyipopt")


def name_of(solver: Any) -> str:
    return str(getattr(solver, "name", type(solver).__name__.lower()))


def dialect_of(solver: Any) -> Dialect:
    names = " ".join([name_of(solver), *(kind.__name__ for kind in type(solver).__mro__)]).lower()
    if _FOREIGN_INTERFACES.search(names):
        return UNKNOWN
    return next((dialect for keyword, dialect in _BY_KEYWORD.items() if keyword in names), UNKNOWN)


def takes(solver: Any) -> frozenset[str]:
    """What the solver is known to take besides linear rows: `INTEGERS`, `SOS`, and cones by their `cone_kind`."""
    if any(kind.__module__ in _LINEAR_INTERFACES for kind in type(solver).__mro__):
        return frozenset({INTEGERS})
    return dialect_of(solver).takes


def lacks(solver: Any, feature: str) -> bool:
    """Whether the solver is known not to take this. One that we do not know may try."""
    return dialect_of(solver) is not UNKNOWN and feature not in takes(solver)


def cone_kind(cones: Any) -> str:
    """The kind of a `ConeFamily` or a `ConeConstraint`, with rotated cones apart from the other power cones."""
    return ROTATED if cones.kind == POWER and cones.exponent == ROTATED_EXPONENT else cones.kind


def _letters(option: str) -> str:
    return re.sub("[^a-z]", "", str(option).lower())
