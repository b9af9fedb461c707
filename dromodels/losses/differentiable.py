"""Any loss whose gradient the user can compute, such as that of a network.

Nothing bounds such a loss away from the points at which it was evaluated. So where samples move by a norm, its worst
case is an attack: a distribution in the ball, and no upper bound.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array, InputError, as_count, store
from dromodels.losses.c_transform import CTransform
from dromodels.losses.loss import AttackEffort, Loss, SampledLoss

_DEFAULT = AttackEffort()
_RETURNS = "The function of a DifferentiableLoss must return (losses, gradients)"


@dataclass(frozen=True, eq=False)
class DifferentiableLoss(Loss):
    """A loss for `dm.worst_case`, given by `function(points, origins) -> (losses, gradients)`.

    `points` has one point a row, and `origins` the row of the samples that each came from, with which to look up its
    label. Any of the rows may be asked for. The results are one loss and one row of derivatives for each point.

    Each sample's moves are found by gradient ascent from `n_starts` points: itself, far up and far down its gradient,
    and then random ones. There are up to `n_rounds` rounds of up to `n_steps` steps, each round at one price of the
    budget. The defaults are for judging a model. Fewer do for training one.
    """

    function: Callable[[Array, Array], tuple[Any, Any]]
    _: KW_ONLY
    n_starts: int = _DEFAULT.n_starts
    n_rounds: int = _DEFAULT.n_rounds
    n_steps: int = _DEFAULT.n_steps

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(
                f"A DifferentiableLoss needs a function of (points, origins), but got {self.function!r:.60}. Pass the "
                "function itself, without calling it."
            )
        store(self, **{name: as_count(name, getattr(self, name)) for name in AttackEffort._fields})

    def on(self, ambiguity_set: AmbiguitySet) -> "SampledDifferentiable":
        return SampledDifferentiable(self, ambiguity_set)

    def is_worth_a_program(self, ambiguity_set: AmbiguitySet) -> bool:
        return False

    def no_program(self) -> InputError:
        return InputError(
            "A DifferentiableLoss has no explicit program, so no solver can take it and verify cannot check it. "
            "Use dm.worst_case with solver='auto'."
        )

    def __call__(self, points: Array, origins: Array) -> tuple[Array, Array]:
        """The function's results, checked. It gets arrays of its own, which it may change."""
        try:
            results = self.function(np.array(points, float), np.array(origins))
        except Exception as error:
            error.add_note(
                f"A DifferentiableLoss called function(points, origins) with points of shape {points.shape}. They may "
                "come from any of the samples, in any order, so look up labels as labels[origins]."
            )
            raise
        if not isinstance(results, tuple | list) or len(results) != 2:
            raise InputError(f"{_RETURNS}, but it returned a {type(results).__name__}. Return both.")
        losses = _as_numbers("losses", results[0])
        gradients = _as_numbers("gradients", results[1])
        if losses.shape not in ((len(points),), (len(points), 1)):
            raise InputError(
                f"{_RETURNS} with one loss for each point, but for {len(points)} points the losses have the shape "
                f"{losses.shape}. Do not sum or average them, and look up labels by origins."
            )
        if gradients.shape[:1] != (len(points),) or gradients.size != points.size:
            raise InputError(
                f"{_RETURNS} with gradients in the shape of the points, {points.shape}, but they have the shape "
                f"{gradients.shape}. Differentiate each loss by its point, not by the model's parameters."
            )
        return losses.reshape(-1), gradients.reshape(points.shape)


def _as_numbers(name: str, result: Any) -> Array:
    try:
        return np.asarray(result).astype(float)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{_RETURNS} as arrays of numbers, but its {name} are not: {error}") from None


@dataclass(frozen=True, eq=False)
class SampledDifferentiable(SampledLoss):
    loss: DifferentiableLoss

    is_bounded_above = False

    def evaluate_samples(self) -> Array:
        samples = self.ambiguity_set.samples
        losses, gradients = self.loss(samples, self._origins_of_points())
        has_value = np.isfinite(losses)
        if isinstance(self.ambiguity_set.transport_stage, NormTransport):
            has_value &= np.isfinite(gradients).all(axis=1)
        if not has_value.all():
            raise InputError(
                f"The loss or its gradient at the sample in row {has_value.argmin()} is not a finite number. "
                "Correct the function or drop the sample."
            )
        return losses

    def _origins_of_points(self) -> Array:
        """A candidate point belongs to its sample, and any other point to itself."""
        _, cost = self.ambiguity_set.ball.stages()
        return getattr(cost, "origins", np.arange(len(self.ambiguity_set.samples)))

    def evaluate_moved(self, plan: TransportPlan) -> Array:
        return self.loss(plan.points(self.ambiguity_set.samples), plan.origins)[0]

    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        raise InputError("A DifferentiableLoss has no proven c-transform. dm.worst_case gives an attack.")

    def why_inexact(self) -> str | None:
        if not isinstance(self.ambiguity_set.transport_stage, NormTransport):
            return None
        return "Gradient ascent finds local maxima, so the value is that of an attack, and a worse one may exist."

    def has_gradients(self) -> bool:
        return True

    def with_gradients(self, points: Array, origins: Array) -> tuple[Array, Array]:
        return self.loss(points, origins)

    @property
    def attack_effort(self) -> AttackEffort:
        return AttackEffort(self.loss.n_starts, self.loss.n_rounds, self.loss.n_steps)

    def cut_derivatives(self, plan: TransportPlan, score_derivatives: Array) -> Array:
        raise self.loss.no_program()
