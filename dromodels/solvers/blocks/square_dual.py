"""The whole dual of a squared loss under a Wasserstein ball of order 2 without a support, from two moments.

Take terms r² + k r + e, each with the gain g, in which no move changes e. Summing the levels of
`models/squared_dual.py` over the samples gives

    h + Σ over terms of  mean (r + η k / 2)² / (1 − η) + η k² / 4 + mean (k r + e),     h ≥ (radius · g)² / η.
"""

from collections.abc import Callable

from dromodels.convex.cones import POWER
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.stated_square import StatedSquare, state_sum_of_squares
from dromodels.solvers.blocks.statement import Statement


class SquareDual(Relaxation):
    """`fallback` makes the relaxation that takes over if a solver fails on this one."""

    def __init__(
        self, term: RiskTerm, n_user_columns: int, squares: list[StatedSquare], fallback: Callable[[], Relaxation]
    ) -> None:
        super().__init__(term, n_user_columns)
        self.squares = squares
        self.fallback = fallback

    @staticmethod
    def takes(term: RiskTerm, squares: list[StatedSquare]) -> bool:
        is_order_2 = term.ambiguity_set.wasserstein_order == 2
        return is_order_2 and all(square.is_on_line or not square.can_move for square in squares)

    @property
    def is_exact(self) -> bool:
        return True

    def state(self, statement: Statement) -> None:
        entries = self.term.stated_entries(statement)
        budget_cost = statement.variables("budget's cost")
        total = budget_cost
        for number, square in enumerate(self.squares):
            total += self._state_term(statement, f"square {number}", square, entries, budget_cost)
        statement.at_most("bound", total, self.bound)

    def _state_term(
        self, statement: Statement, name: str, square: StatedSquare, entries: Forms, budget_cost: Forms
    ) -> Forms:
        """`budget_cost` is h, and `share` is η."""
        moments = square.as_observed()
        gain = square.state_gain(statement, name, entries)
        mean = square.affine_mean(entries, moments, gain)
        scores = square.scores(entries, moments, gain)
        if square.multiple is None:
            return mean + state_sum_of_squares(statement, name, scores)

        share = statement.variables(f"share of {name}")
        rest = statement.variables(f"rest of {name}")
        statement.equal(f"shares of {name}", share + rest, Forms.of(1.0))
        statement.add_cones(
            POWER, 0.5, 1, [budget_cost, share, self.term.ambiguity_set.budget * gain], mixes_units=True
        )
        half = square.multiple / 2
        scores += share * (half * moments.factor[:, -1])
        return mean + half**2 * share + state_sum_of_squares(statement, name, scores, rest)

    def tightened(self, x: Array, tolerance: float) -> None:
        return None

    def sturdier(self, x: Array) -> Relaxation:
        return self.fallback()
