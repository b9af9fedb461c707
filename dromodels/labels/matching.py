"""Decides whether labelled entries go by their labels, go by position, or are refused."""

import itertools
import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dromodels.inputs import Array, InputError
from dromodels.labels.spelling import first_number, loose, seem_reordered

# What `locate` gives for a label that is not there, and for one that is there twice.
ABSENT = -1
_REPEATED = -2
_MOST_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Names:
    """The labels along one axis of some data."""

    # A sequence, or a pandas index.
    labels: Any
    # Nobody chose these labels: pandas' 0, 1, 2, or our x0, x1, x2.
    is_default: bool = False
    # The keys of a dict. Its order says nothing, so they must match.
    are_keys: bool = False
    # Their order may be what the user relies on, so they are refused where they would change it.
    is_pinned: bool = False
    # Other ways to write the labels, each with one entry a label, or None where it does not apply.
    spellings: tuple[Sequence[Any], ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def __str__(self) -> str:
        shown = [f"{_plain(label)!r:.60}" for label in itertools.islice(self.labels, _MOST_SHOWN)]
        if len(self) > _MOST_SHOWN:
            shown.append(f"... {len(self) - _MOST_SHOWN:,} more")
        return f"[{', '.join(shown)}]"

    @property
    def text(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels))

    @property
    def are_numbers(self) -> bool:
        """Whether the labels are whole numbers, to judge by the first."""
        return len(self) > 0 and loose(self.labels[0]).isdecimal()

    def take(self, positions: Array | None) -> Self:
        if positions is None:
            return self
        if _is_index(self.labels):
            return replace(self, labels=self.labels.take(positions))
        return replace(self, labels=tuple(self.labels[position] for position in positions), spellings=())

    def equals(self, other: "Names") -> bool:
        # pandas compares a million labels without making a million objects.
        if _is_index(self.labels) and _is_index(other.labels):
            return bool(self.labels.equals(other.labels))
        if self.labels is other.labels:
            return True
        return len(self) == len(other) and all(map(operator.eq, map(str, self.labels), map(str, other.labels)))

    def locate(self, wanted: "Names") -> Array:
        """The position here of each wanted label, or a negative number. An exact match comes before a loose one."""
        found = np.full(len(wanted), ABSENT)
        # These two shortcuts spare the rows of a large table from being spelt out one by one.
        if self.are_numbers != wanted.are_numbers and (self if self.are_numbers else wanted).is_default:
            return found
        if _are_alike_without_text(self.labels, wanted.labels) and self.labels.is_unique:
            return self.labels.get_indexer(wanted.labels)
        for key in (_exact, loose):
            positions = self._positions(key)
            for spelling in (wanted.labels, *wanted.spellings):
                hits = [ABSENT if label is None else positions.get(key(label), ABSENT) for label in spelling]
                found = np.where(found == ABSENT, np.array(hits, int), found)
                if ABSENT not in found:
                    return found
        return found

    def _positions(self, key: Callable[[Any], Any]) -> dict[Any, int]:
        positions: dict[Any, int] = {}
        for position, label in enumerate(map(key, self.labels)):
            positions[label] = _REPEATED if label in positions else position
        return positions


def _exact(label: Any) -> Any:
    return label


def _is_index(labels: Any) -> bool:
    return hasattr(labels, "get_indexer")


def _are_alike_without_text(first: Any, second: Any) -> bool:
    """Whether both are pandas indexes of integers, or both of dates. Those have only one spelling."""
    return _is_index(first) and _is_index(second) and first.dtype == second.dtype and first.dtype.kind in "iM"


def _plain(label: Any) -> Any:
    if isinstance(label, np.generic):
        label = label.item()
    return label if isinstance(label, str | tuple | numbers.Real) else str(label)


def _is_complete(found: Array) -> bool:
    """Whether each wanted label has a position of its own."""
    return bool((found >= 0).all()) and np.bincount(found).max(initial=0) <= 1


@dataclass(frozen=True, eq=False)
class Axis:
    """Things in a fixed order, such as the columns of the samples, and each list of names that they go by."""

    # The things in words, for messages: "the columns of the samples".
    what: str
    size: int
    namings: tuple[Names, ...] = ()
    # Columns that were left out of the samples. Their labels may turn up beside those in use.
    spare: tuple[Any, ...] = ()
    # Whether whole numbers that match only in part go by position, as scikit-learn's folds need.
    numbers_may_differ: bool = False

    def also(self, names: Names | None) -> Self:
        """The axis with one more list of names, which is in its order."""
        if names is None or len(names) != self.size:
            return self
        return replace(self, namings=(*self.namings, names))

    @property
    def is_named(self) -> bool:
        """Whether somebody chose labels for this axis."""
        return not all(naming.is_default for naming in self.namings)

    def matches(self, given: Names | None) -> bool:
        """Whether `given` has exactly this axis's labels, in any order."""
        if given is None or len(given) != self.size:
            return False
        return any(given.equals(naming) or _is_complete(given.locate(naming)) for naming in self.namings)

    def overlaps(self, given: Names | None) -> bool:
        """Whether `given` has any of this axis's labels."""
        return given is not None and any((given.locate(naming) != ABSENT).any() for naming in self.namings)

    def order(self, name: str, given: Names | None, *, extra: bool | Sequence[Any] = False) -> Array | None:
        """The positions in `given` of this axis's entries, or None to take them as they stand.

        `extra` admits other labels, which are left out: any if it is True, or else those that it lists.
        The caller checks the number of entries.
        """
        if given is None or any(map(given.equals, self.namings)):
            return None
        if given.is_default and len(given) != self.size:
            return None
        searches = [(naming, given.locate(naming)) for naming in self.namings]
        for naming, found in searches:
            if _is_complete(found) and _admits(extra, given, found):
                return self._reordering(name, given, naming, found)
        for naming, found in searches:
            self._require_unrelated(name, given, naming, found)
        if given.are_keys and first_number(given.labels) is None:
            raise self._unknown_keys(name, given)
        return None

    def require_one_order(self, arguments: Mapping[str, Names | None]) -> None:
        """Refuse arguments that go by position, but whose labels show that they are in different orders."""
        unmatched = {name: names for name, names in arguments.items() if names and not self.overlaps(names)}
        for (first, names), (second, others) in itertools.combinations(unmatched.items(), 2):
            if not others.equals(names) and Axis(first, len(names), (names,)).matches(others):
                raise InputError(
                    f"The labels of {first}, {names}, and of {second}, {others}, are in different orders, and "
                    f"{self.what} do not have them. Give those the same labels, or put both in their order."
                )

    def _reordering(self, name: str, given: Names, naming: Names, found: Array) -> Array | None:
        if np.array_equal(found, np.arange(len(given))):
            return None
        if given.is_default or given.is_pinned:
            raise InputError(
                f"The labels of {name}, {given}, are those of {self.what}, {naming}, in another order, but they may "
                "be meant by position. Put them in the same order to go by label, or pass a plain array."
            )
        return found

    def _require_unrelated(self, name: str, given: Names, naming: Names, found: Array) -> None:
        if self._is_only_counting(given, naming):
            return
        if (found != ABSENT).any():
            is_subset = len(given) == np.count_nonzero(found >= 0) < len(naming)
            remedy = "an entry for every label" if is_subset else "the same labels, or a plain array to go by position"
            raise InputError(
                f"The labels of {name}, {given}, match {self.what}, {naming}, only in part: "
                f"{_first_mismatch(given, naming, found)}. Give {remedy}."
            )
        if len(given) == self.size > 1 and seem_reordered(given.labels, naming.labels):
            raise InputError(
                f"The labels of {name}, {given}, seem to be {self.what}, {naming}, in another order. "
                "Give the same labels, or a plain array to go by position."
            )

    def _is_only_counting(self, given: Names, naming: Names) -> bool:
        """Whether one side merely numbers its entries, so that labels in common are a coincidence."""
        if given.is_default or naming.is_default:
            return True
        if self.numbers_may_differ and given.are_numbers and naming.are_numbers:
            return True
        start = first_number(given.labels)
        if start is None:
            return False
        return first_number(naming.labels) is not None or (start == 0 and not given.are_keys)

    def _unknown_keys(self, name: str, given: Names) -> InputError:
        if self.is_named:
            naming = next(naming for naming in self.namings if not naming.is_default)
            cause = f"are not the labels of {self.what}, {naming}. Use those"
        else:
            cause = f"match nothing, since {self.what} have no labels. Give them these labels"
        return InputError(f"The keys of {name}, {given}, {cause}, or give a list to go by position.")


def _admits(extra: bool | Sequence[Any], given: Names, found: Array) -> bool:
    if extra is True or len(found) == len(given):
        return True
    others = given.take(np.setdiff1d(np.arange(len(given)), found))
    return set(map(loose, others.labels)) <= set(map(loose, extra or ()))


def _first_mismatch(given: Names, naming: Names, found: Array) -> str:
    for fault, cause in ((ABSENT, "is missing"), (_REPEATED, "is there twice")):
        if fault in found:
            return f"{_plain(naming.labels[int(np.argmax(found == fault))])!r} {cause}"
    uses = np.bincount(found, minlength=len(given))
    if uses.max() > 1:
        return f"{_plain(given.labels[int(uses.argmax())])!r} could stand for several"
    return f"{_plain(given.labels[int(uses.argmin())])!r} is extra"
