"""One term of a squared loss, and the rules by which a user's sum becomes such terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.enclosing_box import enclosing_box
from dromodels.ambiguity.supports import Polyhedron
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array, Expr, InputError
from dromodels.losses.growth import is_subquadratic
from dromodels.losses.max_affine import multiplied_out
from dromodels.losses.pieces import Pieces, is_nonzero

# What is left of a slope after taking out a multiple of another, beside its own size, if the two are parallel.
PARALLEL_ROUNDING = 1e-13

_NOTHING = Pieces.affine(np.zeros((1, 0)), np.zeros(1))
_INFINITE = (
    "The worst case of a squared loss is infinite under this ball: the loss grows as the square of a move, and the "
    "cost of the move more slowly, so ever less mass sent ever farther raises the mean without limit. Use an order or "
    "a power of at least 2, or a DivergenceBall, or a support that bounds every coordinate that moves"
)
_DO_NOT_SPLIT = (
    "Under this ball a sum of squares does not split into its terms, and has no exact program, because {cause}. Any "
    "DivergenceBall works. Or give each square a block of its own: the sum of their bounds is at least the worst case."
)


@dataclass(frozen=True, eq=False)
class Square:
    """score² + affine. Each is one piece with the factor 1, and may be affine in a decision."""

    score: Pieces
    affine: Pieces

    @classmethod
    def of(cls, direction: Array, offset: Expr, slope: Array | None = None, constant: Expr = 0.0) -> "Square":
        """(direction · z + offset)² + slope · z + constant. A constant needs a slope."""
        affine = _NOTHING if slope is None else Pieces.of_score(slope, constant, [1], [0])
        return cls(Pieces.of_score(direction, offset, [1], [0]), affine)

    def named(self, name: str) -> "Square":
        return replace(self, score=replace(self.score, score_name=name))

    def mapped(self, change: Callable[[Pieces], Pieces]) -> "Square":
        return Square(change(self.score), change(self.affine))

    @property
    def has_score(self) -> bool:
        return bool(is_nonzero(self.score.directions).any() or is_nonzero(self.score.intercepts()).any())

    def sides(self) -> Pieces:
        """Minus the score and the score, whose maximum is its size."""
        score = self.score
        sides = Pieces.of_score(score.directions[0], score.intercepts()[0], (-1, 1), (0, 0), score.columns)
        return sides.named(score.score_name or "score", "below", "above")

    def slopes(self, n_columns: int) -> Array:
        """Those of the score and of the affine part, on all columns."""
        every = np.arange(n_columns)
        return np.vstack([self.score.slopes_on(every), self.affine.slopes_on(every)])

    def values(self, points: Array) -> Array:
        """The score and the affine part at each point."""
        return np.array([_values(self.score, points), _values(self.affine, points)])


def _values(piece: Pieces, points: Array) -> Array:
    if not len(piece.columns):
        return np.full(points.shape[0], piece.intercepts()[0])
    return piece.coordinates(points) @ piece.directions[0] + piece.intercepts()[0]


def multiple_of(slope: Array, direction: Array) -> float | None:
    """The k with slope = k · direction, if there is one."""
    if not slope.any():
        return 0.0
    if not direction.any():
        return None
    largest = np.abs(direction).argmax()
    multiple = float(slope[largest] / direction[largest])
    is_parallel = np.abs(slope - multiple * direction).max() <= PARALLEL_ROUNDING * np.abs(slope).max()
    return multiple if is_parallel else None


def require_finite(ambiguity_set: AmbiguitySet, columns: Array, remedy: str = "") -> None:
    """Refuse a ball under which the square of a score on these columns has no finite worst case."""
    stage = ambiguity_set.transport_stage
    if not isinstance(stage, NormTransport) or not is_subquadratic(stage.transport):
        return
    is_open = stage.transport.norm.units[columns] > 0
    if stage.support is not None:
        box = enclosing_box(stage.support)
        is_open &= np.isinf(box.upper - box.lower)[columns]
    if is_open.any():
        raise InputError(f"{_INFINITE}{remedy}.")


def as_squares(scores: Sequence[Pieces], others: Sequence[Pieces], ambiguity_set: AmbiguitySet) -> list[Square]:
    """Σ score² + Σ others, as terms whose worst cases are separate, given the budget's multiplier."""
    if any(len(term.factors) > 1 for term in others):
        raise InputError(
            "A dm.Squared may be added to an affine loss and to other squares, but not to a maximum. Give each "
            "sample's loss in a dm.ScenarioLoss, or give the maximum a block of its own."
        )
    affine = multiplied_out([*others, _NOTHING]).trimmed()
    squares = [Square(score.trimmed(), _NOTHING) for score in scores]
    stage = ambiguity_set.transport_stage
    if not isinstance(stage, NormTransport):
        return [replace(squares[0], affine=affine), *squares[1:]]

    is_movable = stage.transport.norm.units > 0
    moving = [square for square in squares if is_movable[square.score.columns].any()]
    certain = [square for square in squares if square not in moving]
    for square in moving:
        require_finite(ambiguity_set, square.score.columns)
    if not moving:
        return [*certain, Square(_NOTHING, affine)]
    splits = stage.transport.splits_by_coordinate and not isinstance(stage.support, Polyhedron)
    if len(moving) == 1 and not splits:
        return [replace(moving[0], affine=affine), *certain]
    n_readers = np.bincount(np.concatenate([square.score.columns for square in moving]), minlength=len(is_movable))
    shared = np.flatnonzero(is_movable & (n_readers > 1))
    if len(shared) or not splits:
        raise InputError(_DO_NOT_SPLIT.format(cause=_why_coupled(stage, shared)))
    return [*_with_own_columns_of(affine, moving, is_movable), *certain]


def _why_coupled(stage: NormTransport, shared: Array) -> str:
    if len(shared):
        return f"several squares hold column {shared[0]} of the samples (add up the factors of equal squares)"
    if isinstance(stage.support, Polyhedron):
        return "the support is a Polyhedron, and not a Box"
    return "it is not a Wasserstein ball whose order equals its norm, such as order=2, norm=2"


def _with_own_columns_of(affine: Pieces, squares: Sequence[Square], is_movable: Array) -> list[Square]:
    """Each square takes the affine part's slopes on its own columns. The others make a term without a score."""
    owners = np.full(len(is_movable), len(squares))
    for number, square in enumerate(squares):
        owners[square.score.columns] = number
    owners[~is_movable] = 0
    terms = []
    for number, square in enumerate([*squares, Square(_NOTHING, _NOTHING)]):
        is_own = owners[affine.columns] == number
        intercept = affine.intercepts() if number == 0 else np.zeros(1)
        if number < len(squares) or is_own.any():
            part = Pieces.affine(affine.directions[:, is_own], intercept, affine.columns[is_own])
            terms.append(replace(square, affine=part))
    return terms
