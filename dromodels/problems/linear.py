"""What the problems that fit a linear function of the samples have in common."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport, NoTransport
from dromodels.certificate.bounds import closed_gap
from dromodels.certificate.minorant import LinearMinorant, without_negligible_mass
from dromodels.certificate.rebalancing import alternatives, rebalanced
from dromodels.convex.norms import Norm
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, store
from dromodels.interfaces import Candidate, Decision
from dromodels.losses.growth import is_subquadratic
from dromodels.losses.loss import SampledLoss
from dromodels.losses.pieces import entries
from dromodels.problems.base import ReadyProblem
from dromodels.problems.coefficient_bounds import CoefficientBound
from dromodels.problems.presolve.offsets import Shift, shifted
from dromodels.problems.presolve.variants import with_ambiguity_set
from dromodels.problems.uniqueness import COLLINEAR, not_unique, tied_columns
from dromodels.routes.dual_cuts import HasPredictions
from dromodels.routes.margins import HasMargins
from dromodels.solvers.structured.penalty_rows import system_size
from dromodels.sparsity import Matrix, cells_per_row, dense, is_sparse

# Each Newton step factors a dense matrix of this size.
MOST_PARAMETERS = 5000
# The structured solvers' measured peak memory for each sample, and for each of its columns.
_BYTES_A_SAMPLE = 450
_BYTES_A_COLUMN = 40
_BYTES_A_COLUMN_WHEN_MERGING = 10
# Interior-point solvers leave about these shares of a sample on pieces where it does not belong.
_NEGLIGIBLE_SHARES = (1e-10, 1e-8, 1e-6)


def variables(model: Any, name: str, *axes: Sequence[Any], doc: str, **options: Any) -> Any:
    """Add a variable with these labels to the model, and return its entries as an array."""
    import pyomo.environ as pyo

    variable = pyo.Var(*map(list, axes), initialize=0, doc=doc, **options)
    model.add_component(name, variable)
    return entries(variable.values()).reshape(tuple(map(len, axes))) if axes else variable


class MarginProblem(ReadyProblem, HasMargins):
    """The loss is a function of margins that are linear in the samples."""

    @property
    def _n_vectors(self) -> int:
        """How many vectors of coefficients are free."""
        return 1

    def _align(self) -> None:
        super()._align()
        size = self._system_size()
        if size > MOST_PARAMETERS:
            raise InputError(self._why_too_large(size))

    def _system_size(self) -> int:
        """The size of the dense matrix that each Newton step factors, or a bound on it that is within the limit."""
        return len(self.dims) * self._n_vectors

    def _why_too_large(self, size: int) -> str:
        return f"The model has {size:,} coefficients, and the limit is {MOST_PARAMETERS:,}. Use fewer columns."

    def _norm(self) -> Norm | None:
        """The transport norm on the features and then the target."""
        stage = self.ambiguity_set.transport_stage
        if not isinstance(stage, NormTransport):
            return None
        norm = stage.transport.norm
        # Where the samples hold no target, it cannot move.
        return norm if self.ambiguity_set.n_responses else replace(norm, units=np.append(norm.units, 0.0))

    def _keeps_squares_finite(self) -> bool:
        """Whether a square has a finite worst case without the support."""
        transport = self.ambiguity_set.transport
        return transport is None or not is_subquadratic(transport)

    def solver_bytes(self) -> int:
        n_columns = cells_per_row(self.ambiguity_set.samples)
        if self._merges_rows():
            return _BYTES_A_COLUMN_WHEN_MERGING * n_columns
        return _BYTES_A_SAMPLE + _BYTES_A_COLUMN * n_columns

    def _merges_rows(self) -> bool:
        """Whether the problem is a penalised one, whose solver works on few of the rows."""
        ambiguity_set = self.ambiguity_set
        if ambiguity_set.shifts_mass:
            return False
        return isinstance(ambiguity_set.transport_stage, NoTransport) or ambiguity_set.wasserstein_order is not None


class LinearModel(MarginProblem, HasPredictions):
    """Predictions are x @ coef + intercept, and the loss is never negative."""

    fit_intercept = True
    _table_field = "x"
    samples: Matrix

    def _store_samples(self, samples: Matrix) -> None:
        if not is_sparse(samples):
            samples.flags.writeable = False
        store(self, samples=samples)

    def _is_penalised(self, ball: WassersteinBall) -> bool:
        """Whether the worst case under this ball is the plain loss plus a norm of free coefficients."""
        return False

    @property
    def takes_any_shape(self) -> bool:
        """Whether its solver takes wide and sparse tables as they are."""
        ball = self.ambiguity
        return isinstance(ball, WassersteinBall) and self.support is None and self._is_penalised(ball)

    def _align(self) -> None:
        if is_sparse(self.samples) and not self.takes_any_shape:
            self._store_samples(dense(self.samples, "Under this loss, ball and support, x"))
        super()._align()

    def densified(self) -> Self:
        if not is_sparse(self.samples):
            return self
        return with_ambiguity_set(self, samples=dense(self.samples, "For an explicit program, x"))

    def _system_size(self) -> int:
        size = super()._system_size()
        if size <= MOST_PARAMETERS or not self.takes_any_shape:
            return size
        return system_size(self.margins().take(self.ambiguity_set.active))

    def _why_too_large(self, size: int) -> str:
        if not self.takes_any_shape:
            return super()._why_too_large(size)
        return (
            f"Each step of this fit would solve {size:,} dense equations, and the limit is {MOST_PARAMETERS:,}. "
            "There is one for each row of x, or if that is fewer for each column, apart from the levels of one factor "
            "in a sparse x. Use fewer columns."
        )

    def _sample_fields(self, table: Any, **others: Any) -> dict[str, Any]:
        if not isinstance(table, tuple) or len(table) != 2:
            raise InputError("held_out must be a pair (x, y) for this problem.")
        return super()._sample_fields(table[0], y=table[1])

    def _absorbing(self, offsets: Array) -> Shift | None:
        if not self.fit_intercept:
            return None
        features, response = np.split(offsets, [len(self.dims)])

        def change(decision: Decision) -> Decision:
            return {"intercept": response.sum() - decision["coef"] @ features}

        return Shift(self, shifted(self, offsets), change)

    def _merges_rows(self) -> bool:
        needs_intercept = self.ambiguity_set.wasserstein_order not in (None, 1)
        return super()._merges_rows() and (self.fit_intercept or not needs_intercept)

    @abstractmethod
    def _score_derivatives(self) -> Array:
        """The derivative of each of the loss's scores in each prediction."""

    @abstractmethod
    def _coefficient_bound(self, coef: Array, upper: float) -> CoefficientBound | None:
        """What is proved about the size of optimal coefficients, given that `coef` guarantees `upper`."""

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        yield self._bound(self.minorant(sampled_loss, plan, decision), decision, upper, carefully=False)
        for each in self._variants(sampled_loss, plan, decision, deadline):
            if deadline.passed:
                return
            yield self._bound(self.minorant(sampled_loss, each, decision), decision, upper, carefully=True)

    def _variants(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, deadline: Deadline
    ) -> Iterator[TransportPlan]:
        """The plan; then without its negligible masses; then with the masses that a linear program finds best."""
        yield plan
        for share in _NEGLIGIBLE_SHARES:
            yield without_negligible_mass(plan, share, sampled_loss)
        for copies in alternatives(sampled_loss, plan, sum(np.size(part) for part in decision.values())):
            mixture = rebalanced(self.minorant(sampled_loss, copies, decision), len(plan.mass), deadline)
            if mixture is not None:
                yield mixture

    def minorant(self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision) -> LinearMinorant:
        theta = np.atleast_2d(decision["coef"])
        if self.fit_intercept:
            theta = np.concatenate([theta, np.reshape(decision["intercept"], (-1, 1))], axis=1)
        values = sampled_loss.cut_values(plan)
        derivatives = sampled_loss.cut_derivatives(plan, self._score_derivatives())
        return LinearMinorant(plan, self.ambiguity_set.samples, values, derivatives, theta, len(self.dims))

    def _bound(self, minorant: LinearMinorant, decision: Decision, upper: float, carefully: bool) -> float:
        """The gradient is charged against the coefficients that are proved to be bounded, or else cancelled."""
        n_features = len(self.dims)
        n_parameters = minorant.theta.shape[1]
        enough = upper * (1 - closed_gap())
        best = 0.0
        known = self._coefficient_bound(np.atleast_2d(decision["coef"]), upper)
        if known is not None:
            is_free = np.append(~known.is_bounded, True)[:n_parameters]
            bound = minorant.bound(is_free, lambda gradient: known.greatest_fall(gradient[:, :n_features]), carefully)
            best = max(best, bound)
            if best < enough and self.fit_intercept and known.largest_intercept is not None:
                best = max(
                    best,
                    minorant.bound(np.zeros(n_parameters, bool), partial(known.fall_of_all, minorant.theta), False),
                )
        if best >= enough:
            return best
        return max(best, minorant.bound(np.ones(n_parameters, bool), lambda _: 0.0, carefully))

    def caveats(self, sampled_loss: SampledLoss, candidate: Candidate) -> list[str]:
        """A note if the coefficients are not unique."""
        every_column = np.ones(len(self.dims), bool)
        if self.fixed_vector is None:
            # Moves penalise a coefficient, and a strictly convex norm then singles one value out.
            is_free = self.ambiguity_set.units[: len(self.dims)] == 0
            norm = self._norm()
            is_certain = norm is None or 1 < norm.order < math.inf
        else:
            is_free = ~every_column
            is_certain = True
        # The rows on the kink determine the fit. Too few of them leave a flat direction.
        rows = self._rows_on_kink(candidate)
        flat = "" if rows is None else self._tied_columns(rows, is_free)
        if rows is not None and not flat and is_certain:
            return []
        names = self._tied_columns(self.ambiguity_set.destinations, is_free if is_certain else every_column)
        if names:
            return [not_unique(names, COLLINEAR, is_certain)]
        return [not_unique(flat, "other values give the same loss")] if flat else []

    def _rows_on_kink(self, candidate: Candidate) -> Array | None:
        """Those that have two atoms, if the plan is exact."""
        if not candidate.is_tidy or candidate.plan is None:
            return None
        origins = candidate.plan.origins
        return origins[1:][origins[1:] == origins[:-1]]

    def _tied_columns(self, rows: Array, columns: Array) -> str:
        """Those of the columns, and the intercept, that some combination of them cancels on these rows."""
        return tied_columns(self.ambiguity_set.samples, rows, columns, self.dims, self.fit_intercept)
