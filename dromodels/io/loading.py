"""Builds a problem from an instance file, with the same classes and checks as in Python."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.costs import Cost, MatrixCost, SoftBallCost
from dromodels.ambiguity.supports import Box, Polyhedron, Support
from dromodels.inputs import InputError, as_choice, as_flag, as_vector
from dromodels.io.design import supply_samples
from dromodels.io.schema import BALLS, FAMILIES, PROBLEMS, SETS, TARGETS, shapes
from dromodels.io.statements import read_statements, split
from dromodels.io.syntax import Parsed
from dromodels.io.tables import TableOptions
from dromodels.io.values import Values
from dromodels.losses.public import MaxAffine, ScenarioLoss
from dromodels.problems.base import Labels, ReadyProblem
from dromodels.problems.classification import Classification
from dromodels.problems.fixed_loss import FixedLoss
from dromodels.problems.newsvendor import Newsvendor
from dromodels.problems.portfolio import Portfolio
from dromodels.problems.quantile import FixedDesign, QuantileRegression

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
) -> ReadyProblem:
    """The problem in a `.dat` file, or in an instance of `data_model()`.

    `settings` replace the file's scalar parameters. `samples` is a CSV file that replaces its samples,
    with y in the column `target`. The other arguments say how to read that table: columns to `ignore`,
    columns that are `numeric` although they look like codes, numbers that stand for `missing` values,
    the `decimal` mark, and whether to drop rows with missing values.
    """
    if hasattr(source, "component_objects"):
        from dromodels.io.abstract import as_text

        name, statements = "the Pyomo instance", split(as_text(source), "the Pyomo instance", numbered=False)
    elif isinstance(source, str | os.PathLike):
        name, statements = str(source), read_statements(Path(source))
    else:
        raise InputError(f"load needs the path of a .dat file or an instance of dm.data_model(), not {source!r:.60}.")
    values = Values(Parsed(statements, SETS, shapes()), name)
    settings = settings or {}
    for key, value in settings.items():
        values.parsed.parameters |= _setting(key, value).parameters
    kind = values.choice("problem", PROBLEMS)
    options = _table_options(ignore, numeric, missing, decimal, drop_missing)
    if samples is not None:
        _take_samples(values, kind, samples, target, options)
    elif target is not None or any(options):
        raise InputError("A target and the options for tables apply to a table of samples. Give the table too.")
    build, arguments = _arguments(values, kind)
    # Choosing another ball for a run leaves the old one's parameters behind.
    for unused in values.unused():
        if unused in settings or not _SELECTORS & set(settings):
            ball = values.choice("ambiguity", BALLS)
            raise InputError(
                f"{values.where(unused)}: this {kind} problem with this {ball} ball does not use {unused}. Remove it."
            )
    return _built(values, build, **arguments)


def _table_options(ignore: Any, numeric: Any, missing: Any, decimal: Any, drop_missing: Any) -> TableOptions:
    return TableOptions(
        ignore=list(map(str, np.ravel(ignore))),
        numeric=list(map(str, np.ravel(numeric))),
        missing=as_vector("missing", missing).tolist(),
        decimal=None if decimal is None else as_choice("decimal", decimal, [".", ","]),
        drop_missing=as_flag("drop_missing", drop_missing),
    )


def _take_samples(values: Values, kind: str, path: Any, target: str | None, options: TableOptions) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"samples must be the path of a CSV file, but it is a {type(path).__name__}. Save it as one.")
    if kind in TARGETS and target is None:
        raise InputError(f"A {kind} problem needs a target column. Name it.")
    if kind not in TARGETS and target is not None:
        raise InputError(f"A {kind} problem needs no target column. Drop it.")
    if values.has("weight"):
        raise InputError(f"{values.where('weight')}: these weights belong to the file's own samples. Remove them.")
    try:
        notes = supply_samples(values, kind, str(path), target, options)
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
    return Parsed(split(f"param {name} := {text};", f"the setting {name}={text}", numbered=False), SETS, shapes())


def _built(values: Values, build: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a constructor, and place what it refuses in the file."""
    try:
        return build(*arguments, **options)
    except InputError as error:
        message = str(error)
    subject = re.sub(r"^The (\w+)'s ", r"\1_", message).split()[0]
    if row := re.match(r"The (sample|cost matrix) at row (\d+)", message):
        subject = "x" if row[1] == "sample" else "transport_cost"
        message = f"The {row[1]} at row {values.members('SAMPLES')[int(row[2])]!r}{message[row.end() :]}"
    raise InputError(f"{values.where(subject)}: {message}")


def _arguments(values: Values, kind: str) -> tuple[Any, dict[str, Any]]:
    labels = Labels(samples=values.members("SAMPLES"))
    common: dict[str, Any] = {"weights": values.array("weight", non_negative=True) if values.has("weight") else None}
    common["ambiguity"] = _ball(values, kind)
    if kind == "finite_support":
        return FixedLoss, {"loss": ScenarioLoss(values.array("loss")), "labels": labels, **common}
    labels = labels._replace(dims=values.members("DIMS"))
    x = values.array("x") if labels.dims or values.has("x") else np.zeros((len(values.members("SAMPLES")), 0))
    if kind != "fixed_design":
        common["support"] = _support(values)
    if "FACETS" in values.used and not (values.has("lower") or values.has("upper")):
        labels = labels._replace(facets=values.members("FACETS"))
    if kind == "worst_case":
        loss = _built(values, MaxAffine, values.array("slope"), values.array("intercept"))
        return FixedLoss, {
            "loss": loss,
            "samples": x,
            "labels": labels._replace(pieces=values.members("PIECES")),
            **common,
        }
    common["labels"] = labels
    if kind == "portfolio":
        return Portfolio, {
            "returns": x,
            **{name: values.number(name) for name in ("risk_aversion", "cvar_level")},
            **common,
        }
    if kind == "newsvendor":
        costs = {name: values.array(name, non_negative=True) for name in ("holding", "shortage")}
        return Newsvendor, {"demand": x, "capacity": values.number("capacity", None), **costs, **common}
    if kind == "fixed_design":
        return FixedDesign, {"x": x, "y": values.array("y"), "quantile": values.number("quantile"), **common}
    common |= {"x": x, "fit_intercept": values.flag("fit_intercept", True)}
    if kind == "classification":
        common |= {"y": values.class_labels("y"), "coef_bound": values.number("coef_bound", None)}
        return Classification, {
            "loss_function": values.choice("loss_function", ["hinge", "logistic"]),
            **common,
        }
    common |= {"y": values.array("y"), "quantile": values.number("quantile")}
    return QuantileRegression, {"perturb": values.choice("perturb", ["all", "features"], "all"), **common}


def _ball(values: Values, kind: str) -> Ball:
    ball = BALLS[values.choice("ambiguity", BALLS)]
    parts = {"radius": values.number("radius")}
    names = [each.name for each in fields(ball)]
    if ball is WassersteinBall:
        parts |= {
            "order": values.number("order", 1),
            "norm": values.number("norm", 2),
            "units": _units(values, kind),
        }
    if "divergence" in names:
        parts["divergence"] = _member(values, "divergence")
    if "cost" in names:
        parts["cost"] = _cost(values, kind)
    return _built(values, ball, **parts)


def _cost(values: Values, kind: str) -> Cost:
    if kind == "finite_support" or values.has("transport_cost"):
        return _built(values, MatrixCost, values.array("transport_cost", infinite=True, non_negative=True))
    penalty = _member(values, "penalty")
    return _built(
        values,
        SoftBallCost,
        values.number("delta", 0),
        penalty,
        values.number("norm", 2),
        _units(values, kind),
    )


def _member(values: Values, family: str) -> Any:
    """The divergence or penalty that the file names, with its parameters."""
    member = FAMILIES[family][values.choice(family, FAMILIES[family])]
    given = [each.name for each in fields(member) if each.default is MISSING or values.has(f"{family}_{each.name}")]
    return _built(values, member, **{name: values.number(f"{family}_{name}") for name in given})


def _units(values: Values, kind: str) -> Any:
    has_response = kind in ("quantile_regression", "fixed_design")
    if kind == "finite_support" or not (values.has("units") or (has_response and values.has("y_unit"))):
        return None
    units = values.array("units", non_negative=True) if values.has("units") else np.ones(len(values.members("DIMS")))
    if has_response and not 0 <= values.number("y_unit", 1) < np.inf:
        raise InputError(f"{values.where('y_unit')}: y_unit must be a finite length of 0 or more.")
    return np.append(units, values.number("y_unit", 1)) if has_response else units


def _support(values: Values) -> Support | None:
    sides = {side: values.array(side, infinite=True) for side in ("lower", "upper") if values.has(side)}
    box = _built(values, Box, **sides) if sides else None
    if not (values.has("support_matrix") or values.has("support_bound")):
        return box
    matrix, bound = values.array("support_matrix"), values.array("support_bound")
    if box is not None:
        d = matrix.shape[1]
        more_rows, more_bounds = box.fitted(d, d).facets(np.arange(d))
        matrix, bound = np.vstack([matrix, more_rows]), np.append(bound, more_bounds)
    return Polyhedron(matrix, bound)
