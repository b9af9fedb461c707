"""The public class."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.inputs import InputError, as_number, store
from dromodels.interfaces import Request
from dromodels.models.block_inputs import BlockInputs, aligned_inputs
from dromodels.models.components import require_supported
from dromodels.models.two_stage.stages import listed_variables, require_in_model
from dromodels.models.uncertain import listed_params
from dromodels.problems.chance.solving import balls_of
from dromodels.results.balls_in_use import BallInUse
from dromodels.results.solution import Solution
from dromodels.workflow.composite import Composite
from dromodels.workflow.solving import is_pyomo_model
from dromodels.workflow.subject import Subject
from dromodels.workflow.two_stage.data import TwoStageData
from dromodels.workflow.two_stage.evaluating import best_recourse, evaluate_two_stage
from dromodels.workflow.two_stage.solving import solve_two_stage
from dromodels.workflow.two_stage.subject import TwoStageSubject, described
from dromodels.workflow.two_stage.verifying import dual_model, primal_model, verify_two_stage
from dromodels.workflow.verifying import Verification

_CHANGEABLE = ("samples", "ambiguity", "weights", "support", "cvar_level")


@dataclass(frozen=True, eq=False, repr=False)
class TwoStage(Composite):
    """A deterministic Pyomo model whose `uncertain_params` become known after its first stage has been decided.

    The `second_stage_variables` wait for that outcome. `samples` has a column for each of those mutable Params. The
    objective is the model's own, in the worst case over `ambiguity`: its mean, or else its CVaR at `cvar_level`.
    `weights` are the samples', and `support` confines their moves. Each call sees the model as it then stands.
    """

    model: Any
    _: KW_ONLY
    uncertain_params: Any
    second_stage_variables: Any
    samples: Any
    ambiguity: Ball
    weights: Any = None
    support: Support | None = None
    cvar_level: float | None = None
    _inputs: BlockInputs = field(init=False)

    def __post_init__(self) -> None:
        if not is_pyomo_model(self.model):
            raise InputError(f"model must be a Pyomo ConcreteModel, but it is a {type(self.model).__name__}.")
        require_supported(self.model)
        if isinstance(self.second_stage_variables, Iterator):
            store(self, second_stage_variables=list(self.second_stage_variables))
        if self.cvar_level is not None:
            store(self, cvar_level=as_number("cvar_level", self.cvar_level, 0, 1, strict=True))
        store(self, _inputs=self._aligned_inputs())
        self.data().require_solvable()

    def _aligned_inputs(self) -> BlockInputs:
        params = listed_params(self.uncertain_params)
        if not params or self.samples is None:
            raise InputError("A TwoStage needs uncertain_params, and samples with one column for each of them.")
        require_in_model(self.model, params, "uncertain_params")
        return aligned_inputs(None, params, self.samples, self.ambiguity, self.weights, self.support)

    def __repr__(self) -> str:
        return " ".join(described(self.data()))

    def data(self) -> TwoStageData:
        """The problem as it stands now."""
        if any(param() != value for param, value in self._inputs.copied):
            store(self, _inputs=self._aligned_inputs())
        variables = listed_variables(self.model, self.second_stage_variables)
        return TwoStageData(self.model, variables, self._inputs, self.cvar_level)

    def changed(self, **fields: Any) -> "TwoStage":
        """The same model with other `samples`, `ambiguity`, `weights`, `support` or `cvar_level`."""
        for name in fields.keys() - _CHANGEABLE:
            raise InputError(
                f"changed takes {', '.join(_CHANGEABLE)}, but not {name}. A radius, an order and a norm belong to the "
                "ambiguity. For anything else, build a new TwoStage."
            )
        return replace(self, **fields)

    def recourse(self, decision: Any, outcome: Any) -> Solution:
        """The best second stage for one outcome, after this first stage. The model stays as it is.

        Its `decision` has the second-stage variables by name, and its `value` is the whole objective in that outcome.
        """
        return best_recourse(self.data(), decision, outcome)

    def dual_model(self) -> Any:
        """A model of the first stage and the dual, over the pieces that a solve finds. It is a copy of the user's."""
        return dual_model(self.data())

    def primal_model(self, decision: Any = None) -> Any:
        """The worst case of the second stage's cost at this decision, or at the best, over the pieces found."""
        return primal_model(self.data(), decision)

    def _solve(self, request: Request) -> Solution:
        return solve_two_stage(self.data(), request)

    def _verify(self, request: Request) -> Verification:
        return verify_two_stage(self.data(), request)

    def _evaluate(self, decision: Any, ambiguity: Any, held_out: Any, request: Request) -> Solution:
        return evaluate_two_stage(self.data(), decision, ambiguity, held_out, request)

    def _balls(self) -> tuple[BallInUse, ...]:
        data = self.data()
        return BallInUse.of(data.ambiguity_set, data.inputs.columns), *balls_of(self.model)

    def _subject(self) -> Subject:
        return TwoStageSubject.of(self.data())
