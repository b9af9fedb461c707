"""What the ready problems have in common: labelled data, a ball, and decisions as users write them."""

import copy
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dromodels.ambiguity.alignment import aligned
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.supports import Support
from dromodels.inputs import Array, InputError, as_weights, nearest, store
from dromodels.interfaces import Decision, Request
from dromodels.labels import Axis, Names, Table, by_label, read_table
from dromodels.models.naming import Naming
from dromodels.problems.describe import described
from dromodels.problems.fixed import Fixed
from dromodels.problems.presolved import PresolvedProblem
from dromodels.problems.scales import wild_rows
from dromodels.results.solution import Solution
from dromodels.routes.driver import solve_problem


class Labels(NamedTuple):
    """The members of an instance file's sets. None stands for numbering."""

    dims: Sequence[str] | None = None
    samples: Sequence[str] | None = None
    pieces: Sequence[str] | None = None
    facets: Sequence[str] | None = None


class ReadyProblem(PresolvedProblem):
    """A problem that users build from their tables."""

    ambiguity: Ball
    weights: Any
    support: Support | None
    labels: Labels
    # What labelled arguments are matched to. The ball, weights and support are stored in their order.
    row_axis: Axis
    column_axis: Axis

    # The field that holds the table of samples.
    _table_field: ClassVar[str]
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

    def details(self, solution: Solution) -> list[tuple[str, str]]:
        """More that is worth printing beside a solution."""
        return []

    def notes_on(self, decision: Decision) -> list[str]:
        """What a user who scores this decision should know, such as the limits that it breaks."""
        return []

    def score(self, decision: Decision) -> float:
        """The problem's objective under the samples' own distribution."""
        return float(self.ambiguity_set.point_weights @ self.loss_of(decision).on(self.ambiguity_set).losses)

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the columns of the samples (of x, if there is a y)."""
        return tuple(self.labels.dims or ())

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the coordinates of a worst-case point."""
        return self.dims

    @property
    def naming(self) -> Naming:
        return Naming.of(self.row_axis, self.columns)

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
        store(self, ambiguity=ball.evaluated(), weights=weights, support=support)
        store(self, ambiguity_set=self._ambiguity_set())

    def _ball(self) -> Ball:
        """The user's ball, whose units, if they have labels, are those of the columns in `dims`."""
        return self.ambiguity

    def changed(self, **fields: Any) -> Self:
        """The same data, not copied, with another `ambiguity`, `weights` or `support`."""
        for name in fields:
            if name not in self._changeable:
                public = [each for each in ReadyProblem._changeable if each in self._changeable]
                raise InputError(
                    f"changed() takes {', '.join(public)}, but not {name!r}.{nearest(name, public)} "
                    f"For any other change, build a new {type(self).__name__}."
                )
        twin = copy.copy(self)
        store(twin, **fields)
        twin._check_changes(fields)
        twin._align()
        return twin

    def _check_changes(self, fields: Mapping[str, Any]) -> None:
        """Check the further fields that a subclass lets change, and update what depends on them."""

    def at_radius(self, radius: float) -> Self:
        """The same problem with its ball at another radius."""
        return self.changed(ambiguity=self.ambiguity.with_radius(radius))

    @property
    def observed_y(self) -> Array | None:
        """Each sample's response or class, if the problem has them."""
        return None

    @property
    def strata(self) -> Array | None:
        """The number of each sample's group, if every fold should hold its share of each group."""
        return None

    def rows_with_wild_features(self) -> Array:
        """Which samples hold a wild value other than a target."""
        return wild_rows(self.ambiguity_set.samples[:, : len(self.dims)], self.ambiguity_set.point_weights)

    def on_rows(self, rows: Array) -> Self:
        """The problem with only these samples, each counted as often as it is listed."""
        weights = as_weights(self.weights, len(self.ambiguity_set.weights))
        return self.changed(weights=weights * np.bincount(rows, minlength=len(weights)))

    def on_samples(self, samples: Any, ambiguity: Ball | None) -> Self:
        """The problem on other samples, with equal weights; without `ambiguity`, at radius 0."""
        fields = self._sample_fields(samples)
        fields |= {"weights": None, "labels": Labels(self.dims), "ambiguity": ambiguity or WassersteinBall(0)}
        if ambiguity is None and self.support is not None:
            fields["support"] = None
        return replace(self, **fields)  # type: ignore[type-var]

    def _sample_fields(self, table: Any, **others: Any) -> dict[str, Any]:
        """The constructor's arguments for a table of other samples, and for `others` that go by its rows."""
        columns = replace(self.column_axis, what="the problem's columns")
        table = read_table("held_out", table, columns, by_row=list(others.values()), copy=False)
        return {self._table_field: table, **others}

    def as_decision(self, given: Any, optional: Sequence[str] = ()) -> Decision:
        """A user's decision as arrays. It may be a solution, a dict, or the one vector that a decision has."""
        axes = self.axes
        if isinstance(given, Solution):
            given = given.decision
        elif given is None:
            given = {}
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

    def with_decision(self, decision: Decision) -> PresolvedProblem:
        """What is left to solve once the decision is given."""
        return Fixed(self.loss_of(decision), self.ambiguity_set, self.columns)

    def dual_model(self) -> Any:
        """The dual with the decision as variables: a plain ConcreteModel whose optimum is the problem's.

        `models/dual.py` states it. If the loss needs chords, the problem is solved first to place them.
        """
        from dromodels.problems.explicit import dual_model

        return dual_model(self)

    def primal_model(self, decision: Any = None) -> Any:
        """The worst case of one decision as a plain ConcreteModel. The default is the optimal decision."""
        from dromodels.problems.explicit import primal_model

        if decision is None:
            return primal_model(self, None)
        decision = self.as_decision(decision)
        if len(decision) < len(self.axes):
            decision = self.as_decision(solve_problem(self.with_decision(decision), Request()))
        return primal_model(self, decision)
