"""Long-only mean-CVaR portfolios (after Mohajerin Esfahani and Kuhn, 2018)."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.minorant import moments, piece_values, subgradient_weights
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_number, store
from dromodels.labels import by_label, read_table
from dromodels.losses.pieces import Loss, Pieces
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.problems.base import Candidate, Decision, Labels, LowerBound
from dromodels.problems.linear import MarginProblem, variables
from dromodels.solvers.structured.margins import Margins


def conditional_value_at_risk(losses: Array, weights: Array, level: float) -> float:
    """The mean of the worst 1 − level of the mass, splitting the sample at its edge."""
    order = np.argsort(-losses)
    tail = np.diff(np.minimum(weights[order].cumsum(), 1 - level), prepend=0)
    return float(tail @ losses[order]) / (1 - level)


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio(MarginProblem):
    """min over allocations of mean loss + risk_aversion · CVaR, both under one worst case.

    The loss is minus the return. Allocations are non-negative and sum to 1.
    """

    returns: Any
    _: KW_ONLY
    risk_aversion: float
    cvar_level: float
    ambiguity: Ball
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)

    _changeable = (*MarginProblem._changeable, "held")

    def __post_init__(self) -> None:
        given = read_table("returns", self.returns, by_row=[self.weights])
        store(
            self,
            risk_aversion=as_number("risk_aversion", self.risk_aversion, 0),
            cvar_level=as_number("cvar_level", self.cvar_level, 0, 1, strict=True),
            returns=given.values,
        )
        if not self.returns.shape[1]:
            raise InputError("returns has no columns. Give one for each asset.")
        self._finish(self.returns, given)

    def _check_changes(self, fields: Mapping[str, Any]) -> None:
        if fields.get("held") is not None:
            store(self, held=by_label("held", self.held, self.column_axis))

    def _ambiguity_set(self) -> AmbiguitySet:
        return AmbiguitySet.around(self.returns, self.ambiguity, self.weights, self.support, names=self.dims)

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        return {"allocation": (self.dims,), "threshold": ()}

    @property
    def _slopes(self) -> tuple[float, float]:
        """The objective's slopes in the loss, below and above CVaR's threshold."""
        return 1.0, 1 + self.risk_aversion / (1 - self.cvar_level)

    @property
    def goal(self) -> str:
        return (
            f"Find the long-only portfolio with the least worst case of mean loss + {self.risk_aversion:g} × CVaR "
            f"at level {self.cvar_level:g}."
        )

    def as_decision(self, given: Any, optional: Sequence[str] = ()) -> Decision:
        return super().as_decision(given, ["threshold"])

    def loss_of(self, decision: Decision) -> Loss:
        threshold = decision["threshold"]
        constants = [(1 + self.risk_aversion) * threshold] * 2
        return (Pieces.of_score(-decision["allocation"], -threshold, self._slopes, constants),)

    def declare(self, model: Any) -> Decision:
        import pyomo.environ as pyo

        allocation = self.held
        if allocation is None:
            allocation = variables(model, "allocation", self.dims, domain=pyo.NonNegativeReals)
            model.fully_invested = pyo.Constraint(expr=sum(allocation) == 1)
        threshold = variables(model, "threshold", doc="τ, the value at risk") if self.risk_aversion else 0.0
        return {"allocation": allocation, "threshold": threshold}

    def feasible(self, decision: Decision) -> Decision:
        if self.held is not None:
            return decision
        allocation = np.where(decision["allocation"] > 1e-9, decision["allocation"], 0.0)
        return {**decision, "allocation": allocation / allocation.sum()}

    def margins(self) -> Margins:
        ones, weights = np.ones(len(self.returns)), self.ambiguity_set.weights
        return Margins(self.returns, 0 * ones, ones, weights, self._slopes, self._norm(), 1 + self.risk_aversion, True)

    def structured(self, deadline: Deadline, start: Decision | None) -> Candidate | None:
        return super().structured(deadline, start) if self.risk_aversion else None

    def lower_bound(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float
    ) -> LowerBound:
        loads = subgradient_weights(sampled_loss, plan, sampled_loss.loss[0].factors) * plan.mass
        bound = float(plan.mass @ piece_values(sampled_loss, plan))
        means = -self.ambiguity_set.weights @ self.returns
        if self.held is None:
            slopes = -moments(plan, self.returns, loads[:, None])[0]
            bound += slopes.min() - slopes @ decision["allocation"]
        if aversion := self.risk_aversion:
            # Each piece alone, under the samples' own distribution, confines an optimal threshold.
            least, steep = means.min() if self.held is None else means @ self.held, self._slopes[1]
            ends = np.array([(steep * least - upper) / (steep - 1 - aversion), (upper - least) / aversion])
            bound += ((1 + aversion - loads.sum()) * (ends - decision["threshold"])).min()
        return LowerBound(bound)

    def score(self, decision: Decision) -> float:
        losses, weights = -self.returns @ decision["allocation"], self.ambiguity_set.weights
        return float(weights @ losses) + self.risk_aversion * conditional_value_at_risk(
            losses, weights, self.cvar_level
        )
