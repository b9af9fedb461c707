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
from dromodels.io.design import Feature

FORMAT, VERSION = "dromodels-fit", 1


@dataclass(frozen=True, eq=False)
class SavedFit:
    """`coef` has one row for each quantile, and one column for each label of each feature.

    `missing` and `numeric` are the options with which the table was read. They hold for new tables too.
    """

    target: str
    features: Sequence[Feature]
    quantiles: Array
    coef: Array
    intercept: Array
    missing: Sequence[float]
    numeric: Sequence[str]


def write_fit(
    path: str | os.PathLike[str],
    target: str,
    features: Sequence[Feature],
    fits: Sequence[Any],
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
        "missing": list(filter(math.isfinite, missing)),
        "numeric": [each.name for each in features if each.name in numeric],
        "fits": fits,
    }
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def read_fit(path: str | os.PathLike[str]) -> SavedFit:
    def refusal(cause: str) -> InputError:
        return InputError(f"{path} is not a saved fit: {cause}. Write it again with `dromodels fit --save`.")

    def field(parent: Any, name: str, kind: Any) -> Any:
        if not (isinstance(parent, dict) and isinstance(parent.get(name), kind)) or isinstance(parent.get(name), bool):
            raise refusal(f"{name!r:.60} is missing or of the wrong kind")
        if isinstance(value := parent.get(name), int | float) and not (
            abs(value) <= LARGEST_ENTRY and math.isfinite(value)
        ):
            raise refusal(f"{name!r:.60} is not a finite number")
        return value

    def optional_list(name: str, kind: Any) -> list[Any]:
        entries = field(document, name, list | None) or []
        return [field({name: entry}, name, kind) for entry in entries]

    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise refusal(f"it is not JSON ({error!s:.100})") from None
    if field(document, "format", str) != FORMAT:
        raise refusal(f"its format is not {FORMAT!r}")
    if (version := field(document, "format_version", int)) != VERSION:
        raise InputError(
            f"{path} has format version {version}, but this dromodels reads version {VERSION}. Upgrade dromodels."
        )
    features = []
    for entry in field(document, "features", list):
        categories = field(entry, "categories", list | None)
        if categories is not None:
            if (
                not categories
                or not all(isinstance(each, str) for each in categories)
                or len(set(map(folded, categories))) < len(categories)
            ):
                raise refusal("a feature's categories are not distinct words")
            categories = tuple(categories)
        features.append(Feature(field(entry, "name", str), categories))
    labels, fits = [label for feature in features for label in feature.labels], field(document, "fits", list)
    decisions = [field(fit, "decision", dict) for fit in fits]
    if (
        not fits
        or len(set(labels)) < len(labels)
        or any(set(field(each, "coef", dict)) != set(labels) for each in decisions)
    ):
        raise refusal("its coefficients do not match its features")
    quantiles = np.array([field(fit, "quantile", int | float) for fit in fits], float)
    if not ((quantiles > 0) & (quantiles < 1)).all():
        raise refusal("a quantile is not between 0 and 1")
    coef = np.array([[field(each["coef"], label, int | float) for label in labels] for each in decisions], float)
    intercept = np.array([field(each, "intercept", int | float) for each in decisions], float)
    missing = optional_list("missing", int | float)
    numeric = optional_list("numeric", str)
    return SavedFit(field(document, "target", str), features, quantiles, coef, intercept, missing, numeric)
