"""A block's loss as numbers, at the present values of its Params and fixed variables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array, Expr, is_symbolic
from dromodels.losses.loss import Loss
from dromodels.losses.max_affine import FEW_PIECES, MOST_PIECES, n_multiplied
from dromodels.losses.pieces import Pieces
from dromodels.losses.public import MaxAffine, Maximum, ScenarioLoss
from dromodels.losses.scenario import ListedLoss
from dromodels.losses.squared import sum_of
from dromodels.models.bilinear import ONE, BilinearReader, Copied, NotBilinear
from dromodels.models.convexity import Affine
from dromodels.models.expressions import named_bodies
from dromodels.models.uncertain import as_summand, entries_of, in_slopes, not_affine_error
from dromodels.solvers.blocks.risk_term import Entries
from dromodels.solvers.recourse.maxima import as_recourse


@dataclass(frozen=True, eq=False)
class LossReading:
    """The slopes and intercepts of `terms`, or else the `scenario_losses`, are numbers or affine in its arguments.

    An argument is a free variable, or the whole loss of a scenario if that is not affine, or a sum of certain squares.
    """

    terms: Sequence[Pieces]
    scenario_losses: Array | None
    nonlinear_losses: Sequence[Expr]
    copied: Copied
    are_squared: Sequence[bool] = ()

    @classmethod
    def of(cls, loss: Any, params: Sequence[Any] | None) -> "LossReading":
        if isinstance(loss, LossReading):
            return loss
        if isinstance(loss, ScenarioLoss):
            return _read_scenarios(loss)
        reader = BilinearReader()
        summand = as_summand(loss, params)
        try:
            terms = [_read_part(reader, part, params or ()) for part in summand.parts]
        except NotBilinear:
            # Differentiation names the term at fault, or else finds the slopes of an unusual form.
            reader = BilinearReader()
            try:
                terms = [_read_part(reader, part, ()) for part in in_slopes(loss, params).parts]
            except NotBilinear as error:
                raise not_affine_error(error.args[0]) from None
            reader.copied.bodies += named_bodies(entries_of(loss))
        squared = list(compress(terms, summand.are_squared))
        if squared and not any(map(_is_uncertain, squared)):
            others = [term for term, is_squared in zip(terms, summand.are_squared, strict=True) if not is_squared]
            return _with_certain_squares(others, squared, reader.copied)
        return cls(terms, None, (), reader.copied, summand.are_squared)

    @property
    def certain_parts(self) -> list[Expr]:
        """All in the loss that counts at its present value, but for the free variables of what is affine."""
        return [*(leaf for leaf, _ in self.copied.values), *self.nonlinear_losses]

    def as_recourse(self, ambiguity_set: AmbiguitySet, *, is_tail: bool) -> Loss | None:
        """A sum of maxima as a linear program, if multiplying it out would give many pieces."""
        if not self.terms or any(self.are_squared):
            return None
        n_pieces = n_multiplied(self.terms, ambiguity_set, is_tail=is_tail)
        if n_pieces <= FEW_PIECES:
            return None
        return as_recourse(self.terms, ambiguity_set, has_epigraph=n_pieces <= MOST_PIECES)

    def standard_form(self, ambiguity_set: AmbiguitySet) -> Loss:
        if self.scenario_losses is not None:
            return ListedLoss(self.scenario_losses)
        return sum_of(self.terms, self.are_squared, ambiguity_set)


def numbered(loss: Loss) -> tuple[Loss, Entries]:
    """The loss with each entry replaced by its number, and the entries. Their columns number the loss's arguments."""
    entries: list[Affine | float] = [0.0]

    def numbers_of(array: Array) -> Array:
        listed = array.ravel().tolist()
        is_used = np.array([entry != 0 for entry in listed], bool)
        numbers = is_used * (len(entries) - 1 + is_used.cumsum())
        entries.extend(entry for entry in listed if entry != 0)
        return numbers.reshape(array.shape)

    numbered_loss = loss.evaluated(numbers_of)
    linear_parts = [entry.coefficients if isinstance(entry, Affine) else {} for entry in entries]
    constants = [entry.constant if isinstance(entry, Affine) else entry for entry in entries]
    return numbered_loss, Entries.of(linear_parts, constants)


def _is_uncertain(term: Pieces) -> bool:
    return any(entry != 0 for entry in term.directions.flat)


def _with_certain_squares(others: Sequence[Pieces], scores: Sequence[Pieces], copied: Copied) -> LossReading:
    """Squares that no outcome changes only add to the loss. That keeps it linear in the outcome, and so exact."""
    total = sum(_as_expression(score.constants[0], copied) ** 2 for score in scores)
    nonlinear = [total] if is_symbolic(total) else []
    intercept = np.empty(1, object)
    intercept[0] = Affine({len(copied.free_variables): 1.0}) if nonlinear else total
    terms = [*others, replace(scores[0], constants=intercept)]
    return LossReading(terms, None, nonlinear, copied, [False] * len(terms))


def _as_expression(entry: Affine | float, copied: Copied) -> Expr:
    if not isinstance(entry, Affine):
        return entry
    return entry.constant + sum(factor * copied.free_variables[number] for number, factor in entry.coefficients.items())


def _read_part(reader: BilinearReader, part: MaxAffine | Maximum, params: Sequence[Any]) -> Pieces:
    if isinstance(part, MaxAffine):
        return Pieces.affine(_read_entries(reader, part.slopes), _read_entries(reader, part.intercepts))
    cells = np.full((len(part.expressions), len(params) + 1), 0.0, object)
    for piece, expression in enumerate(part.expressions):
        for column, entry in reader.read(expression, params).items():
            cells[piece, column] = entry
    return Pieces.affine(cells[:, :ONE], cells[:, ONE])


def _read_entries(reader: BilinearReader, cells: Array) -> Array:
    if cells.dtype != object:
        return cells
    read = np.empty(cells.size, object)
    read[:] = [reader.read(cell)[ONE] if is_symbolic(cell) else cell for cell in cells.flat]
    return read.reshape(cells.shape)


def _read_scenarios(loss: ScenarioLoss) -> LossReading:
    reader = BilinearReader()
    losses = np.empty(len(loss.losses), object)
    nonlinear = []
    for scenario, expression in enumerate(loss.losses):
        try:
            losses[scenario] = reader.read(expression)[ONE]
        except NotBilinear:
            nonlinear.append(scenario)
    for number, scenario in enumerate(nonlinear, len(reader.copied.free_variables)):
        losses[scenario] = Affine({number: 1.0})
    return LossReading((), losses, loss.losses[nonlinear].tolist(), reader.copied)
