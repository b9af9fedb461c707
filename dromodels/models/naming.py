"""The labels by which a printed program knows its samples, coordinates and pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dromodels.labels import Axis


@dataclass(frozen=True)
class Naming:
    """The user's labels, where there are any."""

    samples: Sequence[Any] | None = None
    columns: Sequence[Any] | None = None

    @classmethod
    def of(cls, rows: Axis, columns: Sequence[Any] | None) -> "Naming":
        return cls(next((names.labels for names in rows.namings if not names.is_default), None), columns)


def labels_for(given: Sequence[Any] | None, count: int, prefix: str = "") -> list[Any]:
    """One label of its own for each of `count` things. Unless those given are such, the things are numbered."""
    if given is not None and len(given) == count:
        labels = [_as_index(label) for label in given]
        if len(set(map(str, labels))) == count:
            return labels
    return [f"{prefix}{number}" for number in range(count)] if prefix else list(range(count))


def _as_index(label: Any) -> int | str:
    if isinstance(label, tuple):
        return "_".join(str(_as_index(level)) for level in label)
    if isinstance(label, datetime):
        return str(label).removesuffix(" 00:00:00")
    return label if isinstance(label, int) else str(label)
