"""What a loss must answer, so that its worst case can be found and certified under every ball.

| Question         | Asked of                                     | Gives                                 |
|------------------|----------------------------------------------|---------------------------------------|
| its values       | `SampledLoss.losses`, `losses_at`            | a lower bound on the worst case       |
| its c-transform  | `SampledLoss.c_transform`                    | an upper bound on the worst case      |
| its cuts         | `SampledLoss.cut_values`, `cut_derivatives`  | a lower bound over all decisions      |
| its epigraph     | `Loss.epigraph`, `approximation`             | the programs that propose a decision  |
| its gradients    | `SampledLoss.with_gradients`                 | an attack, if nothing else is exact   |

A new loss implements the abstract methods in one file. The other methods have defaults that are always valid.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import FiniteTransport, NormTransport
from dromodels.inputs import Array, InputError
from dromodels.losses.c_transform import AlongArcs, AtSamples, CTransform
from dromodels.losses.epigraph import Epigraph
from dromodels.losses.limits import require_within_limits
from dromodels.losses.pieces import Pieces

# A gap of 1e-6 of this share of a sum's terms is a few dozen roundings, which no solver can beat.
_ROUNDING_SHARE = 1e-8

# For each term of an epigraph, the multipliers γ of the support by slot, sample and facet, if it has any.
SupportPrices = Sequence[Array | None]


class AttackEffort(NamedTuple):
    """Gradient ascent from each of `n_starts` points a sample takes up to `n_steps` in each of up to `n_rounds`."""

    n_starts: int = 3
    n_rounds: int = 40
    n_steps: int = 10


class Loss(ABC):
    """L(z) for one decision, whose entries are numbers or a model's variables.

    The decision enters through scores: functions of z, such as a residual or a margin, that are affine in it.
    The loss is convex in its scores.
    """

    # False if its pieces are too many to state.
    has_epigraph = True

    @abstractmethod
    def on(self, ambiguity_set: AmbiguitySet) -> "SampledLoss":
        """The loss on these samples. Its entries must be numbers."""

    def epigraph(self) -> Epigraph:
        """The loss as the explicit dual states it."""
        raise self.no_program()

    def approximation(self, ambiguity_set: AmbiguitySet) -> "Approximation | None":
        """Some first pieces to stand for the loss, if `epigraph` does not give an exact dual under this ball."""
        return None

    def note_on_dual(self, ambiguity_set: AmbiguitySet) -> str | None:
        """What the dual tells its reader, if it has no approximation and is still only a bound."""
        return None

    def is_worth_a_program(self, ambiguity_set: AmbiguitySet) -> bool:
        """Whether the explicit dual may close, in good time, a gap that a structured solver has left."""
        return True

    def evaluated(self, values_of: Callable[[Array], Array]) -> "Loss":
        """The loss with `values_of` each array of entries that may hold variables."""
        return self

    def rising_parts(self) -> Sequence[Pieces]:
        """Affine functions in which the loss rises, and which are all that a decision changes in it."""
        return self.epigraph().terms

    def recession(self) -> "Loss":
        """The loss without any constant that is not among its entries."""
        return self

    @property
    def n_terms(self) -> int:
        return 1

    @property
    def n_pieces(self) -> int:
        """How many numbers the loss keeps for each sample."""
        return 1

    def require_within_limits(self, ambiguity_set: AmbiguitySet, solver_bytes: int = 0) -> None:
        """`solver_bytes` is what finding the decision takes for each sample."""
        require_within_limits(ambiguity_set, self.n_terms, self.n_pieces, solver_bytes)

    def no_program(self) -> InputError:
        return InputError(f"A {type(self).__name__} has no explicit program. Use solver='structured'.")


@dataclass(frozen=True, eq=False)
class SampledLoss(ABC):
    """The loss of one fixed decision, on the samples of an ambiguity set. It keeps what it has computed."""

    loss: Loss
    ambiguity_set: AmbiguitySet

    # False if nothing bounds the loss away from the samples, so that `c_transform_by_norm` has no answer.
    is_bounded_above: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.loss.require_within_limits(self.ambiguity_set)

    # Values

    @abstractmethod
    def evaluate_samples(self) -> Array:
        """The loss at each sample. Callers use `losses`."""

    @abstractmethod
    def evaluate_moved(self, plan: TransportPlan) -> Array:
        """The loss at each atom of a plan that has moves. Callers use `losses_at`."""

    @cached_property
    def losses(self) -> Array:
        """The loss at each sample."""
        return self.evaluate_samples()

    def losses_at(self, plan: TransportPlan) -> Array:
        """The loss at each atom."""
        return self.losses[plan.destinations] if plan.moves is None else self.evaluate_moved(plan)

    # C-transforms. None may lie below the true one, since the upper bound rests on them.

    @abstractmethod
    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        """The c-transform for moves that cost by their norm. It may ignore the support."""

    def c_transform(self) -> CTransform:
        """The c-transform, or one that ignores the support. Unless points move by a norm, `losses` determine it."""
        match self.ambiguity_set.transport_stage:
            case NormTransport(transport=transport):
                return self.c_transform_by_norm(transport)
            case FiniteTransport(arcs=arcs):
                return AlongArcs(self.ambiguity_set, self.losses, arcs)
            case _:
                return AtSamples(self.ambiguity_set, self.losses)

    def c_transform_within_support(self) -> CTransform | None:
        """The exact c-transform, if there is a support and the loss can heed it without a solver."""
        return None

    def c_transforms_above(self) -> Iterator[CTransform]:
        """Further bounds on the c-transform, which may be tighter than `c_transform`. They propose no plans."""
        return iter(())

    def c_transform_with(self, support_prices: SupportPrices, approximation: "Approximation | None") -> CTransform:
        """A c-transform that heeds the support through the multipliers of a dual, stated with this approximation."""
        return self.c_transform()

    def why_inexact(self) -> str | None:
        """Why no method may close the gap under this ball, in a note for users. None if some method should."""
        return None

    # Gradients in the point. They only propose a plan, where the c-transforms leave a gap.

    def has_gradients(self) -> bool:
        return False

    def with_gradients(self, points: Array, origins: Array) -> tuple[Array, Array]:
        """The loss at points that came from these samples, and its gradient at each."""
        raise NotImplementedError

    @property
    def attack_effort(self) -> AttackEffort:
        return AttackEffort()

    def attack_slopes(self, gradients: Array) -> Iterator[Array]:
        """For each sample of positive weight, slopes along which the loss may be high far away. The best come first."""
        yield gradients
        yield -gradients

    # Cuts. An atom's cut is an affine function of the scores there, which lies below the loss for every decision.

    def cut_values(self, plan: TransportPlan) -> Array:
        """The value of each atom's cut at this decision. Where cuts are tangents, that is the loss."""
        return self.losses_at(plan)

    @abstractmethod
    def cut_derivatives(self, plan: TransportPlan, score_derivatives: Array) -> Array:
        """The chain rule: a row of derivatives for each atom's cut, given such a row for each score."""

    def cut_rates(self, plan: TransportPlan, changes: "SampledLoss") -> Array:
        """How fast each atom's cut rises, if this loss's slopes and intercepts rise by those of `changes`."""
        return changes.cut_values(plan)

    def with_tangent_cuts(self, plan: TransportPlan) -> TransportPlan:
        """The same atoms, with cuts that touch the loss at this decision."""
        return plan

    def with_other_cuts(self, plan: TransportPlan) -> TransportPlan:
        """Whole copies of the plan, one after another, among whose cuts a better lower bound may be found."""
        return plan

    def with_rounded_cuts(self, plan: TransportPlan, negligible: float) -> TransportPlan:
        """The same atoms, with cuts that leave out any piece that has a negligible share in them."""
        return plan

    def linearised(self, plan: TransportPlan) -> Loss:
        """A sum of maxima below the loss that has the same worst case, if that is `plan`. The primal states it."""
        raise self.loss.no_program()

    # Sizes, against which a gap is judged

    @cached_property
    def mean_size(self) -> float:
        """The mean size of the loss."""
        return float(self.ambiguity_set.point_weights @ np.abs(self.losses))

    def cancelled_size(self) -> float:
        """The size of the numbers that cancel when the loss is computed."""
        return 0.0

    @cached_property
    def resolution(self) -> float:
        """The least size by which a gap is divided, so that an optimum of 0 can be certified despite rounding."""
        return _ROUNDING_SHARE * self.cancelled_size()

    @cached_property
    def size(self) -> float:
        return max(self.mean_size, self.resolution)


class Approximation(ABC):
    """Finitely many pieces that stand for a loss in the dual, and that grow where the worst case lies.

    They serve for every decision, and may lie above the loss or below it. They only help to propose a decision:
    the certificate judges it by the loss itself.
    """

    # What the explicit programs tell their reader.
    note: ClassVar[str]
    # Whether the pieces lie below the loss, so that their own worst case can miss where they are poor.
    is_below: ClassVar[bool] = False

    @abstractmethod
    def of(self, loss: Loss) -> Loss:
        """The loss that stands for this one, and whose epigraph is exact."""

    @abstractmethod
    def near(self, sampled_loss: SampledLoss, plan: TransportPlan, *, is_final: bool) -> "Approximation":
        """Pieces that are close to the loss at these atoms, and very close if they are the worst case for certain."""

    @abstractmethod
    def true_cuts(self, sampled_loss: SampledLoss, plan: TransportPlan) -> tuple[TransportPlan, Array]:
        """Turn a plan's cuts of `of(loss)` into cuts of the loss. Also give each atom's mass times its error."""

    @abstractmethod
    def refined(self, sampled_loss: SampledLoss, plan: TransportPlan, errors: Array) -> "Approximation":
        """More pieces, where the atoms of a plan for `of(loss)` have the largest errors."""
