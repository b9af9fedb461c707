"""A chance constraint as numbers, together with the model's expressions that its arguments stand for."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr

from dromodels.inputs import Array, Expr, InputError
from dromodels.losses.max_affine import MOST_PIECES, MaxAffineLoss, multiplied_out
from dromodels.models.compiling import bounds_of
from dromodels.models.current_values import require_values
from dromodels.models.expressions import nodes_of, value_or_nan
from dromodels.models.loss_reading import numbered
from dromodels.models.naming import Naming, labels_for
from dromodels.models.risk import CVaRData, Numbers
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.chance.pieces import AffinePieces, AffineRows
from dromodels.solvers.chance.quantile_rows import fixed_quantiles
from dromodels.solvers.chance.region import MissingBound, Region
from dromodels.solvers.chance.rules import Rules, rules_for
from dromodels.solvers.chance.term import ChanceTerm


class NoExactForm(Exception):
    """Says why, and what the user can do about it."""


@dataclass(frozen=True, eq=False)
class Chance:
    """The block as it stood when `numbers` were read."""

    block: CVaRData
    numbers: Numbers

    @classmethod
    def of(cls, block: CVaRData) -> "Chance":
        return cls(block, block.current_numbers())

    @cached_property
    def arguments(self) -> list[Expr]:
        """The free variables of the loss, and then the scenarios' losses that are not affine."""
        return [*self.numbers.reading.copied.free_variables, *self.numbers.reading.nonlinear_losses]

    @cached_property
    def term(self) -> ChanceTerm:
        numbers = self.numbers
        variables = numbers.reading.copied.free_variables
        is_integer = np.zeros(len(self.arguments), bool)
        is_integer[: len(variables)] = [
            variable.domain is not pyo.Reals and variable.is_integer() for variable in variables
        ]
        return ChanceTerm(
            numbers.numbered_loss, numbers.entries, numbers.ambiguity_set, 1 - self.block.level, is_integer
        )

    def values(self) -> Array | None:
        """The arguments as the model holds them. None if the loss has no value."""
        x = np.array([value_or_nan(argument) if _has_values(argument) else math.nan for argument in self.arguments])
        return x if np.isfinite(self.term.entries.at(x)).all() else None

    def required_values(self) -> Array:
        require_values(self.arguments)
        x = self.values()
        if x is None:
            raise InputError(
                f"The loss of {self.block.name} is not defined at the variables' values. Give them others."
            )
        return x

    def tolerances(self, x: Array) -> Array:
        """How far above 0 any constraint may be: for each piece of a maximum, or once for a sum of maxima."""
        sizes, noise = self.term.error_sizes(x, self.term.event_at(x))
        by_piece = (TOLERANCE * sizes + noise).max(axis=1)
        return by_piece.max(keepdims=True) if len(self.numbers.reading.terms) > 1 else by_piece

    @cached_property
    def pieces(self) -> AffinePieces | None:
        """None for a sum of maxima that has too many pieces to multiply out."""
        loss = self.numbers.numbered_loss
        entries = self.numbers.entries
        if loss.n_terms > 1:
            terms = self.numbers.reading.terms
            if math.prod(len(term.factors) for term in terms) > MOST_PIECES:
                return None
            loss, entries = numbered(MaxAffineLoss((multiplied_out(terms),)))
        return AffinePieces.of(self.term, loss.epigraph().terms[0], entries)

    @property
    def is_one_inequality(self) -> bool:
        return self.pieces is not None and self.pieces.is_one_inequality

    @cached_property
    def quantiles(self) -> Array:
        assert self.pieces is not None
        return fixed_quantiles(self.pieces)

    @cached_property
    def uncertain_pieces(self) -> Array:
        """Those of the term's events that a restriction covers. The others are plain constraints."""
        if self.numbers.numbered_loss.n_terms > 1:
            return np.arange(1)
        assert self.pieces is not None
        is_certain = self.pieces.is_certain
        return np.flatnonzero(~is_certain | is_certain.all())

    @property
    def point_labels(self) -> list[int | str]:
        return labels_for(Naming.of(self.block.inputs.rows, None).samples, len(self.term.ambiguity_set.samples))

    def own_region(self) -> Region:
        """What the variables' own bounds say."""
        lower, upper = np.array([_range_of(argument) for argument in self.arguments]).reshape(-1, 2).T
        return Region(lower, upper)

    def expressions(self, rows: AffineRows) -> list[Expr]:
        """The rows in the model's variables."""
        matrix = rows.matrix
        pairs = zip(matrix.data.tolist(), matrix.indices.tolist(), strict=True)
        terms = [coefficient * self.arguments[column] if coefficient else 0.0 for coefficient, column in pairs]
        starts = matrix.indptr.tolist()
        return [
            pyo.quicksum(terms[starts[row] : starts[row + 1]], start=constant)
            for row, constant in enumerate(rows.constants.tolist())
        ]

    def exact_rules(self, region: Region) -> Rules:
        """Rules with a sufficient one, which is exact unless the support is in the way."""
        if self.pieces is None:
            raise NoExactForm(
                f"{self.block.name} has no exact form, since its sum of maxima has over {MOST_PIECES:,} pieces."
            )
        rules = rules_for(self.pieces, region)
        if rules.sufficient is None:
            raise NoExactForm(f"{self.block.name} has no exact form, since {self._why_inexact()}.")
        return rules

    def _why_inexact(self) -> str:
        ambiguity_set = self.term.ambiguity_set
        if ambiguity_set.divergence is not None:
            return "its ball pays both for reweighting and for moves. A DivergenceBall would give it one"
        if ambiguity_set.transport is not None and not ambiguity_set.transport.is_linear:
            return "the cost of a move is not linear in its length. Order 1 or ∞ would give it one"
        return "the outcome multiplies variables in joint inequalities. Order ∞ or a divergence would give it one"

    def described(self, missing: MissingBound) -> str:
        """What a big-M lacks, in words."""
        argument = self.arguments[missing.argument]
        if argument.is_variable_type():
            return f"{argument.name} has no {missing.side} bound"
        variables = [node for node in nodes_of([argument]) if node.is_variable_type() and not node.fixed]
        unbounded = next((variable for variable in variables if None in variable.bounds), variables[0])
        return f"the bounds of {unbounded.name} do not limit a scenario's loss"


def _has_values(argument: Expr) -> bool:
    """Evaluating it without would make Pyomo log an error."""
    return all(node.value is not None for node in nodes_of([argument]) if node.is_variable_type())


def _range_of(argument: Expr) -> tuple[float, float]:
    if argument.is_variable_type():
        return bounds_of(argument)
    low, high = compute_bounds_on_expr(argument)
    return -math.inf if low is None else low, math.inf if high is None else high
