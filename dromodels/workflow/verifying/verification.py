"""What `verify` returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dromodels.results.solution import TOLERANCE, Solution, Status, aligned, html_table


class Check(NamedTuple):
    """One program's value, which is NaN if no solver's bound confirmed one.

    `program` is primal, dual, closed_form, regularized_regression, kl_dual or hard_ball.
    """

    program: str
    solver: str
    value: float

    @property
    def title(self) -> str:
        return self.program.replace("_", " ").replace("kl ", "KL ")

    @property
    def has_value(self) -> bool:
        return not math.isnan(self.value)


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Solution):
    """A solution with its checks. `spread` is the relative gap between the highest and lowest value.

    It is infinite unless the primal and the dual both have a value, and the worst case lies in the user's ball.
    `components` lists what those two programs held.
    """

    checks: tuple[Check, ...] = ()
    spread: float = math.inf
    components: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)

    @property
    def verified(self) -> bool:
        return self.status == Status.OPTIMAL and self.spread <= TOLERANCE

    def check_rows(self) -> list[tuple[str, str]]:
        rows = [
            (check.title, f"{check.value:<18.12g}({check.solver})" if check.has_value else "no confirmed value")
            for check in self.checks
        ]
        return [*rows, ("verified", f"{'yes' if self.verified else 'NO'}, gap {self.spread:.1e}")]

    def __repr__(self) -> str:
        return aligned(self.summary() + self.check_rows())

    def _repr_html_(self) -> str:
        return html_table(self.summary() + self.check_rows())
