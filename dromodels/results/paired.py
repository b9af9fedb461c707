"""The numbers of a robust decision beside those of the non-robust one, as a reader wants them."""

import math
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from dromodels.results.printing import READABLE_DIGITS, readable
from dromodels.results.solution import TOLERANCE, decision_rows, entry_name

# A difference is given as a share too, if that is below this.
_MOST_SHARE = 10
# A difference of fewer standard errors than this may be chance.
_CLEAR_ERRORS = 2

_Item = TypeVar("_Item")


class Pair(NamedTuple, Generic[_Item]):
    robust: _Item
    plain: _Item


class Entry(NamedTuple):
    name: str
    label: str
    robust: float
    plain: float

    @property
    def title(self) -> str:
        return entry_name(self.name, self.label)

    @property
    def size(self) -> float:
        return max(abs(self.robust), abs(self.plain))


def paired_entries(robust: Mapping[str, Any], plain: Mapping[str, Any]) -> list[Entry]:
    """What a solver leaves in place of 0 becomes 0. A number that the non-robust decision lacks is NaN."""
    others = {(name, label): value for name, label, value in decision_rows(plain)}
    entries = [
        Entry(name, label, value, others.get((name, label), math.nan)) for name, label, value in decision_rows(robust)
    ]
    largest: dict[str, float] = {}
    for entry in entries:
        largest[entry.name] = max(largest.get(entry.name, 0.0), entry.size)
    # Coefficients have different units, so a small one beside a large one need not be a remainder.
    return [_cleaned(entry, entry.size if entry.name == "coef" else largest[entry.name]) for entry in entries]


def _cleaned(entry: Entry, scale: float) -> Entry:
    remainder = TOLERANCE * min(scale, 1.0)
    robust, plain = (0.0 if abs(value) < remainder else value for value in (entry.robust, entry.plain))
    return entry._replace(robust=robust, plain=plain)


def difference(first: float, second: float) -> float:
    """first − second, or 0 if that is within what the solvers' accuracy allows."""
    return 0.0 if math.isclose(first, second, rel_tol=2 * TOLERANCE) else first - second


def told_apart(first: float, second: float) -> tuple[str, str]:
    """Both with few digits, but with enough to show that they differ."""
    digits = READABLE_DIGITS
    apart = abs(difference(first, second))
    if 0 < apart < math.inf:
        digits = max(digits, math.ceil(math.log10(max(abs(first), abs(second)) / apart)) + 1)
    return readable(first, digits), readable(second, digits)


def amount(robust: float, plain: float, sign: int = 1) -> str:
    """How the robust score compares, as in "better by 11.3 (1.3%)". `sign` is −1 if higher is better."""
    gain = sign * difference(plain, robust)
    if not math.isfinite(gain):
        return "not scored"
    if not gain:
        return "as good"
    # A share of a score near 0, or across 0, would say nothing.
    has_share = robust * plain > 0 and abs(gain) < _MOST_SHARE * abs(plain)
    share = f" ({readable(100 * abs(gain / plain), 2)}%)" if has_share else ""
    return f"{'better' if gain > 0 else 'worse'} by {readable(abs(gain), 3)}{share}"


def verdict_on_new_rows(robust: float, plain: float, error: float, sign: int = 1) -> str:
    """`error` is the standard error of the difference."""
    is_noise = 0 < abs(difference(robust, plain)) < _CLEAR_ERRORS * error
    return amount(robust, plain, sign) + (", which is within the noise" if is_noise else "")
