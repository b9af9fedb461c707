"""Builds a problem from an instance file, with the same classes and checks as in Python."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.costs import Cost, MatrixCost, SoftBallCost
from dromodels.ambiguity.supports import Box, Polyhedron, Support
from dromodels.inputs import Array, InputError, as_choice, as_flag, as_vector
from dromodels.io.design import supply_samples
from dromodels.io.formats import FORMATS, Field, Format
from dromodels.io.schema import BALLS, FAMILIES, SETS, shapes
from dromodels.io.statements import Statement, read_statements, split
from dromodels.io.syntax import Parsed
from dromodels.io.tables import TableOptions
from dromodels.io.values import Values
from dromodels.problems.base import Labels, ReadyProblem
from dromodels.workflow.solving import is_pyomo_model

# Setting one of these chooses another problem or ball for a run, which leaves the old one's parameters behind.
_SELECTORS = {"problem", "ambiguity", "penalty", "divergence"}


def load(
    source: Any,
    *,
    settings: Mapping[str, object] | None = None,
    samples: str | os.PathLike[str] | None = None,
    target: str | None = None,
    ignore: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    missing: float | Sequence[float] = (),
    decimal: str | None = None,
    drop_missing: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> ReadyProblem:
    """The problem in a `.dat` file, or in an instance of `data_model()`.

    `settings` replace the file's scalar parameters. `samples` is a CSV, Excel or Parquet file that replaces its
    samples, with y in the column `target`. The other arguments say how to read that table: columns to `ignore`,
    columns that are `numeric` although they look like codes, numbers that stand for `missing` values,
    the `decimal` mark, whether to drop rows with missing values, a text file's `encoding` and a workbook's `sheet`.
    """
    name, statements = _statements_of(source)
    values = Values(Parsed(statements, SETS, shapes()), name)
    settings = settings or {}
    if settings.get("risk") == "variance":
        values.parsed.parameters.pop("cvar_level", None)
    for key, value in settings.items():
        values.parsed.parameters |= _setting(key, value).parameters
    kind = values.choice("problem", FORMATS)
    options = _table_options(ignore, numeric, missing, decimal, drop_missing, encoding, sheet)
    if samples is not None:
        _take_samples(values, kind, samples, target, options)
    elif target is not None or any(options):
        raise InputError("A target and the options for tables apply to a table of samples. Give the table too.")
    arguments = _arguments(values, FORMATS[kind])
    _require_all_used(values, kind, settings)
    return _built(values, FORMATS[kind].problem, **arguments)


def _statements_of(source: Any) -> tuple[str, Iterable[Statement]]:
    """What messages call the source, and its statements."""
    if isinstance(source, str | os.PathLike):
        return str(source), read_statements(Path(source))
    if not is_pyomo_model(source):
        raise InputError(f"load needs the path of a .dat file or an instance of dm.data_model(), not {source!r:.60}.")
    from dromodels.io.abstract import as_text

    name = "the Pyomo instance"
    return name, split(as_text(source), name, numbered=False)


def _require_all_used(values: Values, kind: str, settings: Mapping[str, object]) -> None:
    for unused in values.unused():
        if unused in settings or _SELECTORS.isdisjoint(settings):
            ball = values.choice("ambiguity", BALLS)
            raise InputError(
                f"{values.where(unused)}: this {kind} problem with this {ball} ball does not use {unused}. Remove it."
            )


def _table_options(
    ignore: Any, numeric: Any, missing: Any, decimal: Any, drop_missing: Any, encoding: Any, sheet: Any
) -> TableOptions:
    return TableOptions(
        ignore=list(map(str, np.ravel(ignore))),
        numeric=list(map(str, np.ravel(numeric))),
        missing=as_vector("missing", missing).tolist(),
        decimal=None if decimal is None else as_choice("decimal", decimal, [".", ","]),
        drop_missing=as_flag("drop_missing", drop_missing),
        encoding=None if encoding is None else str(encoding),
        sheet=None if sheet is None else str(sheet),
    )


def _take_samples(values: Values, kind: str, path: Any, target: str | None, options: TableOptions) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"samples must be the path of a table's file, but it is a {type(path).__name__}. Save it as one."
        )
    form = FORMATS[kind]
    if form.target and target is None:
        raise InputError(f"A {kind} problem needs a target column. Name it.")
    if not form.target and target is not None:
        raise InputError(f"A {kind} problem needs no target column. Drop it.")
    if values.has("weight"):
        raise InputError(f"{values.where('weight')}: these weights belong to the file's own samples. Remove them.")
    try:
        notes = supply_samples(values, form, str(path), target, options)
    except InputError as error:
        if " --" in str(error):
            error.add_note("In Python, these options are arguments of dm.load: --ignore 'a' is ignore='a'.")
        raise
    for note in notes:
        logging.getLogger("dromodels").warning("%s: %s", path, note)


def _setting(name: str, value: object) -> Parsed:
    text = f"{int(value) if isinstance(value, bool) else value}"
    if not re.fullmatch(r"\w+", name) or not re.fullmatch(r"[-+.\w]+", text) or shapes().get(name):
        raise InputError(
            f"The setting {name}={text} must give a scalar parameter one number or word, as in radius=0.1."
        )
    statements = split(f"param {name} := {text};", f"the setting {name}={text}", numbered=False)
    return Parsed(statements, SETS, shapes())


def _built(values: Values, build: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call a constructor, and place what it refuses in the file."""
    try:
        return build(*arguments, **options)
    except InputError as error:
        message = str(error)
    # A refusal begins with the name of its subject, or with words such as "The penalty's scale".
    subject = re.sub(r"^The (\w+)'s ", r"\1_", message).split()[0]
    if row := re.match(r"The (sample|cost matrix) at row (\d+)", message):
        table, number = row.groups()
        subject = "x" if table == "sample" else "transport_cost"
        label = values.members("SAMPLES")[int(number)]
        message = f"The {table} at row {label!r}{message[row.end() :]}"
    raise InputError(f"{values.where(subject)}: {message}")


def _arguments(values: Values, form: Format) -> dict[str, Any]:
    """Those of the problem's constructor."""
    samples = values.members("SAMPLES")
    arguments: dict[str, Any] = {"ambiguity": _ball(values, form)}
    if values.has("weight"):
        arguments["weights"] = values.array("weight", non_negative=True)
    arguments |= form.assembled(values, _read(values, form.fields))
    if form.takes_support:
        arguments["support"] = _support(values)
    if form.loss is not None:
        arguments["loss"] = _built(values, form.loss, **_read(values, form.loss_fields))
    # A box adds facets of its own to a polyhedron, and those have no names.
    has_named_facets = "FACETS" in values.used and not (values.has("lower") or values.has("upper"))
    arguments["labels"] = Labels(
        samples=samples,
        dims=values.members("DIMS") if form.has_coordinates else None,
        pieces=values.members("PIECES") if "PIECES" in values.used else None,
        facets=values.members("FACETS") if has_named_facets else None,
    )
    return arguments


def _read(values: Values, wanted: Sequence[Field]) -> dict[str, Any]:
    given = [field for field in wanted if values.has(field.name) or not field.is_optional]
    return {field.keyword: field.read(values, field.name) for field in given}


def _ball(values: Values, form: Format) -> Ball:
    ball = BALLS[values.choice("ambiguity", BALLS)]
    parts: dict[str, Any] = {"radius": values.number("radius")}
    if ball is WassersteinBall:
        parts["order"] = values.number("order", default=1)
        parts["norm"] = values.number("norm", default=2)
        parts["units"] = _units(values, form)
    stages = [field.name for field in fields(ball)]
    if "divergence" in stages:
        parts["divergence"] = _member(values, "divergence")
    if "cost" in stages:
        parts["cost"] = _cost(values, form)
    return _built(values, ball, **parts)


def _cost(values: Values, form: Format) -> Cost:
    if values.has("transport_cost") or not form.has_coordinates:
        return _built(values, MatrixCost, values.array("transport_cost", infinite=True, non_negative=True))
    penalty = _member(values, "penalty")
    delta = values.number("delta", default=0)
    norm = values.number("norm", default=2)
    return _built(values, SoftBallCost, delta, penalty, norm, _units(values, form))


def _member(values: Values, family: str) -> Any:
    """The divergence or penalty that the file names, with its parameters."""
    member = FAMILIES[family][values.choice(family, FAMILIES[family])]
    wanted = [
        Field(f"{family}_{each.name}", argument=each.name, is_optional=each.default is not MISSING)
        for each in fields(member)
    ]
    return _built(values, member, **_read(values, wanted))


def _units(values: Values, form: Format) -> Array | None:
    units = values.array("units", non_negative=True) if form.has_coordinates and values.has("units") else None
    if not form.has_response or (units is None and not values.has("y_unit")):
        return units
    if units is None:
        units = np.ones(len(values.members("DIMS")))
    y_unit = values.number("y_unit", default=1)
    if not 0 <= y_unit < np.inf:
        raise InputError(f"{values.where('y_unit')}: y_unit must be a finite length of 0 or more.")
    return np.append(units, y_unit)


def _support(values: Values) -> Support | None:
    sides = {side: values.array(side, infinite=True) for side in ("lower", "upper") if values.has(side)}
    box = _built(values, Box, **sides) if sides else None
    if not (values.has("support_matrix") or values.has("support_bound")):
        return box
    matrix = values.array("support_matrix")
    bound = values.array("support_bound")
    if box is None:
        return Polyhedron(matrix, bound)
    n_dims = matrix.shape[1]
    box_matrix, box_bound = box.fitted(n_dims, n_dims).facets(np.arange(n_dims))
    return Polyhedron(np.vstack([matrix, box_matrix]), np.append(bound, box_bound))
