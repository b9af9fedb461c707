"""Writes a problem as an instance file that loads back to the same numbers."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.costs import CandidateCost, MatrixCost
from dromodels.ambiguity.supports import Box
from dromodels.files import write_text
from dromodels.inputs import Array, InputError
from dromodels.io.formats import FORMATS, Field
from dromodels.io.schema import BALLS, FAMILIES, shapes
from dromodels.problems.base import ReadyProblem
from dromodels.sparsity import dense
from dromodels.workflow.solving import require_problem

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_RESERVED = {"set", "param", "table", "data", "end", "include", "load", "store", "namespace", "default", "tr"}
_RESERVED |= {"inf", "infinity", "nan", "true", "false"}
# Pyomo takes these for syntax even in quotes, where they open a parameter's data or a table's row.
_MARKS = {'":"', '"(tr)"'}


def token(value: Any) -> str:
    """A number with all its digits, a truth value, or a label with quotes if it needs them."""
    if isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        # Adding 0 turns −0 into 0.
        number = float(value) + 0.0
        return repr(number).removesuffix(".0") if math.isfinite(number) else repr(number).replace("inf", "Infinity")
    if re.search(r"[\0\r\n\ud800-\udfff]", value):
        raise InputError(
            f"The label {value!r} holds a line break or is not text, which a file cannot store. Rename it."
        )
    is_plain = _PLAIN.fullmatch(value) and value.lower() not in _RESERVED
    return value if is_plain else '"' + value.replace('"', '""') + '"'


def save(problem: ReadyProblem, path: str | os.PathLike[str]) -> None:
    """Write the problem as a `.dat` file. What a file cannot hold is refused, and nothing is written."""
    write_text(path, "".join(_lines(problem)))


def _lines(problem: ReadyProblem) -> Iterator[str]:
    require_problem(problem)
    parameters = {name: value for name, value in _parameters(problem).items() if value is not None}
    sets_of = shapes()
    scalars = {name: value for name, value in parameters.items() if not sets_of[name]}
    arrays = {name: np.asarray(dense(value, name)) for name, value in parameters.items() if sets_of[name]}
    members: dict[str, list[str]] = {}
    for name, array in arrays.items():
        for set_name, size in zip(sets_of[name], array.shape, strict=True):
            members[set_name] = _members(set_name, _labels_in(set_name, problem), size)

    for name, value in scalars.items():
        yield f"param {name} := {token(int(value) if isinstance(value, bool) else value)};\n"
    for set_name, tokens in members.items():
        yield f"set {set_name} := {' '.join(tokens)};\n"
    for name, array in arrays.items():
        if array.size:
            yield from _indexed(name, array, [members[set_name] for set_name in sets_of[name]])


def _labels_in(set_name: str, problem: Any) -> Sequence[Any] | None:
    return problem.limits.row_labels if set_name == "LIMITS" else getattr(problem.labels, set_name.lower())


def _members(set_name: str, labels: Sequence[Any] | None, size: int) -> list[str]:
    """The labels as tokens, or a numbering if there are none or they repeat."""
    members = [token(str(label)) for label in labels or ()]
    if len(set(members)) == size:
        return members
    return [f"{set_name[0].lower()}{number + 1}" for number in range(size)]


def _indexed(name: str, values: Array, axes: list[list[str]]) -> Iterator[str]:
    """A table if Pyomo reads it right, and otherwise one entry a line."""
    rows = axes[0]
    has_marks = not _MARKS.isdisjoint(rows)
    if len(axes) == 2 and not has_marks and all(map(_can_head_a_column, axes[1])):
        yield f"param {name} : {' '.join(axes[1])} :=\n"
        for row, cells in zip(rows, values.tolist(), strict=True):
            yield f"  {row} {' '.join(map(token, cells))}\n"
    else:
        cells = list(map(token, values.ravel().tolist()))
        # Pyomo takes the class label "." for no value, and then turns to the default.
        default = ' default "."' if '"."' in cells else ""
        # A slice of everything keeps a mark from coming first.
        opening = f" [{','.join('*' * len(axes))}]" if has_marks else ""
        yield f"param {name}{default} :={opening}\n"
        for key, cell in zip(itertools.product(*axes), cells, strict=True):
            yield f"  {' '.join(key)} {cell}\n"
    yield ";\n"


def _can_head_a_column(member: str) -> bool:
    """Pyomo drops the quotes in a table's header, so that "7" becomes a number there, and "True" a truth value."""
    label = member.removeprefix('"').removesuffix('"')
    return label[:1].isalpha() and label.lower() not in ("true", "false")


def _parameters(problem: Any) -> dict[str, Any]:
    """The value of each param, or None for one that is left out."""
    kind = next((kind for kind, form in FORMATS.items() if form.holds(problem)), None)
    if kind is None:
        raise InputError(
            "A file holds one MaxAffine, or a ScenarioLoss without samples. Keep this problem in Python, or pickle it."
        )
    form = FORMATS[kind]
    found = {"problem": kind, **_values_of(problem, form.fields)}
    if form.loss is not None:
        found |= _values_of(problem.loss, form.loss_fields)
    found |= _ball(problem.ambiguity, len(problem.dims), form.has_response)
    found |= _support(problem)
    return found | {"weight": problem.weights}


def _values_of(owner: Any, wanted: Sequence[Field]) -> dict[str, Any]:
    for field in wanted:
        if field.require_storable is not None:
            field.require_storable(owner)
    return {field.name: field.saved(owner) if field.saved else getattr(owner, field.keyword) for field in wanted}


def _name_in(registry: dict[str, Any], member: object) -> str:
    for name, kind in registry.items():
        if type(member) is kind:
            return name
    raise InputError(f"{type(member).__name__} has no name in files. Give it one with dm.register.")


def _ball(ball: Ball, n_dims: int, has_response: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"ambiguity": _name_in(BALLS, ball)}
    parts = {each.name: getattr(ball, each.name) for each in fields(ball)}
    cost = parts.pop("cost", None)
    if isinstance(cost, CandidateCost):
        raise InputError("A file cannot hold a CandidateCost. Use a MatrixCost, or pickle the problem.")
    if cost is not None:
        parts |= {"transport_cost": cost.matrix} if isinstance(cost, MatrixCost) else vars(cost)
    for name, part in parts.items():
        if name in FAMILIES:
            found[name] = _name_in(FAMILIES[name], part)
            found |= {f"{name}_{each.name}": getattr(part, each.name) for each in fields(part)}
        elif name == "units" and part is not None and has_response:
            found |= {"units": part[:-1] if len(part) > n_dims else None, "y_unit": part[-1]}
        else:
            found[name] = part
    return found


def _support(problem: ReadyProblem) -> dict[str, Any]:
    support: Any = problem.support
    if isinstance(support, Box):
        sides = {"lower": support.lower, "upper": support.upper}
        return {side: np.broadcast_to(bound, len(problem.dims)) for side, bound in sides.items() if bound is not None}
    return {} if support is None else {"support_matrix": support.matrix, "support_bound": support.bound}
