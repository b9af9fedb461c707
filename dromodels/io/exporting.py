"""Decisions, worst cases and sweeps as tables; Pyomo models as LP or NL files."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from dromodels.files import replacing
from dromodels.inputs import InputError
from dromodels.io.table_writing import write_table
from dromodels.workflow.solving import is_pyomo_model

# The words of the LP format, as CPLEX, Gurobi, GLPK and HiGHS read it.
_LP_WORDS = """min minimize minimise minimum max maximize maximise maximum subject such to that st bound bounds free
bin binary binaries gen general generals int integer integers semi semis sos s1 s2 lazy user pwlobj scenario end"""
_LP_KEYWORDS = frozenset(_LP_WORDS.split())
# Readers see a number at the start of inflow, nano, 2nd or e1. Pyomo's names for rows start like c_l_.
_LP_RESERVED_START = re.compile(r"[\d(]|inf|nan|e(\d|e|$)|[cr]_[elu]_", re.IGNORECASE)
# The format allows 255 characters, and a name may gain a prefix and a number.
_LONGEST_LP_NAME = 200


def export(item: Any, path: str | os.PathLike[str]) -> None:
    """Write a solution's decision, a distribution or a data frame as a table, or a Pyomo model as .lp or .nl.

    A table is CSV, unless the name ends in .xlsx, .parquet, .gz, .bz2 or .xz.
    """
    if is_pyomo_model(item):
        _write_model(item, path)
        return
    frame = item.to_frame() if hasattr(item, "to_frame") else item
    if not hasattr(frame, "itertuples"):
        raise InputError(
            f"There is nothing to write to {path}: {item!r:.60} is no solution, distribution, table or model."
        )
    write_table(path, list(map(str, frame.columns)), list(frame.itertuples(index=False)))


class _LPNames:
    """Names that LP readers take for nothing else, each given once."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def __call__(self, component: Any) -> str:
        name = component.name.replace("[", "(").replace("]", ")")
        name = re.sub(r"[^\w()]", "_", name, flags=re.ASCII)[:_LONGEST_LP_NAME]
        if name.lower() in _LP_KEYWORDS or _LP_RESERVED_START.match(name):
            name = f"_{name}"
        self._uses[name] += 1
        # No other name holds a #, so numbering cannot cause another collision.
        return name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"


def _write_model(model: Any, path: str | os.PathLike[str]) -> None:
    import pyomo.environ as pyo
    from pyomo.opt import ProblemFormat

    kind = Path(path).suffix.lower()[1:]
    if kind not in ("lp", "nl"):
        raise InputError(f"A model is written as an .lp or an .nl file, but the name is {path}. Change its ending.")
    options = {}
    if kind == "lp":
        options["labeler"] = _LPNames()
        for part in model.component_data_objects((pyo.Objective, pyo.Constraint), active=True):
            expression = part.expr if part.ctype is pyo.Objective else part.body
            if pyo.polynomial_degree(expression) not in (0, 1, 2):
                raise InputError(f"{part.name} is nonlinear, which an LP file cannot hold. Write an .nl file.")
    with replacing(path) as temporary:
        model.write(str(temporary), ProblemFormat.cpxlp if kind == "lp" else ProblemFormat.nl, io_options=options)
