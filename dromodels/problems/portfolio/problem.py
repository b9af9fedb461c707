"""Mean-CVaR portfolios (after Mohajerin Esfahani and Kuhn, 2018), and mean-variance ones."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Polyhedron, Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.optimality import Certificate, NoOptimum
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_choice, as_number, store
from dromodels.interfaces import Decision, LossSizes, Request, Search
from dromodels.labels import read_table
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.sampling import order_statistic, representatives
from dromodels.losses.square import require_finite
from dromodels.problems.base import Labels
from dromodels.problems.linear import MarginProblem
from dromodels.problems.portfolio.arguments import read_mandate
from dromodels.problems.portfolio.lower_bound import has_tight_box, plan_bounds
from dromodels.problems.portfolio.mandate import Mandate
from dromodels.problems.portfolio.mean_return import breach_of_floor, figures_of, has_formula, mean_floor
from dromodels.problems.portfolio.risks import CVaR, Risk, Variance
from dromodels.problems.portfolio.searching import search_within_limits
from dromodels.problems.portfolio.slips import likely_slips
from dromodels.problems.portfolio.targets import Returns, spread_of
from dromodels.problems.portfolio.wild_returns import solve_portfolio
from dromodels.problems.presolve.offsets import Shift, quartiles, shifted
from dromodels.problems.presolve.searcher import Searcher
from dromodels.problems.presolve.variants import with_fields
from dromodels.problems.presolved import SMALL_SHARE, PresolvedProblem
from dromodels.results.solution import Solution, Status
from dromodels.routes.one_block import HasBlock
from dromodels.solvers.structured.allocations import Allocations
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.saddle import needs_centre

# In a model the trading cost is an expression in variables of its own, which the decision carries under this name.
_TRADING_COST = "trading cost"
# A small return is this quantile of the returns' sizes, so that it stays small even if most of them are wild.
_SMALL_RETURN_LEVEL = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio(MarginProblem, HasBlock):
    """min over allocations of mean loss + risk_aversion · risk, both under one worst case.

    The risk is "cvar", which needs its `cvar_level`, or "variance". The loss is minus the return.
    Allocations sum to 1, and meet these limits:

    bounds             (lower, upper), for all assets or for each. A negative lower bound allows short positions
    limits             a Polyhedron: matrix @ allocation ≤ bound
    max_turnover       on Σ |allocation − previous|
    min_return         on the worst-case mean return, before costs
    max_assets         on the number of assets that are held

    `transaction_costs`, for all assets or for each, times |allocation − previous| add to the value.
    """

    returns: Any
    _: KW_ONLY
    risk_aversion: float
    ambiguity: Ball
    cvar_level: float | None = None
    risk: str = "cvar"
    bounds: Any = (0, None)
    limits: Polyhedron | None = None
    previous: Any = None
    max_turnover: float | None = None
    transaction_costs: Any = 0
    min_return: float | None = None
    max_assets: int | None = None
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)

    risk_measure: Risk = field(init=False)
    mandate: Mandate = field(init=False)
    # Where most structured solvers start, strictly within the limits. Only the variant that they search has one.
    centre: Array | None = field(default=None, init=False)

    _table_field = "returns"

    def __post_init__(self) -> None:
        given = read_table("returns", self.returns, by_row=[self.weights])
        store(self, risk_aversion=as_number("risk_aversion", self.risk_aversion, 0), returns=given.values)
        store(self, risk_measure=self._checked_risk())
        if not self.returns.shape[1]:
            raise InputError("returns has no columns. Give one for each asset.")
        self._finish(self.returns, given)
        mandate = read_mandate(self, self.column_axis, self.dims)
        store(self, mandate=mandate, **mandate.as_arguments())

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
    def is_squared(self) -> bool:
        return isinstance(self.risk_measure, Variance) and self.risk_aversion > 0

    @property
    def is_limited(self) -> bool:
        return self.fixed_vector is None and not self.mandate.is_plain

    def _ambiguity_set(self) -> AmbiguitySet:
        ambiguity_set = AmbiguitySet.around(self.returns, self.ambiguity, self.weights, self.support, names=self.dims)
        if self.is_squared:
            require_finite(ambiguity_set, np.arange(len(self.dims)))
        return ambiguity_set

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        return {"allocation": (self.dims,), self.risk_measure.part: ()}

    @property
    def goal(self) -> str:
        kind = "long-only" if (self.mandate.lower >= 0).all() else "long-short"
        costs = ", plus its trading costs" if self.mandate.costs.any() else ""
        limits = self.mandate.in_words()
        return (
            f"Find the {kind} portfolio with the least worst case of mean loss + {self.risk_aversion:g} × "
            f"{self.risk_measure.words}{costs}."
        ) + (f" Its limits are {', '.join(limits)}." if limits else "")

    def as_decision(self, given: Any, optional: Sequence[str] = ()) -> Decision:
        return super().as_decision(given, [self.risk_measure.part])

    def loss_of(self, decision: Decision) -> Loss:
        allocation = decision["allocation"]
        cost = decision[_TRADING_COST] if allocation.dtype == object else self.mandate.trading_cost(allocation)
        return self.risk_measure.loss(allocation, decision[self.risk_measure.part], cost)

    def declare(self, model: Any) -> Decision:
        from dromodels.problems.portfolio.stating import state_allocation, state_min_return

        risk = self.risk_measure
        if self.fixed_vector is not None:
            return {"allocation": self.fixed_vector, risk.part: risk.declare(model)}
        allocation, trading_cost = state_allocation(model, self.mandate)
        if self.mandate.min_return is not None:
            state_min_return(model, allocation, self.mandate.min_return, self.ambiguity_set, self.naming)
        return {"allocation": allocation, risk.part: risk.declare(model), _TRADING_COST: trading_cost}

    def feasible(self, decision: Decision) -> Decision:
        allocation = self.mandate.tidied(decision["allocation"]) if self.fixed_vector is None else self.fixed_vector
        return {"allocation": allocation, self.risk_measure.part: decision[self.risk_measure.part]}

    def zero_decision(self) -> Decision:
        """Cutting planes start from this, so it is within the limits if a point there is known."""
        return super().zero_decision() | ({} if self.centre is None else {"allocation": self.centre})

    def admits(self, decision: Decision) -> bool:
        return not (self.is_limited and any(self._breaches(decision["allocation"])))

    def _breaches(self, allocation: Array) -> Iterator[str]:
        yield from self.mandate.breaches(allocation)
        floor = self.mandate.min_return
        if floor is not None and (breach := breach_of_floor(self.ambiguity_set, allocation, floor)):
            yield breach

    def notes_on(self, decision: Decision) -> list[str]:
        breaches = [] if self.mandate.is_plain else list(self._breaches(decision["allocation"]))
        return [f"The allocation is outside the limits: {'; '.join(breaches)}."] if breaches else []

    def details(self, solution: Solution) -> list[tuple[str, str]]:
        if not solution.decision:
            return []
        allocation = np.asarray(solution.decision["allocation"])
        return [(name, f"{value:.6g}") for name, value in figures_of(self.mandate, self.ambiguity_set, allocation)]

    def allocations(self) -> Allocations:
        """A convex set that holds every allocation that meets the limits."""
        allocations = self.mandate.allocations()
        if self.mandate.is_plain:
            return replace(allocations, centre=allocations.middle_of_box())
        floor = self.mandate.min_return
        floor_on_mean = None if floor is None else mean_floor(self.ambiguity_set, floor)
        return replace(allocations, mean_floor=floor_on_mean, centre=self.centre)

    @property
    def has_exact_allocations(self) -> bool:
        """Whether every point of `allocations` meets the limits."""
        is_floor_exact = self.mandate.min_return is None or has_formula(self.ambiguity_set)
        return is_floor_exact and not self.mandate.counts_assets

    def margins(self) -> Margins:
        return Margins(
            features=self.returns,
            targets=np.zeros(len(self.returns)),
            intercept_column=np.ones(len(self.returns)),
            weights=self.ambiguity_set.weights,
            link=self.risk_measure.link,
            norm=self._norm(),
            intercept_cost=self.risk_measure.cost,
            allocations=self.allocations(),
        )

    @property
    def has_one_margin(self) -> bool:
        """Without risk aversion the loss is affine, and τ plays no part."""
        if not self.risk_aversion or (self.is_squared and not self._keeps_squares_finite()):
            return False
        return self.centre is not None or not self.is_limited or not needs_centre(self.margins(), self.ambiguity_set)

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        return plan_bounds(self, sampled_loss, plan, decision, upper, deadline)

    def score(self, decision: Decision) -> float:
        losses = -self.returns @ decision["allocation"]
        weights = self.ambiguity_set.point_weights
        risk = self.risk_aversion * self.risk_measure.value(losses, weights)
        return float(weights @ losses) + risk + self.mandate.trading_cost(decision["allocation"])

    def with_decision(self, decision: Decision) -> PresolvedProblem:
        if self.risk_measure.part in decision:
            return super().with_decision(decision)
        return with_fields(self, fixed_vector=decision["allocation"])

    def targets(self) -> Returns | None:
        """Under the variance, or a floor on the mean, a wild return has no side beyond which its height is moot."""
        has_floor = self.is_limited and self.mandate.min_return is not None
        return Returns(self) if isinstance(self.risk_measure, CVaR) and not has_floor else None

    @property
    def is_bounded_by_plans(self) -> bool:
        """Within limits a model with blocks is quicker, unless the loss is a square and a plan can give the bound."""
        if not self.is_limited:
            return True
        return self.is_squared and self.has_exact_allocations and self.centre is not None and has_tight_box(self)

    @property
    def is_one_block(self) -> bool:
        """With limits it has a search of its own. With a fixed allocation, only τ is left to decide."""
        return not (self.is_squared or self.is_limited) and (self.fixed_vector is None or self.risk_aversion > 0)

    def find_certificate(self, driver: Search) -> Any:
        return search_within_limits(self, driver) if self.is_limited else super().find_certificate(driver)

    def solution(self, certificate: Any, request: Request) -> Solution:
        if isinstance(certificate, NoOptimum):
            solution = Solution(certificate.status, solver=certificate.solver)
        else:
            solution = super().solution(certificate, request)
        return replace(solution, notes=(*solution.notes, *likely_slips(self.returns, self.mandate.previous)))

    def reasons(self, certificate: Any, status: Status, request: Request) -> list[str]:
        if not isinstance(certificate, NoOptimum):
            return super().reasons(certificate, status, request)
        from dromodels.problems.portfolio.conflicts import why_no_optimum

        return [why_no_optimum(status, self.mandate, self.ambiguity_set, request.deadline)]

    def solve_without_shifting(self, searcher: Searcher) -> Certificate | None:
        if self.fixed_vector is None and self.targets() is not None:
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
        change = {self.risk_measure.part: -gain} if self.risk_aversion else {}
        centred = shifted(self, np.full(len(offsets), offset))
        if self.mandate.min_return is not None:
            store(centred, mandate=replace(self.mandate, min_return=self.mandate.min_return - offset))
        return Shift(self, centred, lambda _: change, constant=-self.risk_measure.cost * gain)
