"""The Pyomo components that make a model distributionally robust. `risk.py` has what each index of one holds."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

import pyomo.environ as pyo

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.inputs import InputError
from dromodels.labels.reading import is_indexed_component
from dromodels.models.block_inputs import DATA, BlockInputs, has_no_labels
from dromodels.models.chance.block import ChanceData
from dromodels.models.layout import without_collection
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.risk import UNCHANGED, CVaRData, RiskData, changes, update_all
from dromodels.models.slips import NotANumber, refuse_assignment, require_keywords, with_checked_keywords

_Value = TypeVar("_Value")
# One value for every index, a rule, or a dict.
ByIndex: TypeAlias = _Value | Callable[..., _Value] | Mapping[Any, _Value]


def _of_members(name: str) -> Any:
    def read(block: "_RiskBlock") -> Any:
        values = {index: getattr(member, name) for index, member in block.items()}
        is_shared = len(set(map(id, values.values()))) == 1
        return next(iter(values.values())) if is_shared else values

    return property(read, doc=f"The {name} that all members were given, or else a dict by index.")


class _RiskBlock(NotANumber, pyo.Block):
    """Index sets come first. Each other argument may be a rule, called with the parent and the index, or a dict."""

    _scalar_class: ClassVar[type]
    _default_doc: ClassVar[str]

    if TYPE_CHECKING:
        # A block without an index is its own member, which a type checker cannot see.
        solution = RiskData.solution
        primal_model = RiskData.primal_model

    samples = _of_members("samples")
    weights = _of_members("weights")
    ambiguity = _of_members("ambiguity")
    support = _of_members("support")

    def __new__(cls, *sets: Any, **arguments: Any) -> Any:
        # Cloning and unpickling call this without arguments, on the class that they need.
        if not (sets or arguments):
            return object.__new__(cls)
        require_keywords(cls, arguments)
        return object.__new__(cls if sets else cls._scalar_class)

    def _declare(self, sets: tuple[Any, ...], name: str | None, doc: str | None, **arguments: Any) -> None:
        self._keep(arguments, is_indexed=bool(sets))
        self._shared_inputs: BlockInputs | None = None
        naming = {} if name is None else {"name": name}
        pyo.Block.__init__(self, *sets, rule=_build, doc=doc or self._default_doc, **naming)

    def _keep(self, arguments: dict[str, Any], *, is_indexed: bool) -> None:
        """Members are built from these."""
        self._arguments = arguments
        self._by_index = [name for name, value in arguments.items() if _is_by_index(value, is_indexed=is_indexed)]

    @with_checked_keywords
    def update(
        self,
        *,
        samples: Any = UNCHANGED,
        weights: Any = UNCHANGED,
        ambiguity: ByIndex[Ball] = UNCHANGED,
        support: ByIndex[Support | None] = UNCHANGED,
    ) -> None:
        """Replace some of the data of every member. If any member refuses its new data, all stay as they were."""
        changed = changes(samples=samples, weights=weights, ambiguity=ambiguity, support=support)
        by_index = [name for name, value in changed.items() if _is_by_index(value, is_indexed=True)]
        update_all({member: _arguments_for(member, changed, by_index) for member in self.values()})
        self._keep(self._arguments | changed, is_indexed=True)
        self._shared_inputs = None

    @duals_unseen()
    @without_collection()
    def construct(self, data: Any = None) -> None:
        super().construct(data)
        self._shared_inputs = None

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_assignment(self, name)
        super().__setattr__(name, value)


class _Scalar:
    """As in Pyomo's own ScalarBlock, a block without an index is its own only member."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__bases__[-1]._scalar_class = cls  # type: ignore[attr-defined]

    def __init__(self, **arguments: Any) -> None:
        _, member, container = type(self).__bases__
        member.__init__(self, component=self)  # type: ignore[misc]
        container.__init__(self, **arguments)  # type: ignore[misc]


class WorstCaseExpectation(_RiskBlock):
    """`bound` ≥ the largest expected loss over the ball, with equality wherever the model pushes it down.

    `loss` is a MaxAffine, a ScenarioLoss, or an expression in the mutable Params `uncertain_params`, which stand for
    the columns of `samples`. `ambiguity` is the ball, `weights` are the samples', and `support` confines their moves.
    Index sets come first, and then each argument may be a rule or a dict.

    `update(samples=, weights=, ambiguity=, support=)` replaces data. After `dm.solve`, `solution` and `distribution`
    hold the certified worst case.
    """

    _ComponentDataClass = RiskData
    _default_doc = "the worst-case expected loss"

    def __init__(
        self,
        *sets: Any,
        loss: Any,
        ambiguity: ByIndex[Ball],
        samples: Any = None,
        weights: Any = None,
        support: ByIndex[Support | None] = None,
        uncertain_params: Any = None,
        name: str | None = None,
        doc: str | None = None,
    ) -> None:
        data = {"samples": samples, "weights": weights, "support": support, "ambiguity": ambiguity}
        self._declare(sets, name, doc, loss=loss, uncertain_params=uncertain_params, **data)


class WorstCaseCVaR(_RiskBlock):
    """`bound` ≥ the largest CVaR of the loss over the ball: the mean of its worst 1 − cvar_level.

    The other arguments, `update` and `solution` are those of WorstCaseExpectation.
    """

    _ComponentDataClass = CVaRData
    _default_doc = "the worst-case CVaR of the loss"

    def __init__(
        self,
        *sets: Any,
        loss: Any,
        ambiguity: ByIndex[Ball],
        cvar_level: ByIndex[float],
        samples: Any = None,
        weights: Any = None,
        support: ByIndex[Support | None] = None,
        uncertain_params: Any = None,
        name: str | None = None,
        doc: str | None = None,
    ) -> None:
        data = {"samples": samples, "weights": weights, "support": support, "ambiguity": ambiguity}
        self._declare(sets, name, doc, loss=loss, uncertain_params=uncertain_params, cvar_level=cvar_level, **data)


class ChanceConstraint(_RiskBlock):
    """loss ≤ 0 with at least this probability, under every distribution in the ball. A `Maximum` makes it joint.

    `method="auto"` is exact where that takes few binaries, and else finds a `feasible` decision with bounds.
    `"exact"` always uses the exact form. `"cvar"` requires a worst-case CVaR ≤ 0, which is convex and asks for more.

    `worst_probability` is the event's least probability over the ball at the variables' values, and `distribution`
    has it. The other arguments and `update` are those of WorstCaseExpectation.
    """

    _ComponentDataClass = ChanceData
    _default_doc = "loss ≤ 0 with the given probability, under every distribution in the ball"

    def __init__(
        self,
        *sets: Any,
        loss: Any,
        ambiguity: ByIndex[Ball],
        probability: ByIndex[float],
        method: ByIndex[str] = "auto",
        samples: Any = None,
        weights: Any = None,
        support: ByIndex[Support | None] = None,
        uncertain_params: Any = None,
        name: str | None = None,
        doc: str | None = None,
    ) -> None:
        data = {"samples": samples, "weights": weights, "support": support, "ambiguity": ambiguity}
        if sets and hasattr(probability, "to_dict"):
            # A pandas Series. Among the other arguments, one holds data for all members.
            probability = probability.to_dict()
        promise = {"probability": probability, "method": method}
        self._declare(sets, name, doc, loss=loss, uncertain_params=uncertain_params, **promise, **data)

    probability = _of_members("probability")
    method = _of_members("method")

    @property
    def worst_probability(self) -> Any:
        """Of an indexed block, that of each member by index."""
        return {index: member.worst_probability for index, member in self.items()}


class ScalarWorstCaseExpectation(_Scalar, RiskData, WorstCaseExpectation):
    pass


class ScalarWorstCaseCVaR(_Scalar, CVaRData, WorstCaseCVaR):
    pass


class ScalarChanceConstraint(_Scalar, ChanceData, ChanceConstraint):
    pass


def _build(member: RiskData, *index: Any) -> None:
    block = member.parent_component()
    given = _arguments_for(member, block._arguments, block._by_index)
    if _has_a_loss_for_each(block):
        given["loss"] = given["loss"][member.index()]
    if given["loss"] is pyo.Constraint.Skip:
        raise InputError(
            f"The loss of {member.name} is Skip, but a block cannot skip an index. Index it by a set of only those "
            "that have a loss."
        )
    member.build(given, block._shared_inputs)
    # Members that differ only in their losses read and keep their data once.
    if has_no_labels(given["loss"]) and DATA.isdisjoint(block._by_index):
        block._shared_inputs = member.inputs


def _has_a_loss_for_each(block: _RiskBlock) -> bool:
    """Whether the loss is a Pyomo component with the block's own indices."""
    loss = block._arguments["loss"]
    return block.is_indexed() and is_indexed_component(loss) and loss.index_set() == block.index_set()


def _is_by_index(value: Any, *, is_indexed: bool) -> bool:
    is_rule = inspect.isroutine(value) or isinstance(value, functools.partial)
    return is_rule or (is_indexed and isinstance(value, Mapping))


def _arguments_for(member: RiskData, arguments: dict[str, Any], by_index: list[str]) -> dict[str, Any]:
    return arguments | {name: _argument_for(member, name, arguments[name]) for name in by_index}


def _argument_for(member: RiskData, name: str, value: Any) -> Any:
    """A rule is called as Pyomo calls rules, and a dict is looked up."""
    index = member.index()
    if callable(value):
        parts = () if index is None else index if isinstance(index, tuple) else (index,)
        return value(member.parent_block(), *parts)
    if index not in value:
        raise InputError(f"{name} has no entry for {member.name}. Give one for each index.")
    return value[index]
