"""What the problems that fit a linear function of the samples have in common."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.certificate.bounds import CLOSED
from dromodels.certificate.minorant import LinearMinorant, piece_values, subgradient_weights, without_negligible_mass
from dromodels.certificate.rebalancing import alternatives, rebalanced
from dromodels.convex.norms import Norm
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, store
from dromodels.losses.pieces import entries
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.problems.base import Candidate, Decision, LowerBound, Problem
from dromodels.problems.coefficient_bounds import CoefficientBound
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.preconditioner import whitening
from dromodels.solvers.structured.saddle import is_structured, plan_of, solve_margins, theorem_for

MOST_COEFFICIENTS = 5000
# Interior-point solvers leave about these shares of a sample on pieces where it does not belong.
_NEGLIGIBLE_SHARES = (1e-10, 1e-8, 1e-6)


def variables(model: Any, name: str, *axes: Sequence[Any], **options: Any) -> Any:
    """Add a variable with these labels to the model, and return its entries as an array."""
    import pyomo.environ as pyo

    model.add_component(name, variable := pyo.Var(*map(list, axes), initialize=0, **options))
    return entries(variable.values()).reshape(tuple(map(len, axes))) if axes else variable


def not_unique(names: str, reason: str, is_certain: bool = True) -> str:
    return f"The coefficients are {'' if is_certain else 'perhaps '}not unique for {names}: {reason}."


class MarginProblem(Problem):
    """The loss is a link of one margin a sample. The decision is a vector and then a number.

    If `held` is set, the vector is fixed at it and only the number is optimised.
    """

    held: Array | None = None

    def _finish(self, table: Array, given: Any) -> None:
        count = table.shape[1] * max(len(getattr(self, "classes", ())) - 1, 1)
        if count > MOST_COEFFICIENTS:
            raise InputError(
                f"The model has {count:,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. Use fewer columns."
            )
        super()._finish(table, given)

    @abstractmethod
    def margins(self) -> Margins:
        """The problem on all samples, for the structured solvers."""

    def _norm(self) -> Norm | None:
        """The transport norm on the features and then the target."""
        transport, d = self.ambiguity_set.transport, len(self.dims)
        if transport is None:
            return None
        return replace(transport.norm, units=np.append(transport.norm.units, 0.0)[: d + 1])

    def _headings(self, direction: Array) -> tuple[Array, Array]:
        """The directions in which margins rise, and the one that each sample takes."""
        return direction[None, : self.ambiguity_set.samples.shape[1]], np.zeros(len(self.ambiguity_set.rows), np.intp)

    def structured(self, deadline: Deadline, start: Decision | None) -> Candidate | None:
        ambiguity_set, (vector, number) = self.ambiguity_set, self.axes
        if not is_structured(ambiguity_set):
            return None
        whole = margins = self.margins().take(ambiguity_set.active)
        if self.held is not None:
            norm = whole.norm and Norm(1, np.array([whole.gain(self.held)]))
            targets = whole.targets - whole.features @ self.held
            margins = replace(whole, features=whole.features[:, :0], targets=targets, norm=norm, on_simplex=False)
        theta = None if start is None else np.append(start[vector][: margins.n_features], start[number])
        saddle = solve_margins(
            margins, ambiguity_set, deadline, None if theta is None else theta[: margins.n_parameters]
        )
        direction, coefficients = saddle.direction, saddle.theta[: margins.n_features]
        if self.held is not None:
            coefficients = self.held
            direction = None if whole.norm is None else whole.norm.steepest(np.append(-self.held, 1.0))
        directions, direction_numbers = (None, ambiguity_set.rows) if direction is None else self._headings(direction)
        plan = plan_of(saddle, margins, ambiguity_set, directions, direction_numbers)
        decision = {vector: coefficients, number: 0.0 if margins.levers is None else saddle.theta[-1]}
        is_tidy = plan.attained and theorem_for(margins, ambiguity_set) is not None
        return Candidate(decision, "structured", plan, saddle.price, is_tidy)


class LinearModel(MarginProblem):
    """Predictions are x @ coef + intercept, and the loss is never negative."""

    fit_intercept = True

    def feasible(self, decision: Decision) -> Decision:
        """Where y is 0 and cannot move, the best fit is 0. A solver's remainder has no scale to be judged by."""
        ambiguity_set = self.ambiguity_set
        is_moved = ambiguity_set.transport is not None and ambiguity_set.transport.norm.units[-1] > 0
        if (
            not ambiguity_set.n_responses
            or is_moved
            or ambiguity_set.samples[0, -1]
            or ambiguity_set.samples[:, -1].any()
        ):
            return decision
        return {name: np.zeros(np.shape(part))[()] for name, part in decision.items()}

    def _loads(self, sampled_loss: SampledLoss) -> Array:
        """The derivative of each piece in each prediction."""
        return sampled_loss.loss[0].factors[:, None]

    @abstractmethod
    def _coefficient_bound(self, coef: Array, upper: float) -> CoefficientBound | None:
        """What is proved about the size of optimal coefficients, given that `coef` guarantees `upper`."""

    def lower_bound(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float
    ) -> LowerBound:
        minorant = self._minorant(sampled_loss, plan, decision)
        return LowerBound(self._bound(minorant, decision, upper, carefully=False))

    def careful_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        """Lower bounds that take longer to find, for when `lower_bound` falls short."""
        for each in self._variants(sampled_loss, plan, decision, deadline):
            if deadline.passed:
                return
            yield self._bound(self._minorant(sampled_loss, each, decision), decision, upper, carefully=True)

    def _variants(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, deadline: Deadline
    ) -> Iterator[TransportPlan]:
        """The plan; then without its negligible masses; then with the masses that a linear program finds best."""
        yield plan
        for share in _NEGLIGIBLE_SHARES:
            yield without_negligible_mass(plan, share, sampled_loss)
        copies = alternatives(sampled_loss, plan, sum(np.size(part) for part in decision.values()))
        if copies is not None:
            mixture = rebalanced(self._minorant(sampled_loss, copies, decision), len(plan.mass), deadline)
            if mixture is not None:
                yield mixture

    def _minorant(self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision) -> LinearMinorant:
        theta = np.atleast_2d(decision["coef"])
        if self.fit_intercept:
            theta = np.concatenate([theta, np.reshape(decision["intercept"], (-1, 1))], axis=1)
        loads = subgradient_weights(sampled_loss, plan, self._loads(sampled_loss))
        return LinearMinorant(
            plan, self.ambiguity_set.samples, piece_values(sampled_loss, plan), loads, theta, len(self.dims)
        )

    def _bound(self, minorant: LinearMinorant, decision: Decision, upper: float, carefully: bool) -> float:
        """The gradient is charged against the coefficients that are proved to be bounded, or else cancelled."""
        n_parameters = minorant.theta.shape[1]
        enough = upper * (1 - CLOSED)
        best = 0.0
        known = self._coefficient_bound(np.atleast_2d(decision["coef"]), upper)
        if known is not None:
            is_bounded, charge = known
            free = np.append(~is_bounded, True)[:n_parameters]
            best = max(best, minorant.bound(free, lambda gradient: charge(gradient[:, : len(self.dims)]), carefully))
        if best >= enough:
            return best
        return max(best, minorant.bound(np.ones(n_parameters, bool), lambda _: 0.0, carefully))

    def caveats(self, sampled_loss: SampledLoss, candidate: Candidate) -> list[str]:
        ambiguity_set, d = self.ambiguity_set, len(self.dims)
        # Moves penalise a coefficient, and a strictly convex norm then singles one value out.
        pinned = np.full(d, self.held is not None)
        if (transport := ambiguity_set.transport) is not None:
            pinned |= transport.norm.units[:d] > 0
        is_strict = transport is None or self.held is not None or 1 < transport.norm.order < math.inf
        names = self._tied_columns(ambiguity_set.rows, ~pinned if is_strict else np.ones(d, bool))
        if names:
            return [not_unique(names, "these columns are collinear on the samples", is_strict)]
        if candidate.is_tidy and candidate.plan is not None:
            # The rows on the kink determine the fit. Too few of them leave a flat direction.
            origins = candidate.plan.origins
            if names := self._tied_columns(origins[1:][origins[1:] == origins[:-1]], ~pinned):
                return [not_unique(names, "other values give the same loss")]
        return []

    def _tied_columns(self, rows: Array, columns: Array) -> str:
        """Those of the columns, and the intercept, that some combination of them cancels on these rows."""
        names = np.append(np.array(self.dims, object)[columns], ["the intercept"] * self.fit_intercept)
        if not columns.any():
            return "" if len(rows) else ", ".join(names)
        stride = 1 + len(rows) // (4 * len(names) + 40)
        for some in [rows[::stride]] * (stride > 1) + [rows]:
            design = np.ones((len(names), len(some)))
            design[: columns.sum()] = self.ambiguity_set.samples[some][:, : len(columns)][:, columns].T
            basis = whitening(design)
            if basis.shape[1] == len(names):
                return ""
        # A parameter is determined if its axis lies in the span of the rows.
        spanned = np.einsum("ij,ij->i", basis, design @ (design.T @ basis))
        tied = names[spanned < 1 - 1e-6]
        return ", ".join(tied[:12]) + (f" and {len(tied) - 12} more" if len(tied) > 12 else "")

    def _store_samples(self, samples: Array) -> None:
        samples.flags.writeable = False
        store(self, samples=samples)
