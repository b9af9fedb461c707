"""What every ready problem provides, so that one driver can solve, certify and verify them all."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dromodels.ambiguity.alignment import aligned
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_array, as_weights, nearest, store
from dromodels.labels import Axis, Names, Table, by_label
from dromodels.losses.pieces import Loss
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.problems.describe import described
from dromodels.results.solution import Labelled, Solution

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
    plan: TransportPlan | None = None
    price: float | None = None
    is_tidy: bool = False
    heeds_support: bool = False
    support_prices: Sequence[Array | None] = ()
    knots: Array | None = None


class LowerBound(NamedTuple):
    value: float


class Problem(ABC):
    """Minimise over a decision the worst-case expected loss. Subclasses are frozen dataclasses."""

    ambiguity: Ball
    weights: Any
    support: Support | None
    labels: Labels
    ambiguity_set: AmbiguitySet
    # What labelled arguments are matched to. The ball, weights and support are stored in their order.
    row_axis: Axis
    column_axis: Axis

    # What `changed` takes.
    _changeable: ClassVar[tuple[str, ...]] = ("ambiguity", "weights", "support")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {described(self)}>"

    @property
    @abstractmethod
    def goal(self) -> str:
        """What is to be found, in a sentence."""

    @abstractmethod
    def _ambiguity_set(self) -> AmbiguitySet:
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
    def lower_bound(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float
    ) -> LowerBound:
        """A bound on the optimum from a plan in the ball. The decision is known to guarantee `upper`."""

    def caveats(self, sampled_loss: SampledLoss, candidate: Candidate) -> list[str]:
        return []

    def details(self, solution: Solution) -> list[tuple[str, str]]:
        """More that is worth printing beside a solution."""
        return []

    def closed_form(self, decision: Decision) -> float | None:
        """The worst case of the decision by a formula that belongs to this problem."""
        return None

    def score(self, decision: Decision) -> float:
        """The problem's objective under the samples' own distribution."""
        return float(self.ambiguity_set.weights @ SampledLoss(self.loss_of(decision), self.ambiguity_set).losses)

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the columns of the samples (of x, if there is a y)."""
        return tuple(self.labels.dims or ())

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the coordinates of a worst-case point."""
        return self.dims

    def _finish(self, table: Array, given: Table) -> None:
        """Keep the labels of the data, and check the ball against it."""
        n_columns = table.shape[1]
        names = Names(tuple(self.labels.dims)) if self.labels.dims else given.names
        numbered = Names(tuple(f"x{j}" for j in range(n_columns)), is_default=True)
        dims = (names or numbered).text
        if len(dims) != n_columns or len(set(dims)) < len(dims):
            raise InputError(f"Each of the {n_columns} columns needs a name of its own, but the names are {names}.")
        columns = given.columns
        if dims == numbered.text:
            columns = columns.also(numbered)
        elif self.labels.dims:
            columns = columns.also(names)
        rows = given.rows.also(Names(self.labels.samples) if self.labels.samples else None)
        store(self, labels=self.labels._replace(dims=dims), row_axis=rows, column_axis=columns)
        self._align()

    def _align(self) -> None:
        """Bring the ball, the weights and the support into the order of the samples, and check them."""
        ball, weights, support, _ = aligned(self._ball(), self.weights, self.support, self.row_axis, self.column_axis)
        store(self, ambiguity=ball, weights=weights, support=support)
        store(self, ambiguity_set=self._ambiguity_set())
        store(self, ambiguity=self.ambiguity_set.ball)

    def _ball(self) -> Ball:
        """The user's ball, whose units, if they have labels, are those of the columns in `dims`."""
        return self.ambiguity

    def changed(self, **fields: Any) -> Self:
        """The same data, not copied, with another `ambiguity`, `weights` or `support`."""
        for name in fields:
            if name not in self._changeable:
                public = [each for each in Problem._changeable if each in self._changeable]
                raise InputError(
                    f"changed() takes {', '.join(public)}, but not {name!r}.{nearest(name, public)} "
                    f"For any other change, build a new {type(self).__name__}."
                )
        twin = copy.copy(self)
        store(twin, **fields)
        twin._check_changes(fields)
        twin._align()
        return twin

    def _check_changes(self, fields: Mapping[str, Any]) -> None:  # noqa: B027
        """Check the further fields that a subclass lets change, and update what depends on them."""

    def on_rows(self, rows: Array) -> Self:
        """The problem with only these samples, each counted as often as it is listed."""
        weights = as_weights(self.weights, len(self.ambiguity_set.weights))
        return self.changed(weights=weights * np.bincount(rows, minlength=len(weights)))

    def labelled(self, decision: Decision) -> dict[str, Any]:
        return {
            name: Labelled(decision[name], *axes) if axes else float(decision[name]) for name, axes in self.axes.items()
        }

    def as_decision(self, given: Any, optional: Sequence[str] = ()) -> Decision:
        """A user's decision as arrays. It may be a solution, a dict, or the one vector that a decision has."""
        axes = self.axes
        given = given.decision if isinstance(given, Solution) else {} if given is None else given
        if axes and self._is_bare_vector(given):
            given = {next(iter(axes)): given}
        for name in given:
            if name not in axes:
                raise InputError(f"A decision here has {list(axes) or 'nothing'}, not {name!r}.{nearest(name, axes)}")
        for name in axes:
            if name not in given and name not in optional:
                raise InputError(f"The decision has no {name!r}. Give a dict with {list(axes)}.")
        return {name: by_label(name, value, *map(self._axis, axes[name])) for name, value in given.items()}

    def _is_bare_vector(self, given: Any) -> bool:
        """Whether this is the decision's first part, and not a dict of parts."""
        if not isinstance(given, Mapping):
            return True
        keys = Names(tuple(given))
        first = self._axis(next(iter(self.axes.values()))[0])
        return first.matches(keys) or (first.overlaps(keys) and not given.keys() & self.axes.keys())

    def _axis(self, labels: Sequence[Any]) -> Axis:
        if tuple(labels) == self.dims:
            return self.column_axis
        return Axis("the decision's entries", len(labels), (Names(labels),))

    def dual_model(self) -> Any:
        """The dual with the decision as variables: a plain ConcreteModel whose optimum is the problem's."""
        from dromodels.problems.programs import dual_model

        return dual_model(self)

    def primal_model(self, decision: Any = None) -> Any:
        """The worst case of one decision as a plain ConcreteModel. The default is the optimal decision."""
        from dromodels.problems.programs import primal_model

        return primal_model(self, decision)


def replacement_samples(samples: Any, shape: tuple[int, ...]) -> Array:
    """New numbers for the same rows and columns, such as the samples less an offset."""
    if type(samples) is not np.ndarray or samples.shape != shape:
        raise InputError(
            f"changed() can replace the samples only by a plain array of shape {shape}. "
            "For other data, build a new problem."
        )
    return as_array("samples", samples)
