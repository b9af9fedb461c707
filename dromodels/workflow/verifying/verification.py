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

    @property
    def text(self) -> str:
        return f"{self.value:<18.12g}({self.solver})" if self.has_value else "no confirmed value"


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Solution):
    """A solution with its checks. `spread` is the relative gap between the highest and lowest value.

    It is infinite unless the primal and the dual both have a value, and the worst case lies in the user's ball.
    `components` lists what those two programs held. For a Pyomo model, `blocks` has each block's own checks by its
    name, and `spread` covers those too. It may be up to `tolerance`. `unfinished` says that no check failed, but that
    time ran out before those that are needed were done.
    """

    checks: tuple[Check, ...] = ()
    spread: float = math.inf
    tolerance: float = TOLERANCE
    unfinished: bool = False
    components: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    blocks: Mapping[str, "Verification"] = field(default_factory=dict)
    # What a block's `value` is: its bound, or the probability of a chance constraint.
    quantity: str = "bound"

    @property
    def verified(self) -> bool:
        return self.status == Status.OPTIMAL and self.spread <= self.tolerance

    def check_rows(self, most: int = 10) -> list[tuple[str, str]]:
        """The checks as (heading, text) pairs, with those of the `most` blocks whose spread is largest."""
        rows = [(check.title, check.text) for check in self.checks]
        shown = set(sorted(self.blocks, key=lambda name: -self.blocks[name].spread)[:most])
        for name, block in self.blocks.items():
            if name in shown:
                rows.append((f"{name}: {block.quantity}", f"{block.value:.12g}"))
                rows += [(f"{name}: {check.title}", check.text) for check in block.checks]
        if len(self.blocks) > most:
            rows.append(("...", f"{len(self.blocks) - most} more blocks"))
        return [*rows, ("verified", self._verdict())]

    def _verdict(self) -> str:
        if self.unfinished:
            return "not finished: the time limit passed, and no check had failed"
        if self.status != Status.OPTIMAL and not self.checks:
            return f"not checked: the status is {self.status}"
        return f"{'yes' if self.verified else 'NO'}, gap {self.spread:.1e}"

    def __repr__(self) -> str:
        return aligned(self.summary() + self.check_rows())

    def _repr_html_(self) -> str:
        return html_table(self.summary() + self.check_rows())
