"""A recourse that is affine in the outcome: the last resort, where nothing else can prove that some recourse exists.

Each limit of the second stage is then affine in the move, and can be imposed wherever the ball reaches. A hard ball has
a rule for each sample. Any other reaches the same outcomes from all samples, which therefore share a rule.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.risk_term import Entries
from dromodels.solvers.conic.sparse_rows import widened
from dromodels.solvers.recourse.program import RecourseProgram
from dromodels.solvers.recourse.stage import Stage
from dromodels.solvers.recourse.stating import Sides, as_forms
from dromodels.solvers.recourse.term import Recourse

# A program with more slopes than this takes minutes.
_MOST_SLOPES = 200_000


class FoundRules(NamedTuple):
    """The values of a master's rules, and the multipliers that went with them."""

    coefficients: Array
    price: float
    threshold: float


class Affine(NamedTuple):
    """Functions of a move: their values without one, and their slopes, one function after another."""

    values: Forms
    slopes: Forms


class _Limits(NamedTuple):
    """on_recourse @ y − on_sides @ b ≤ constants, each in the units of its row or its variable."""

    on_recourse: sparse.csr_array
    on_sides: sparse.csr_array
    constants: Array

    @classmethod
    def of(cls, program: RecourseProgram) -> "_Limits":
        on_recourse = sparse.vstack([program.matrix, sparse.eye_array(program.n_columns)])
        no_sides = sparse.csr_array((program.n_columns, 1))
        on_sides = sparse.block_diag([sparse.eye_array(program.n_rows), no_sides])
        units = np.concatenate(program.units)
        signed = sparse.vstack([sparse.diags_array(sign / units) for sign in (1, -1)], format="csr")
        ends = np.concatenate([program.row_upper, program.upper, -program.row_lower, -program.lower])
        kept = np.flatnonzero(np.isfinite(ends))
        return cls(signed[kept] @ on_recourse, signed[kept] @ on_sides, (ends / np.tile(units, 2))[kept])


def suits_rules(part: Recourse) -> bool:
    """With uncertain costs, a rule's cost would not be affine."""
    reach = part.memory.mover.anywhere
    n_slopes = reach.starts.size * len(_Limits.of(part.program).constants)
    return reach.transport is not None and part.cost_slopes is None and n_slopes <= _MOST_SLOPES


class Rules:
    """A rule is the recourse at its start, and its change over one spread of each coordinate.

    Those are `n_columns` columns, from `first_column` on. The term's `rhs` numbers the entries.
    """

    def __init__(self, part: Recourse, entries: Entries, first_column: int) -> None:
        self.program = part.program
        self.mover = part.memory.mover
        self.reach = reach = self.mover.anywhere
        self.n_rules, self.n_coordinates = reach.starts.shape
        steps = np.pad(np.diag(reach.spreads), ((0, 0), (0, 1)))
        outcomes = np.concatenate([np.vstack([np.append(start, 1), steps]) for start in reach.starts])
        self.sides = Sides.at_outcomes(part.rhs, outcomes, entries, first_column)
        self.first_column = first_column
        self.n_columns = len(outcomes) * part.program.n_columns

    def excesses(self) -> tuple[Affine, Array]:
        """By how much each rule breaks each limit; and the number of that rule."""
        limits = _Limits.of(self.program)
        used = self._under_each_rule(limits.on_recourse, limits.on_sides)
        owners = np.repeat(np.arange(self.n_rules), len(limits.constants))
        return used._replace(values=used.values - np.tile(limits.constants, self.n_rules)), owners

    def costs(self) -> Affine:
        """One for each sample."""
        amount = sparse.eye_array(1, self.program.n_rows + 1, k=self.program.n_rows, format="csr")
        costs = self._under_each_rule(sparse.csr_array(self.program.cost[None]), -amount)
        owners = self.mover.reach_numbers
        slopes = costs.slopes.take(np.arange(len(costs.slopes)).reshape(self.n_rules, -1)[owners].ravel())
        rises = slopes * (self.mover.starts - self.reach.starts[owners]).ravel()
        return Affine(costs.values.take(owners) + rises.sums(len(owners)), slopes)

    def _under_each_rule(self, on_recourse: sparse.csr_array, on_sides: sparse.csr_array) -> Affine:
        """on_recourse @ y − on_sides @ b."""
        each = sparse.eye_array(self.n_rules * (self.n_coordinates + 1))
        width = self.first_column + self.n_columns
        of_rules = sparse.kron(each, on_recourse * self.program.units.columns, format="csr")
        of_sides = sparse.kron(each, on_sides, format="csr")
        placed = sparse.eye_array(self.n_columns, width, k=self.first_column)
        matrix = of_rules @ placed - widened(of_sides @ self.sides.matrix, width)
        forms = as_forms(matrix.tocsr(), -(of_sides @ self.sides.constants))
        numbers = np.arange(len(forms)).reshape(self.n_rules, self.n_coordinates + 1, -1).swapaxes(1, 2)
        changes = forms.take(numbers[..., 1:].ravel())
        return Affine(forms.take(numbers[..., 0].ravel()), changes * np.resize(1 / self.reach.spreads, len(changes)))


def levels_under(found: FoundRules, stage: Stage) -> Array | None:
    """Upper bounds on the c-transforms at the rules' price. None unless they serve every outcome in reach."""
    numbered = stage.term.evaluated(lambda rhs: np.arange(rhs.size).reshape(rhs.shape))
    rules = Rules(numbered, Entries.constant(stage.rhs.ravel()), 0)
    excesses, owners = rules.excesses()
    slopes = excesses.slopes.at(found.coefficients).reshape(len(owners), -1)
    if rules.reach.has_endless_moves:
        # An endless move would blow up a slope that is only a solver's noise.
        slopes[np.abs(slopes) * rules.reach.spreads <= TOLERANCE * stage.size / 100] = 0
    worst = excesses.values.at(found.coefficients) + rules.reach.best(slopes, owners, 0.0).net_gains
    if not (worst <= stage.largest_breach).all():
        return None
    costs = rules.costs()
    mover = stage.mover
    moves = mover.best(costs.slopes.at(found.coefficients).reshape(mover.starts.shape), mover.numbers, found.price)
    return costs.values.at(found.coefficients) + moves.net_gains
