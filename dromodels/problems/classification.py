"""Adversarial training of linear classifiers (Birrell and Shen), solved exactly."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_choice, as_flag, as_number, require_every_label, store
from dromodels.interfaces import Candidate, Decision, LossSizes
from dromodels.labels import read_response, read_table
from dromodels.losses.logistic_loss import LogisticLoss, SampledLogistic
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampling import blocks
from dromodels.losses.softmax import SoftmaxLoss, is_exact
from dromodels.problems.base import Labels
from dromodels.problems.coefficient_bounds import CoefficientBound, classification_bound
from dromodels.problems.linear import LinearModel, variables
from dromodels.problems.presolve.loose_limits import LOOSE, some_samples
from dromodels.problems.presolve.variants import with_fields
from dromodels.routes.classes import HasClasses
from dromodels.routes.dual_cuts import SMALL_LOSS
from dromodels.solvers.structured.linear_algebra import whitening
from dromodels.solvers.structured.margins import LogisticLink, Margins, TwoPieceLink
from dromodels.sparsity import Matrix, with_rows_scaled

MOST_CLASSES = 100
# The structured solver's measured peak memory for each sample and each class beyond two.
_BYTES_A_CLASS = 300
_BYTES_A_CLASS_UNDER_HINGE = 1000
_BYTES_A_CLASS_WITHOUT_EXACT_MOVES = 3000
# Sizing blocks for this many coefficients gives each 8,192 rows, more than any model has coefficients.
_BLOCK_WIDTH = 32
# Solvers stop with about this loss where it can be brought to 0.
_NO_LOSS = 1e-9
# A class that the fit gives less than about 1e-7 is as good as ruled out: solvers stop pushing it at about that.
_LEAST_LOG_PROBABILITY = -16


@dataclass(frozen=True, eq=False, repr=False)
class Classification(LinearModel, HasClasses):
    """min over coef and intercept of the worst-case hinge or logistic loss. Labels never move.

    The larger of two labels is the positive class. With more, `coef` has one row a class, the rows sum
    to 0, and hinge loss is Crammer and Singer's. `coef_bound` bounds the 2-norm of all of `coef`.
    `classes` lists the classes, if some of them are not in y.
    """

    x: Any
    y: Any
    _: KW_ONLY
    loss_function: str
    ambiguity: Ball
    coef_bound: float | None = None
    fit_intercept: bool = True
    weights: Any = None
    support: Support | None = None
    labels: Labels = field(default_factory=Labels)
    samples: Matrix = field(init=False)
    classes: Any = None
    codes: Array = field(init=False)

    def __post_init__(self) -> None:
        as_choice("loss_function", self.loss_function, ["hinge", "logistic"])
        if self.coef_bound is not None:
            store(self, coef_bound=as_number("coef_bound", self.coef_bound, 0, strict=True))
        y, given = read_response(self.y, read_table("x", self.x, by_row=[self.y, self.weights], keep_sparse=True))
        x = given.values
        if not x.shape[1]:
            raise InputError("x has no columns. Give at least one feature.")
        classes, codes = encoded(y.cells, x.shape[0], self.classes)
        self._store_samples(x)
        store(self, y=classes[codes], classes=classes, codes=codes)
        store(self, fit_intercept=as_flag("fit_intercept", self.fit_intercept))
        self._finish(x, given)

    def _store_samples(self, samples: Matrix) -> None:
        super()._store_samples(samples)
        store(self, x=samples)

    def _is_penalised(self, ball: WassersteinBall) -> bool:
        is_free_hinge = self._is_binary and not self._is_logistic and self.coef_bound is None
        return is_free_hinge and (ball.order == 1 or ball.radius == 0)

    def _ambiguity_set(self) -> AmbiguitySet:
        return AmbiguitySet.around(
            self.samples, self.ambiguity, self.weights, self.support, names=self.dims, classes=self.y
        )

    @property
    def _is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def _is_logistic(self) -> bool:
        return self.loss_function == "logistic"

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        by_class = () if self._is_binary else (self.classes.tolist(),)
        return {"coef": (*by_class, self.dims), "intercept": by_class}

    @property
    def goal(self) -> str:
        return f"Separate {len(self.classes)} classes linearly, with the least worst-case {self.loss_function} loss."

    def loss_of(self, decision: Decision) -> Loss:
        leads = self._binary_leads(decision) if self._is_binary else self._leads(decision)
        if not self._is_logistic:
            return MaxAffineLoss((leads,))
        return LogisticLoss((leads,)) if self._is_binary else SoftmaxLoss((leads,))

    @property
    def _required_margin(self) -> float:
        """What is added to each other class's lead over a sample's own."""
        return 0.0 if self._is_logistic else 1.0

    def _binary_leads(self, decision: Decision) -> Pieces:
        """The score is the prediction. Each sample has the piece 0, and the other class's lead."""
        margin = self._required_margin
        term = Pieces.of_score(decision["coef"], decision["intercept"], (0, 1, -1), (0.0, margin, margin))
        term = term.named("prediction", "zero", "negative_class", "positive_class")
        return replace(term, offered=np.array([np.zeros_like(self.codes), 1 + self.codes]))

    def _leads(self, decision: Decision) -> Pieces:
        """A score is the difference of two classes' predictions. Piece (y, k) is class k's lead over y."""
        count = len(self.classes)
        first, second = np.triu_indices(count, 1)
        score_of = np.zeros((count, count), int)
        score_of[first, second] = score_of[second, first] = np.arange(len(first))
        factors = np.zeros((count, count))
        factors[first, second] = 1
        factors[second, first] = -1
        return Pieces(
            directions=decision["coef"][second] - decision["coef"][first],
            offsets=decision["intercept"][second] - decision["intercept"][first],
            columns=np.arange(len(self.dims)),
            score_of=score_of.ravel(),
            factors=factors.ravel(),
            constants=self._required_margin * np.abs(factors).ravel(),
            offered=self.codes * count + np.arange(count)[:, None],
            names=[f"{rival}_over_{own}" for own, rival in itertools.product(self.classes, repeat=2)],
        )

    def _score_derivatives(self) -> Array:
        if self._is_binary:
            return np.ones((1, 1))
        first, second = np.triu_indices(len(self.classes), 1)
        axes = np.eye(len(self.classes))
        return axes[second] - axes[first]

    def declare(self, model: Any) -> Decision:
        from dromodels.models.cones import ConeWriter
        from dromodels.models.declaring import constraints

        axes = self.axes
        coef = variables(model, "coef", *axes["coef"], doc="the features' coefficients")
        intercept = np.zeros(coef.shape[:-1])[()]
        if self.fit_intercept:
            intercept = variables(model, "intercept", *axes["intercept"], doc="the intercept")
        if not self._is_binary:
            totals = list(coef.sum(axis=0))
            if self.fit_intercept:
                totals.append(intercept.sum())

            @constraints(model, range(len(totals)))
            def sums_to_zero(j: int) -> Any:
                """only differences between classes count"""
                return totals[j] == 0

        if self.coef_bound:
            cones = ConeWriter(model, "coef", [0], doc="the 2-norm of coef")
            cones.at(0).second_order("bound", self.coef_bound, *coef.flat)
        return {"coef": coef, "intercept": intercept}

    def feasible(self, decision: Decision) -> Decision:
        length = np.linalg.norm(decision["coef"])
        if self.coef_bound and length > self.coef_bound:
            return {name: part * (self.coef_bound / length) for name, part in decision.items()}
        return decision

    def _coefficient_bound(self, coef: Array, upper: float) -> CoefficientBound | None:
        return classification_bound(self, coef, upper)

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        """Where the worst case is only bounded, no plan is balanced at the decision. It is at its own best fit."""
        if sampled_loss.why_inexact() is None:
            return super().lower_bounds(sampled_loss, plan, decision, upper, deadline)
        fit = self._fit_to(plan, deadline)
        refitted = self.loss_of(fit).on(self.ambiguity_set)
        bounds = super().lower_bounds(refitted, refitted.with_tangent_cuts(plan), fit, upper, deadline)
        return iter([next((bound for bound in bounds if bound > 0), 0.0)])

    def _fit_to(self, plan: TransportPlan, deadline: Deadline) -> Decision:
        """The best decision if the plan were the truth."""
        from dromodels.solvers.structured.classes import solve_classes

        points = plan.points(self.samples)
        certain = AmbiguitySet.around(points, WassersteinBall(0), plan.mass)
        margins = replace(self.margins().take(plan.origins), features=points, weights=certain.weights, norm=None)
        theta = solve_classes(margins, self.memberships()[:, plan.origins], certain, deadline).theta
        coef, intercept = np.hsplit(theta, [len(self.dims)])
        return {"coef": coef, "intercept": intercept.sum(axis=1)}

    def margins(self) -> Margins:
        signs = 2.0 * self.codes - 1 if self._is_binary else np.ones(len(self.codes))
        return Margins(
            features=with_rows_scaled(self.samples, signs),
            targets=np.full(len(signs), self._required_margin),
            intercept_column=signs if self.fit_intercept else None,
            weights=self.ambiguity_set.weights,
            link=LogisticLink() if self._is_logistic else TwoPieceLink(0.0, 1.0),
            norm=self._norm(),
            coef_bound=self.coef_bound,
        )

    @property
    def has_one_margin(self) -> bool:
        return self._is_binary

    @property
    def _n_vectors(self) -> int:
        return len(self.classes) - 1

    def memberships(self) -> Array:
        return np.arange(len(self.classes))[:, None] == self.codes

    def move_directions(self, direction: Array) -> tuple[Array, Array]:
        return np.array([-direction[:-1], direction[:-1]]), self.codes[self.ambiguity_set.active]

    @property
    def observed_y(self) -> Array:
        return self.y

    @property
    def strata(self) -> Array:
        return self.codes

    def _sample_fields(self, table: Any, **others: Any) -> dict[str, Any]:
        return super()._sample_fields(table) | {"classes": self.classes}

    def without_loose_constraints(self) -> Self:
        """The bound is loose if coefficients within it can reach margins far beyond 1."""
        if self.coef_bound is None or self.coef_bound * np.abs(some_samples(self.ambiguity_set)).max() <= LOOSE:
            return self
        return with_fields(self, coef_bound=None)

    def gap_size(self, sizes: LossSizes) -> float:
        """Rounding plays no part, so that huge coefficients cannot pass for a large loss."""
        return max(sizes.mean_size, SMALL_LOSS)

    def _merges_rows(self) -> bool:
        return False

    def solver_bytes(self) -> int:
        per_class = _BYTES_A_CLASS_UNDER_HINGE
        if self._is_logistic:
            per_class = _BYTES_A_CLASS if is_exact(self.ambiguity_set) else _BYTES_A_CLASS_WITHOUT_EXACT_MOVES
        return super().solver_bytes() + per_class * (len(self.classes) - 2)

    def advice(self) -> str | None:
        if self.coef_bound is not None:
            return None
        return "The classes may be nearly separable, so that far larger coefficients do better. Set coef_bound."

    def caveats(self, sampled_loss: SampledLoss, candidate: Candidate) -> list[str]:
        notes = super().caveats(sampled_loss, replace(candidate, is_tidy=False))
        if self.coef_bound is not None or self.ambiguity_set.transport_stage.has_endless_moves:
            return notes
        remedy = "Set coef_bound to get a definite fit."
        if sampled_loss.losses[self.ambiguity_set.destinations].max() < _NO_LOSS:
            outcome = "logistic loss has no minimiser" if self._is_logistic else "many fits have zero loss"
            notes.append(f"The classes are separable, so {outcome}. {remedy}")
        elif self._is_partly_separable(sampled_loss):
            notes.append(f"Some samples are separable from a class, so logistic loss has no minimiser. {remedy}")
        return notes

    def _is_partly_separable(self, sampled_loss: SampledLoss) -> bool:
        """Whether some direction of the coefficients affects only pieces that have no weight left."""
        stage = self.ambiguity_set.transport_stage
        if not isinstance(sampled_loss, SampledLogistic) or isinstance(stage, NormTransport):
            return False
        (term,) = sampled_loss.loss.terms
        rows = self.ambiguity_set.destinations
        log_probabilities = (sampled_loss.piece_values[0] - sampled_loss.losses)[:, rows]
        has_weight = log_probabilities > _LEAST_LOG_PROBABILITY
        is_constant = term.factors[term.offered[:, rows]] == 0
        if (has_weight | is_constant).all():
            return False
        return self._rank(term, has_weight) < self._rank(term, np.ones_like(has_weight))

    def _rank(self, term: Pieces, is_counted: Array) -> int:
        """How many directions of the coefficients affect the pieces that count, given by slot and sample."""
        rows = self.ambiguity_set.destinations
        derivatives = term.derivatives(self._score_derivatives())
        width = len(self.dims) + 1 if self.fit_intercept else len(self.dims)
        size = derivatives.shape[1] * width
        # A triangular factor stands for the samples so far, since all their rows together can take gigabytes.
        triangle: Any = np.zeros((0, size))
        for block in blocks(len(rows), _BLOCK_WIDTH * len(is_counted)):
            points = np.c_[self.samples[rows[block]], np.ones(len(rows[block]))][:, :width]
            design = derivatives[term.offered[:, rows[block]]][..., None] * points[:, None, :]
            triangle = np.linalg.qr(np.vstack([triangle, design[is_counted[:, block]].reshape(-1, size)]), mode="r")
        return whitening(triangle.T).shape[1]


def encoded(labels: Any, count: int, known: Any) -> tuple[Array, Array]:
    """The sorted classes, and each sample's place among them."""
    labels = np.asarray(labels)
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    if labels.shape != (count,):
        raise InputError(f"y has shape {labels.shape}, but needs {count} labels: one for each row of x.")
    require_every_label(labels)
    try:
        classes = np.unique(labels if known is None else known)
    except TypeError:
        raise InputError("y mixes text and numbers. Use one kind of label.") from None
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}. Classification needs at least two.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"y has {len(classes)} classes, and the limit is {MOST_CLASSES}. Is it a regression target?")
    if known is not None:
        _require_known(labels, classes)
    return classes, np.searchsorted(classes, labels)


def _require_known(labels: Array, classes: Array) -> None:
    is_known = np.isin(labels, classes)
    if not is_known.all():
        row = int(is_known.argmin())
        raise InputError(
            f"y at row {row} is {labels.tolist()[row]!r}, which is not one of the classes {classes.tolist()}."
        )
