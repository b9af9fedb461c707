"""Long-only mean-CVaR portfolios (after Mohajerin Esfahani and Kuhn, 2018)."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.minorant import moments
from dromodels.certificate.optimality import Certificate
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_number, store
from dromodels.interfaces import Decision, LossSizes
from dromodels.labels import read_table
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampling import order_statistic, representatives
from dromodels.problems.base import Labels
from dromodels.problems.linear import MarginProblem, variables
from dromodels.problems.portfolio.targets import Returns
from dromodels.problems.portfolio.wild_returns import solve_portfolio
from dromodels.problems.presolve.offsets import Shift, quartiles, shifted
from dromodels.problems.presolve.searcher import Searcher
from dromodels.problems.presolve.variants import with_fields
from dromodels.problems.presolved import SMALL_SHARE, PresolvedProblem
from dromodels.solvers.structured.margins import Margins, TwoPieceLink

# What an interior-point method leaves in an asset that is not held.
_NEGLIGIBLE_SHARE = 1e-9
# A small return is this quantile of the returns' sizes, so that it stays small even if most of them are wild.
_SMALL_RETURN_LEVEL = 0.1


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

    _table_field = "returns"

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
        """Rockafellar and Uryasev's form, for the loss ℓ, the risk aversion κ, the level α and m = ℓ − τ:

        ℓ + κ (τ + max(m, 0) / (1 − α))  =  (1 + κ) τ + max(m, (1 + κ / (1 − α)) m)
        """
        threshold = decision["threshold"]
        constants = [(1 + self.risk_aversion) * threshold] * 2
        term = Pieces.of_score(-decision["allocation"], -threshold, self._slopes, constants)
        return MaxAffineLoss((term.named("excess_loss", "body", "tail"),))

    def declare(self, model: Any) -> Decision:
        import pyomo.environ as pyo

        allocation = self.fixed_vector
        if allocation is None:
            allocation = variables(
                model, "allocation", self.dims, domain=pyo.NonNegativeReals, doc="each asset's share"
            )
            model.fully_invested = pyo.Constraint(expr=sum(allocation) == 1, doc="the shares sum to 1")
        threshold = variables(model, "threshold", doc="τ, CVaR's threshold") if self.risk_aversion else 0.0
        return {"allocation": allocation, "threshold": threshold}

    def feasible(self, decision: Decision) -> Decision:
        if self.fixed_vector is not None:
            return decision
        allocation = np.where(decision["allocation"] > _NEGLIGIBLE_SHARE, decision["allocation"], 0.0)
        return {**decision, "allocation": allocation / allocation.sum()}

    def margins(self) -> Margins:
        return Margins(
            features=self.returns,
            targets=np.zeros(len(self.returns)),
            intercept_column=np.ones(len(self.returns)),
            weights=self.ambiguity_set.weights,
            link=TwoPieceLink(*self._slopes),
            norm=self._norm(),
            intercept_cost=1 + self.risk_aversion,
            on_simplex=True,
        )

    @property
    def has_one_margin(self) -> bool:
        """Without risk aversion the loss has no kink, and the threshold plays no part."""
        return self.risk_aversion > 0

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        """The plan's minorant, at its least over the simplex and over the thresholds that can be optimal."""
        score_gradients = sampled_loss.cut_derivatives(plan, np.ones((1, 1)))[:, 0] * plan.mass
        bound = float(plan.mass @ sampled_loss.cut_values(plan))
        if self.fixed_vector is None:
            allocation_gradient = -moments(plan, self.returns, score_gradients[:, None])[0]
            bound += allocation_gradient.min() - allocation_gradient @ decision["allocation"]
        if self.risk_aversion:
            threshold_gradient = 1 + self.risk_aversion - score_gradients.sum()
            bound += (threshold_gradient * (self._threshold_range(upper) - decision["threshold"])).min()
        yield bound

    def _threshold_range(self, upper: float) -> Array:
        """Where an optimal threshold τ lies, for the risk aversion κ.

        The samples' own distribution is in the ball, so each piece alone gives an inequality:
        upper ≥ least + κτ, and upper ≥ tail_slope · least − (tail_slope − 1 − κ) τ.
        """
        mean_losses = -self.ambiguity_set.point_weights @ self.returns
        least = mean_losses.min() if self.fixed_vector is None else mean_losses @ self.fixed_vector
        tail_slope = self._slopes[1]
        lowest = (tail_slope * least - upper) / (tail_slope - 1 - self.risk_aversion)
        return np.array([lowest, (upper - least) / self.risk_aversion])

    def score(self, decision: Decision) -> float:
        losses = -self.returns @ decision["allocation"]
        weights = self.ambiguity_set.point_weights
        tail = conditional_value_at_risk(losses, weights, self.cvar_level)
        return float(weights @ losses) + self.risk_aversion * tail

    def with_decision(self, decision: Decision) -> PresolvedProblem:
        if "threshold" in decision:
            return super().with_decision(decision)
        return with_fields(self, fixed_vector=decision["allocation"])

    def targets(self) -> Returns:
        return Returns(self)

    def solve_without_shifting(self, searcher: Searcher) -> Certificate | None:
        if self.fixed_vector is None:
            return solve_portfolio(self, searcher)
        return super().solve_without_shifting(searcher)

    def gap_size(self, sizes: LossSizes) -> float:
        """An allocation to cash has no loss. A small return is the measure, or the returns' spread if that is less."""
        magnitudes = np.abs(self.returns[representatives(self.ambiguity_set.observed_rows)])
        magnitudes = magnitudes[magnitudes > 0]
        small_return = float(order_statistic(magnitudes, _SMALL_RETURN_LEVEL)) if len(magnitudes) else 0.0
        if sizes.size >= SMALL_SHARE * small_return:
            return sizes.size
        spread = float(self.targets().spreads[0])
        return max(sizes.size, SMALL_SHARE * min(small_return, spread))

    def _absorbing(self, offsets: Array) -> Shift | None:
        """A return that all assets share changes every allocation's loss alike. The best asset's is subtracted."""
        offset = offsets[quartiles(self.ambiguity_set)[1].argmax()]
        # If all returns are equal, nothing would be left to measure a gap by.
        if not offset or (self.returns == offset).all():
            return None
        gain = offset if self.fixed_vector is None else offset * self.fixed_vector.sum()
        change = {"threshold": -gain} if self.risk_aversion else {}
        centred = shifted(self, np.full(len(offsets), offset))
        return Shift(self, centred, lambda _: change, constant=-(1 + self.risk_aversion) * gain)
