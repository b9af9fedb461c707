"""Decisions, worst cases and sweeps as CSV; Pyomo models as LP or NL files."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dromodels.files import replacing, write_text
from dromodels.inputs import InputError
from dromodels.io.values import is_number


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) and not is_number(cell)
    return f"'{cell}" if is_formula else cell


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    stream = io.StringIO()
    # Quoted text stays one cell where a spreadsheet splits at semicolons.
    csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(map(_as_text, row) for row in rows)
    return stream.getvalue()


def export(item: Any, path: str | os.PathLike[str]) -> None:
    """Write a solution's decision, a distribution or a data frame as CSV, or a Pyomo model as .lp or .nl."""
    if hasattr(item, "component_data_objects"):
        _write_model(item, path)
        return
    frame = item.to_frame() if hasattr(item, "to_frame") else item
    if not hasattr(frame, "itertuples"):
        raise InputError(
            f"There is nothing to write to {path}: {item!r:.60} is no solution, distribution, table or model."
        )
    write_text(path, csv_text([list(map(str, frame.columns)), *frame.itertuples(index=False)]))


def _write_model(model: Any, path: str | os.PathLike[str]) -> None:
    import pyomo.environ as pyo

    kind, names = Path(path).suffix.lower()[1:], dict[str, int]()
    if kind not in ("lp", "nl"):
        raise InputError(f"A model is written as an .lp or an .nl file, but the name is {path}. Change its ending.")
    for constraint in model.component_data_objects(pyo.Constraint, active=True) if kind == "lp" else ():
        if constraint.body.polynomial_degree() not in (0, 1, 2):
            raise InputError(f"{constraint.name} is nonlinear, which an LP file cannot hold. Write an .nl file.")

    def label(component: Any) -> str:
        name = re.sub(r"[^\w()]", "_", component.name.replace("[", "(").replace("]", ")"), flags=re.ASCII)[:200]
        names[name] = names.get(name, 0) + 1
        return name if names[name] == 1 else f"{name}#{names[name]}"

    with replacing(path) as temporary:
        model.write(str(temporary), kind, io_options={"labeler": label} if kind == "lp" else {})
