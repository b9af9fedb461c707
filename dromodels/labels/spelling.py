"""When two labels are the same, and when two lists only look like each other in another order."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

# difflib's ratio is 0.8 for one slip in five letters, and 0.6 for "north" against "south".
_LEAST_LIKENESS = 0.75
# A shorter text turns up inside other words by chance.
_SHORTEST_FRAGMENT = 3
# Comparing every label with every other takes a second at this length.
_MOST_COMPARED = 200

# These make `price[a,1]`, `("price", "a", 1)` and the text of that tuple one label.
_PUNCTUATION = str.maketrans("[", ",", "]()'\"")
# pandas and NumPy print a date with a time.
_MIDNIGHT = re.compile(r"[ T]00:00:00(\.0+)?$")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"\d+|[^\W\d_]+")

Stem = tuple[str, ...]


def _text(label: Any) -> str:
    if isinstance(label, tuple):
        return ",".join(part for part in map(_text, label) if part)
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return _MIDNIGHT.sub("", unicodedata.normalize("NFKC", str(label)))


def loose(label: Any) -> str:
    """The label without what does not tell labels apart: its type, case, spaces and brackets."""
    return "".join(_text(label).casefold().translate(_PUNCTUATION).split())


def first_number(labels: Sequence[Any]) -> int | None:
    """0 or 1 if the labels count up from there, else None."""
    for start in (0, 1):
        if all(str(label) == str(number) or loose(label) == str(number) for number, label in enumerate(labels, start)):
            return start
    return None


def seem_reordered(given: Sequence[Any], wanted: Sequence[Any]) -> bool:
    """Whether two lists of one length, with no label in common, seem to name the same things in different orders."""
    given_stems = _stems(given)
    wanted_stems = _stems(wanted)
    given_ranks = _ranks(given_stems)
    wanted_ranks = _ranks(wanted_stems)
    if given_ranks is not None and wanted_ranks is not None:
        return given_ranks != wanted_ranks
    # The words of a label may be in another order too, as when two levels of an index are swapped.
    if _is_shuffle(given_stems, wanted_stems) or _is_shuffle([*map(sorted, given_stems)], [*map(sorted, wanted_stems)]):
        return True
    return _share_a_word_elsewhere(given_stems, wanted_stems) or _look_alike_elsewhere(given_stems, wanted_stems)


def _is_shuffle(given: list[Any], wanted: list[Any]) -> bool:
    return given != wanted and sorted(given) == sorted(wanted)


def _stems(labels: Sequence[Any]) -> list[Stem]:
    """Each label's words, without those that all labels share, such as the `price` of `price_north`."""
    words = [_WORD.findall(_CAMEL_HUMP.sub(" ", _text(label)).casefold()) for label in labels]
    shared = set(words[0]).intersection(*words)
    return [tuple(word.lstrip("0") or "0" for word in each if word not in shared) for each in words]


def _ranks(stems: list[Stem]) -> list[int] | None:
    """Each stem's place in the count, if the stems are the numbers from 0 or from 1 in any order."""
    if not all(len(stem) == 1 and stem[0].isdecimal() for stem in stems):
        return None
    numbers = [int(stem[0]) for stem in stems]
    start = first_number(sorted(numbers))
    return None if start is None else [number - start for number in numbers]


def _share_a_word_elsewhere(given: list[Stem], wanted: list[Stem]) -> bool:
    places = _distinctive_words(wanted)
    return any(places.get(word, place) != place for word, place in _distinctive_words(given).items())


def _distinctive_words(stems: list[Stem]) -> dict[str, int]:
    """The words that only one label has, with its place. Numbers are left out, since they meet by chance."""
    counts = Counter(word for stem in stems for word in set(stem))
    return {
        word: place for place, stem in enumerate(stems) for word in stem if counts[word] == 1 and not word.isdecimal()
    }


def _look_alike_elsewhere(given: list[Stem], wanted: list[Stem]) -> bool:
    """Whether every label has a look-alike, and some label's best one is not at its own place."""
    if len(wanted) > _MOST_COMPARED:
        return False
    is_moved = False
    for place, stem in enumerate(wanted):
        likeness = [_likeness("".join(stem), "".join(other)) for other in given]
        if max(likeness) < _LEAST_LIKENESS:
            return False
        is_moved = is_moved or likeness[place] < max(likeness)
    return is_moved


def _likeness(first: str, second: str) -> float:
    """From 0 to 1, and high for a misspelling, an abbreviation or a part of a compound."""
    if first.isdecimal() or second.isdecimal():
        return float(first == second)
    shorter, longer = sorted([first, second], key=len)
    ratio = difflib.SequenceMatcher(None, first, second).ratio()
    is_part = shorter in longer if len(shorter) >= _SHORTEST_FRAGMENT else longer.startswith(shorter)
    return max(ratio, _LEAST_LIKENESS) if shorter and is_part else ratio
