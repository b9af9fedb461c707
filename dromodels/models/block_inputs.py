"""A block's arguments, with labelled data brought into the order of its uncertain Params and samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dromodels.ambiguity.alignment import aligned
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, require_ball
from dromodels.ambiguity.supports import Support
from dromodels.inputs import Array
from dromodels.labels import Axis, Names, read_table
from dromodels.losses.binding import points_of, require_fit
from dromodels.losses.public import Maximum, ScenarioLoss, Summand, aligned_loss, by_scenario, require_samples
from dromodels.models.uncertain import listed_params

# The arguments that the members of an indexed block can share.
DATA = frozenset({"samples", "weights", "support", "ambiguity", "uncertain_params"})


@dataclass(frozen=True, eq=False)
class BlockInputs:
    """`loss` is as the user wrote it: a loss object, or a Pyomo expression in `params`."""

    loss: Any
    params: Sequence[Any] | None
    samples: Array | None
    rows: Axis
    columns: Sequence[str] | None
    # Every name that the columns go by, for matching other tables to them.
    column_axis: Axis
    ball: Ball
    weights: Any
    support: Support | None
    # Each mutable Param that a number above was copied from, with the value that it had. If one changes,
    # `aligned_inputs` must run again.
    copied: tuple[tuple[Any, float], ...] = ()
    # The last ambiguity set, by its radius. The members of an indexed block share it if they share their data.
    _by_radius: dict[float, AmbiguitySet] = field(default_factory=dict)

    def ambiguity_set(self, ball: Ball) -> AmbiguitySet:
        """`ball` is this one at some radius."""
        if ball.radius not in self._by_radius:
            points = points_of(self.loss, self.samples, ball)
            found = AmbiguitySet.around(points, ball, self.weights, self.support, names=self.columns)
            self._by_radius.clear()
            self._by_radius[ball.radius] = found
        require_fit(self.loss, self._by_radius[ball.radius])
        return self._by_radius[ball.radius]


def inputs_of(given: Mapping[str, Any], sibling: BlockInputs | None) -> BlockInputs:
    """`sibling` was given the same arguments, but for its loss, which has no labels."""
    loss = given["loss"]
    if sibling is not None and has_no_labels(loss):
        return replace(sibling, loss=loss)
    params = None if given["uncertain_params"] is None else listed_params(given["uncertain_params"])
    data = (given[name] for name in ("samples", "ambiguity", "weights", "support"))
    return aligned_inputs(loss, params, *data, known_columns=given.get("known_columns"))


def data_key(given: Mapping[str, Any], earlier: BlockInputs) -> tuple[int, ...]:
    """Equal for two blocks that are updated to the very same data, and whose columns went by the same names."""
    return (id(earlier.column_axis), *(id(given[name]) for name in DATA))


def has_no_labels(loss: Any) -> bool:
    if isinstance(loss, Summand):
        return all(isinstance(part, Maximum) or part.labelled is None for part in loss.parts)
    return not isinstance(loss, ScenarioLoss)


def aligned_inputs(
    loss: Any,
    params: Sequence[Any] | None,
    samples: Any,
    ball: Any,
    weights: Any,
    support: Any,
    *,
    known_columns: Axis | None = None,
) -> BlockInputs:
    """`known_columns` are those that the block had before an update."""
    require_ball(ball)
    require_samples(loss, samples)
    wanted = known_columns or (None if params is None else _axis_of(params))
    given = None if samples is None else read_table("samples", samples, wanted, by_row=[weights, by_scenario(loss)])
    loss, table = aligned_loss(loss, given)
    ball, weights, support, copied = aligned(ball, weights, support, table.rows, table.columns)
    if given is None:
        return BlockInputs(loss, params, None, table.rows, None, table.columns, ball, weights, support, copied)
    columns: Sequence[str] | None = None
    if table.names is not None:
        columns = table.names.text
    elif params is not None:
        columns = [param.name for param in params]
    copied = table.copied + copied
    return BlockInputs(loss, params, table.values, table.rows, columns, table.columns, ball, weights, support, copied)


def _axis_of(params: Sequence[Any]) -> Axis:
    """A Param goes by `farm.price[north]`, by `price[north]` and by `north`; and `site[north].price` by `north` too."""
    full_names = [param.name for param in params]
    local_names = [param.local_name for param in params]
    indices = [param.index() for param in params]
    paths = [_indices_from_the_top(param) for param in params]
    kinds = {param.parent_component().local_name for param in params}
    if len(set(local_names)) < len(params):
        labels = paths if len(kinds) == 1 and len(set(paths)) == len(params) else full_names
        names = Names(tuple(labels), spellings=(full_names, paths))
    elif len(kinds) == 1 and None not in indices:
        names = Names(tuple(indices), spellings=(full_names, local_names, paths))
    else:
        names = Names(tuple(local_names), spellings=(full_names, indices, paths))
    return Axis("the uncertain Params", len(params), (names,))


def _indices_from_the_top(component: Any) -> Any:
    """The indices of the blocks around a component, and then its own, as one label. None if there are none."""
    parts: list[Any] = []
    # The model itself has no index, and an abstract one fails if it is asked for it.
    while component.parent_block() is not None:
        index = component.index()
        parts[:0] = [] if index is None else index if isinstance(index, tuple) else [index]
        component = component.parent_block()
    return tuple(parts) if len(parts) > 1 else next(iter(parts), None)
