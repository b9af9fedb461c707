"""The parts of a program. Each holds its own slacks s and duals z, and linearises s ∘ z = μ for itself."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import dot
from dromodels.solvers.structured.newton import step_to_boundary

# A number, or one for each program of a batch.
PerProgram = Any


class Change(NamedTuple):
    """Δs and Δz. `rest` holds the changes of any other variables that a part has."""

    slacks: Array
    duals: Array
    rest: tuple[Array, ...] = ()


class Steps(NamedTuple):
    primal: PerProgram
    dual: PerProgram

    def within(self, other: "Steps") -> "Steps":
        return Steps(np.minimum(self.primal, other.primal), np.minimum(self.dual, other.dual))


class Aim(NamedTuple):
    """The corrector aims at s ∘ z = target − damping · Δs ∘ Δz, with the changes of the `predictor`."""

    target: PerProgram
    damping: PerProgram
    predictor: Change


class Part:
    """Pairs of numbers s, z > 0, of which each adds weight · s · z to the duality gap.

    On the central path s · z = `centrality` · μ. So the part's gap is `degree` · μ.
    """

    def __init__(self, slacks: Array, duals: Array, weights: Array, centrality: PerProgram = 1.0) -> None:
        self.slacks = slacks
        self.duals = duals
        self.weights = weights
        self.centrality = centrality
        self.degree = centrality * weights.sum(axis=0)

    @property
    def mu(self) -> PerProgram:
        return self.gap() / self.degree

    def gap(self) -> PerProgram:
        return dot(self.slacks * self.duals, self.weights)

    def gap_after(self, change: Change, steps: Steps) -> PerProgram:
        slacks = self.slacks + steps.primal * change.slacks
        slacks *= self.duals + steps.dual * change.duals
        return dot(slacks, self.weights)

    def longest_steps(self, change: Change, fraction: PerProgram) -> Steps:
        """Each is at most 1, and at most `fraction` of the way to the boundary."""
        return Steps(
            step_to_boundary(self.slacks, change.slacks, fraction), step_to_boundary(self.duals, change.duals, fraction)
        )

    def move(self, change: Change, steps: Steps) -> None:
        self.slacks += steps.primal * change.slacks
        self.duals += steps.dual * change.duals

    def pair_residuals(self, aim: Aim | None) -> Array:
        """The R of Δs + (s/z) Δz = R. Without an aim it is the predictor's, which aims at s ∘ z = 0."""
        if aim is None:
            return -self.slacks
        products = aim.damping * aim.predictor.slacks * aim.predictor.duals
        return (aim.target * self.centrality - products) / self.duals - self.slacks


class Bound(NamedTuple):
    """The column x and the curvature σ of a term's upper bound t."""

    column: Array
    curvature: PerProgram


class Linearisation(NamedTuple):
    """A term's `slopes` y, which are its duals' estimate of ∇f, and their `scaling` D."""

    slopes: Array
    scaling: Array
    bound: Bound | None = None


class Residuals(NamedTuple):
    """The R of the pairs, the r of the rows, and the ρ of the bound."""

    pairs: Array
    rows: Array
    bound: PerProgram = 0.0


class Term(Part, ABC):
    """A convex function f of `n_rows` values m. With its slacks and duals eliminated, a Newton step has

        Δy = D e,     e = r + Δm − x Δt,     xᵀΔy = ρ + σ Δt.

    Only a term that is stated through an upper bound t on itself has x, ρ and σ.
    """

    n_rows: int
    # What it adds to the gap beyond its products s · z, if its other optimality conditions are curved too.
    infeasibility: PerProgram = 0.0

    def take(self, programs: Array) -> Self:
        """A copy that holds only these programs of a batch."""
        copied = copy.copy(self)
        vars(copied).update({name: array.T[programs].T for name, array in self._arrays()})
        return copied

    def put(self, programs: Array, taken: Self) -> None:
        """Bring these programs up to date from their copy."""
        for name, array in self._arrays():
            array[..., programs] = getattr(taken, name)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        """All that a term keeps about its programs."""
        return ((name, value) for name, value in vars(self).items() if isinstance(value, np.ndarray))

    @abstractmethod
    def linearise(self) -> Linearisation:
        """It is called once an iteration, before `residuals` and `change`."""

    @abstractmethod
    def residuals(self, aim: Aim | None) -> Residuals: ...

    @abstractmethod
    def change(self, residuals: Residuals, excess: Array, bound_change: PerProgram) -> Change:
        """The changes that go with e and Δt."""

    @property
    @abstractmethod
    def subgradient(self) -> Array:
        """y, for each unit of weight."""


def both(values: Array) -> Array:
    """The values twice, for two pairs a row."""
    return np.concatenate([values, values])
