"""What every ready problem provides, so that one driver can solve, certify and verify them all."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dromodels.ambiguity.adversary import Adversary
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.certify.exposure import Exposure
from dromodels.certify.plan import Plan
from dromodels.certify.solution import Labelled, Solution
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_array, as_weights, column_names, nearest, store
from dromodels.losses.pieces import Loss
from dromodels.problems.wording import described

# Each part of a decision by name: numbers, or a model's variables.
Decision = dict[str, Any]


class Labels(NamedTuple):
    """The members of an instance file's sets. None stands for numbering."""

    dims: Sequence[str] | None = None
    samples: Sequence[str] | None = None
    pieces: Sequence[str] | None = None
    facets: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """A solver's decision, with whatever it knows that can help to certify it.

    `plan` is the adversary's side of the saddle point; `is_tidy` if it is fit to show to users.
    `knots` are set if a logistic loss was replaced by its chords, to which `support_prices` refer.
    """

    decision: Decision
    solver: str
    plan: Plan | None = None
    price: float | None = None
    is_tidy: bool = False
    heeds_support: bool = False
    support_prices: Sequence[Array | None] = ()
    knots: Array | None = None


class LowerBound(NamedTuple):
    value: float
    notes: tuple[str, ...] = ()


class Problem(ABC):
    """Minimise over a decision the worst-case expected loss. Subclasses are frozen dataclasses."""

    ambiguity: Ball
    weights: Any
    support: Support | None
    labels: Labels
    adversary: Adversary

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {described(self)}>"

    @property
    @abstractmethod
    def goal(self) -> str:
        """What is to be found, in a sentence."""

    @abstractmethod
    def _adversary(self) -> Adversary:
        """The samples with the current ball, weights and support."""

    @abstractmethod
    def loss_of(self, decision: Decision) -> Loss:
        """The loss, for numbers or for a model's variables."""

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        """The labels along each axis of each part of the decision."""
        return {}

    def declare(self, model: Any) -> Decision:
        """Add the decision's variables and constraints to a Pyomo model."""
        return {}

    def feasible(self, decision: Decision) -> Decision:
        """A solver's decision, moved by its tolerance so that it meets the constraints."""
        return decision

    def structured(self, deadline: Deadline, start: Decision | None) -> Candidate | None:
        """The answer of a structured solver, if one applies. It may ignore the support."""
        return None

    @abstractmethod
    def lower_bound(self, exposure: Exposure, plan: Plan, decision: Decision, upper: float) -> LowerBound:
        """A bound on the optimum from a plan in the ball. The decision is known to guarantee `upper`."""

    def centred(self) -> tuple["Problem", Callable[[Decision], Decision]]:
        """The same problem without large offsets in its data, and the map back for its decisions."""
        return self, dict

    def caveats(self, exposure: Exposure, candidate: Candidate) -> list[str]:
        return []

    def details(self, solution: Solution) -> list[tuple[str, str]]:
        """More that is worth printing beside a solution."""
        return []

    def closed_form(self, decision: Decision) -> float | None:
        """The worst case of the decision by a formula that belongs to this problem."""
        return None

    def score(self, decision: Decision) -> float:
        """The problem's objective under the samples' own distribution."""
        return float(self.adversary.weights @ Exposure(self.loss_of(decision), self.adversary).losses)

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the columns of the samples (of x, if there is a y)."""
        return tuple(self.labels.dims or ())

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the coordinates of a worst-case point."""
        return self.dims

    def _finish(self, table: Array, given: Any) -> None:
        """Keep the names of the columns, and check the ball against the data."""
        dims = self.labels.dims or column_names(given) or [f"x{j}" for j in range(table.shape[1])]
        if len(dims) != table.shape[1] or len(set(dims)) < len(dims):
            raise InputError(
                f"Each of the {table.shape[1]} columns needs a name of its own, but the names are {dims!s:.200}."
            )
        store(self, labels=self.labels._replace(dims=tuple(dims)))
        store(self, adversary=self._adversary())
        store(
            self,
            ambiguity=self.adversary.ball,
            weights=None if self.weights is None else as_array("weights", self.weights).ravel(),
        )

    def changed(self, **fields: Any) -> Self:
        """The same data, not copied, with another `ambiguity`, `weights` or `support`."""
        twin = copy.copy(self)
        store(twin, **fields)
        store(twin, adversary=twin._adversary())
        return twin

    def on_rows(self, rows: Array) -> Self:
        """The problem with only these samples, each counted as often as it is listed."""
        weights = as_weights(self.weights, len(self.adversary.weights))
        return self.changed(weights=weights * np.bincount(rows, minlength=len(weights)))

    def labelled(self, decision: Decision) -> dict[str, Any]:
        return {
            name: Labelled(decision[name], *axes) if axes else float(decision[name]) for name, axes in self.axes.items()
        }

    def as_decision(self, given: Any, optional: Sequence[str] = ()) -> Decision:
        """A user's decision as arrays. It may be a solution, a dict, or the one vector that a decision has."""
        axes = self.axes
        given = given.decision if isinstance(given, Solution) else {} if given is None else given
        if axes and (not isinstance(given, Mapping) or (given and set(given) == set(next(iter(axes.values()))[0]))):
            given = {next(iter(axes)): given}
        for name in given:
            if name not in axes:
                raise InputError(f"A decision here has {list(axes) or 'nothing'}, not {name!r}.{nearest(name, axes)}")
        for name in axes:
            if name not in given and name not in optional:
                raise InputError(f"The decision has no {name!r}. Give a dict with {list(axes)}.")
        return {name: by_label(name, value, *axes[name]) for name, value in given.items()}

    def dual_model(self) -> Any:
        """The dual with the decision as variables: a plain ConcreteModel whose optimum is the problem's."""
        from dromodels.problems.programs import dual_model

        return dual_model(self)

    def primal_model(self, decision: Any = None) -> Any:
        """The worst case of one decision as a plain ConcreteModel. The default is the optimal decision."""
        from dromodels.problems.programs import primal_model

        return primal_model(self, decision)


def by_label(name: str, data: Any, *axes: Sequence[Any]) -> Array:
    """An array in the order of the labels. Data that has labels of its own is matched by them."""

    def ordered(item: Any, axes: Sequence[Sequence[Any]]) -> Any:
        if not axes or not hasattr(item, "items") or (isinstance(item, Labelled) and not item.labels):
            return item
        values = {str(label): value for label, value in (item.T if hasattr(item, "columns") else item).items()}
        wanted = list(map(str, axes[0]))
        if set(values) == set(wanted):
            return [ordered(values[label], axes[1:]) for label in wanted]
        if isinstance(item, Mapping) or set(values) & set(wanted):
            odd = sorted(set(values) ^ set(wanted))[0]
            raise InputError(f"{name} must have exactly the labels {wanted!s:.200}, but {odd!r} is missing or extra.")
        return item

    array, shape = as_array(name, ordered(data, axes)), tuple(map(len, axes))
    if array.shape != shape and not array.size == np.prod(shape) == 1:
        raise InputError(f"{name} has shape {array.shape}, but needs {shape}. Give one number for each label.")
    return array.reshape(shape)
