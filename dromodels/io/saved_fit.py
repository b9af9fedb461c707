"""A fit as a JSON file: what `dromodels predict` needs, and nothing from the rows that it was fitted to."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.files import read_text, write_text
from dromodels.inputs import LARGEST_ENTRY, Array, InputError
from dromodels.io.cells import folded
from dromodels.io.design import Feature, is_base

FORMAT = "dromodels-fit"
# Version 2 added `non_negative`. Version 1 predicted without a floor.
VERSION = 2
_NUMBER = int | float


@dataclass(frozen=True, eq=False)
class SavedFit:
    """`coef` has one row for each quantile, and one column for each of the design matrix's. A base category's is 0.

    No prediction lies below `floor`. `missing` and `numeric` are the options with which the table was read.
    They hold for new tables too.
    """

    target: str
    features: Sequence[Feature]
    quantiles: Array
    coef: Array
    intercept: Array
    floor: float
    missing: Sequence[float]
    numeric: Sequence[str]


def write_fit(
    path: str | os.PathLike[str],
    target: str,
    features: Sequence[Feature],
    fits: Sequence[Any],
    floor: float,
    missing: Sequence[float],
    numeric: Sequence[str],
) -> None:
    """`fits` are the records that `dromodels fit --json` prints."""
    columns = [{"name": each.name, "categories": each.categories} for each in features]
    document = {
        "format": FORMAT,
        "format_version": VERSION,
        "target": target,
        "features": columns,
        "non_negative": floor == 0,
        "missing": list(filter(math.isfinite, missing)),
        "numeric": [each.name for each in features if each.name in numeric],
        "fits": fits,
    }
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


class _MalformedError(Exception):
    """Why a document is not a saved fit."""


def read_fit(path: str | os.PathLike[str]) -> SavedFit:
    try:
        document = _parsed(read_text(path))
        if _field(document, "format", str) != FORMAT:
            raise _MalformedError(f"its format is not {FORMAT!r}")
        version = _field(document, "format_version", int)
        if not 1 <= version <= VERSION:
            raise InputError(
                f"{path} has format version {version}, but this dromodels reads versions 1 to {VERSION}. "
                "Upgrade dromodels."
            )
        return _saved_fit(document if version > 1 else document | {"non_negative": False})
    except _MalformedError as cause:
        raise InputError(f"{path} is not a saved fit: {cause}. Write it again with `dromodels fit --save`.") from None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _MalformedError(f"it is not JSON ({error!s:.100})") from None


def _saved_fit(document: dict[str, Any]) -> SavedFit:
    features = [_feature(entry) for entry in _field(document, "features", list)]
    labels = [label for feature in features for label in feature.labels]
    fits = _field(document, "fits", list)
    decisions = [_field(fit, "decision", dict) for fit in fits]
    coefs = [_field(decision, "coef", dict) for decision in decisions]
    if not coefs or any(sorted(coef) != sorted(labels) for coef in coefs):
        raise _MalformedError("its coefficients do not match its features")
    quantiles = [_field(fit, "quantile", _NUMBER) for fit in fits]
    if not all(0 < quantile < 1 for quantile in quantiles):
        raise _MalformedError("a quantile is not between 0 and 1")
    non_negative = document.get("non_negative")
    if not isinstance(non_negative, bool):
        raise _MalformedError("'non_negative' is missing or of the wrong kind")
    has_coef = ~is_base(features)
    coef = np.zeros((len(fits), len(has_coef)))
    coef[:, has_coef] = [[_field(each, label, _NUMBER) for label in labels] for each in coefs]
    return SavedFit(
        target=_field(document, "target", str),
        features=features,
        quantiles=np.array(quantiles, float),
        coef=coef,
        intercept=np.array([_field(decision, "intercept", _NUMBER) for decision in decisions], float),
        floor=0.0 if non_negative else -math.inf,
        missing=_optional_list(document, "missing", _NUMBER),
        numeric=_optional_list(document, "numeric", str),
    )


def _feature(entry: Any) -> Feature:
    categories = _field(entry, "categories", list | None)
    if categories is None:
        return Feature(_field(entry, "name", str))
    distinct = {folded(each) for each in categories if isinstance(each, str)}
    if not categories or len(distinct) < len(categories):
        raise _MalformedError("a feature's categories are not distinct words")
    return Feature(_field(entry, "name", str), tuple(categories))


def _field(parent: Any, name: str, kind: Any) -> Any:
    if not isinstance(parent, dict):
        raise _MalformedError(f"{name!r:.60} is missing or of the wrong kind")
    return _checked(parent.get(name), name, kind)


def _optional_list(document: dict[str, Any], name: str, kind: Any) -> list[Any]:
    return [_checked(entry, name, kind) for entry in _field(document, name, list | None) or []]


def _checked(value: Any, name: str, kind: Any) -> Any:
    if not isinstance(value, kind) or isinstance(value, bool):
        raise _MalformedError(f"{name!r:.60} is missing or of the wrong kind")
    if isinstance(value, _NUMBER) and not abs(value) <= LARGEST_ENTRY:
        raise _MalformedError(f"{name!r:.60} is not a finite number")
    return value
