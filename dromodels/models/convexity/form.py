"""What a proof hands back: rows and cones, or the reason why there are none."""

from collections.abc import Callable
from typing import NamedTuple

from pyomo.core.base.var import VarData

from dromodels.models.convexity.affine import Affine


class NotProved(Exception):
    """No rule shows the expression to be convex, though it may be. The message names the term and the reason."""


class Cone(NamedTuple):
    """A cone of `models.cones`. Only a power cone has an exponent, and its last argument is never negative."""

    kind: str
    exponent: float
    arguments: tuple[Affine, ...]


class ConicForm:
    """Collects the rows, each ≤ 0, and the cones of any number of proofs.

    `column_of` gives the column of a user's variable. `new_column(lower, upper)` adds an auxiliary column.
    """

    def __init__(self, column_of: Callable[[VarData], int], new_column: Callable[[float, float], int]) -> None:
        self.column_of = column_of
        self.new_column = new_column
        self.rows: list[Affine] = []
        self.cones: list[Cone] = []
