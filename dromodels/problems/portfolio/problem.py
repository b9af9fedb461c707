"""Long-only mean-CVaR portfolios (after Mohajerin Esfahani and Kuhn, 2018), and mean-variance ones."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.bounds import closed_gap
from dromodels.certificate.minorant import moments
from dromodels.certificate.optimality import Certificate
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_choice, as_number, store
from dromodels.interfaces import Decision, LossSizes
from dromodels.labels import read_table
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.sampling import order_statistic, representatives
from dromodels.losses.square import require_finite
from dromodels.problems.base import Labels
from dromodels.problems.linear import MarginProblem, variables
from dromodels.problems.portfolio.risks import CVaR, Risk, Variance
from dromodels.problems.portfolio.targets import Returns, spread_of
from dromodels.problems.portfolio.wild_returns import solve_portfolio
from dromodels.problems.presolve.offsets import Shift, quartiles, shifted
from dromodels.problems.presolve.searcher import Searcher
from dromodels.problems.presolve.variants import with_fields
from dromodels.problems.presolved import SMALL_SHARE, PresolvedProblem
from dromodels.solvers.structured.allocations import Allocations, Rows
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.saddle import solve_margins

# What an interior-point method leaves in an asset that is not held.
_NEGLIGIBLE_SHARE = 1e-9
# A small return is this quantile of the returns' sizes, so that it stays small even if most of them are wild.
_SMALL_RETURN_LEVEL = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio(MarginProblem):
    """min over allocations of mean loss + risk_aversion · risk, both under one worst case.

    The risk is "cvar", which needs its `cvar_level`, or "variance". The loss is minus the return.
    Allocations are non-negative and sum to 1.
    """

    returns: Any
    _: KW_ONLY
    risk_aversion: float
    ambiguity: Ball
    cvar_level: float | None = None
    risk: str = "cvar"
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)

    _risk: Risk = field(init=False)

    _table_field = "returns"

    def __post_init__(self) -> None:
        given = read_table("returns", self.returns, by_row=[self.weights])
        store(self, risk_aversion=as_number("risk_aversion", self.risk_aversion, 0), returns=given.values)
        store(self, _risk=self._checked_risk())
        if not self.returns.shape[1]:
            raise InputError("returns has no columns. Give one for each asset.")
        self._finish(self.returns, given)

    def _checked_risk(self) -> Risk:
        if as_choice("risk", self.risk, ["cvar", "variance"]) == "variance":
            if self.cvar_level is not None:
                raise InputError("cvar_level plays no part if the risk is the variance. Remove it, or use risk='cvar'.")
            return Variance(self.risk_aversion)
        if self.cvar_level is None:
            raise InputError("cvar_level is missing. Give one, such as 0.95 for the worst 5%, or use risk='variance'.")
        store(self, cvar_level=as_number("cvar_level", self.cvar_level, 0, 1, strict=True))
        return CVaR(self.risk_aversion, self.cvar_level)

    @property
    def _is_squared(self) -> bool:
        return isinstance(self._risk, Variance) and self.risk_aversion > 0

    def _ambiguity_set(self) -> AmbiguitySet:
        ambiguity_set = AmbiguitySet.around(self.returns, self.ambiguity, self.weights, self.support, names=self.dims)
        if self._is_squared:
            require_finite(ambiguity_set, np.arange(len(self.dims)))
        return ambiguity_set

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        return {"allocation": (self.dims,), self._risk.part: ()}

    @property
    def goal(self) -> str:
        return (
            f"Find the long-only portfolio with the least worst case of mean loss + {self.risk_aversion:g} × "
            f"{self._risk.words}."
        )

    def as_decision(self, given: Any, optional: Sequence[str] = ()) -> Decision:
        return super().as_decision(given, [self._risk.part])

    def loss_of(self, decision: Decision) -> Loss:
        return self._risk.loss(decision["allocation"], decision[self._risk.part])

    def declare(self, model: Any) -> Decision:
        import pyomo.environ as pyo

        allocation = self.fixed_vector
        if allocation is None:
            allocation = variables(
                model, "allocation", self.dims, domain=pyo.NonNegativeReals, doc="each asset's share"
            )
            model.fully_invested = pyo.Constraint(expr=sum(allocation) == 1, doc="the shares sum to 1")
        risk = self._risk
        return {
            "allocation": allocation,
            risk.part: variables(model, risk.part, doc=risk.doc) if risk.aversion else 0.0,
        }

    def feasible(self, decision: Decision) -> Decision:
        if self.fixed_vector is not None:
            return decision
        allocation = np.where(decision["allocation"] > _NEGLIGIBLE_SHARE, decision["allocation"], 0.0)
        if not allocation.any():
            allocation = np.ones(len(allocation))
        return {**decision, "allocation": allocation / allocation.sum()}

    def margins(self) -> Margins:
        zeros = np.zeros(len(self.dims))
        simplex = Allocations(zeros, zeros + np.inf, Rows(np.zeros((0, len(zeros))), np.zeros(0)), zeros, zeros)
        return Margins(
            features=self.returns,
            targets=np.zeros(len(self.returns)),
            intercept_column=np.ones(len(self.returns)),
            weights=self.ambiguity_set.weights,
            link=self._risk.link,
            norm=self._norm(),
            intercept_cost=self._risk.cost,
            allocations=replace(simplex, centre=simplex.middle_of_box()),
        )

    @property
    def has_one_margin(self) -> bool:
        """Without risk aversion the loss is affine, and τ plays no part."""
        return self.risk_aversion > 0 and (not self._is_squared or self._keeps_squares_finite())

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        """The plan's own cuts; for the variance, also those at the best decision against the plan's points."""
        bound = self._least_of_cuts(sampled_loss, plan, decision, upper)
        if self._is_squared and bound < upper - closed_gap() * abs(upper):
            fit = self._best_against(plan, deadline)
            refitted = self.loss_of(fit).on(self.ambiguity_set)
            bound = max(bound, self._least_of_cuts(refitted, refitted.with_tangent_cuts(plan), fit, upper))
        yield bound

    def _least_of_cuts(self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float) -> float:
        """The plan's minorant, at its least over the simplex and over the values of τ that can be optimal."""
        risk = self._risk
        gradients = sampled_loss.cut_derivatives(plan, risk.score_derivatives)[:, 0] * plan.mass
        bound = float(plan.mass @ sampled_loss.cut_values(plan))
        if self.fixed_vector is None:
            allocation_gradient = -moments(plan, self.returns, gradients[:, None])[0]
            bound += allocation_gradient.min() - allocation_gradient @ decision["allocation"]
        if risk.aversion:
            mean_losses = -self.ambiguity_set.point_weights @ self.returns
            least = mean_losses.min() if self.fixed_vector is None else mean_losses @ self.fixed_vector
            changes = risk.optimal_range(least, upper) - decision[risk.part]
            bound += ((risk.cost * plan.mass.sum() - gradients.sum()) * changes).min()
        return bound

    def _best_against(self, plan: TransportPlan, deadline: Deadline) -> Decision:
        """The mean-variance decision if the plan were the truth."""
        points = plan.points(self.returns)
        allocation = self.fixed_vector
        if allocation is None:
            certain = AmbiguitySet.around(points, WassersteinBall(0), plan.mass)
            ones = np.ones(len(points))
            margins = replace(self.margins(), features=points, targets=0 * ones, intercept_column=ones, norm=None)
            margins = replace(margins, weights=certain.weights).take(certain.active)
            allocation = solve_margins(margins, certain, deadline).theta[:-1]
        return {"allocation": allocation, self._risk.part: -plan.mass @ points @ allocation}

    def score(self, decision: Decision) -> float:
        losses = -self.returns @ decision["allocation"]
        weights = self.ambiguity_set.point_weights
        return float(weights @ losses) + self.risk_aversion * self._risk.value(losses, weights)

    def with_decision(self, decision: Decision) -> PresolvedProblem:
        if self._risk.part in decision:
            return super().with_decision(decision)
        return with_fields(self, fixed_vector=decision["allocation"])

    def targets(self) -> Returns | None:
        """Under the variance a wild return has no side beyond which its height stops counting."""
        return Returns(self) if isinstance(self._risk, CVaR) else None

    def solve_without_shifting(self, searcher: Searcher) -> Certificate | None:
        if self.fixed_vector is None and isinstance(self._risk, CVaR):
            return solve_portfolio(self, searcher)
        return super().solve_without_shifting(searcher)

    def gap_size(self, sizes: LossSizes) -> float:
        """An allocation to cash has no loss. A small return is the measure, or the returns' spread if that is less."""
        magnitudes = np.abs(self.returns[representatives(self.ambiguity_set.observed_rows)])
        magnitudes = magnitudes[magnitudes > 0]
        small_return = float(order_statistic(magnitudes, _SMALL_RETURN_LEVEL)) if len(magnitudes) else 0.0
        if sizes.size >= SMALL_SHARE * small_return:
            return sizes.size
        spread = float(spread_of(self)[0])
        return max(sizes.size, SMALL_SHARE * min(small_return, spread))

    def _absorbing(self, offsets: Array) -> Shift | None:
        """A return that all assets share changes every allocation's loss alike. The best asset's is subtracted."""
        offset = offsets[quartiles(self.ambiguity_set)[1].argmax()]
        # If all returns are equal, nothing would be left to measure a gap by.
        if not offset or (self.returns == offset).all():
            return None
        gain = offset if self.fixed_vector is None else offset * self.fixed_vector.sum()
        change = {self._risk.part: -gain} if self.risk_aversion else {}
        centred = shifted(self, np.full(len(offsets), offset))
        return Shift(self, centred, lambda _: change, constant=-self._risk.cost * gain)
