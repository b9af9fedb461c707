"""A loss that the package does not know, and that has no finite list of pieces, is defined here and certified."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.interfaces import Request
from dromodels.losses.c_transform import CTransform, CTransformValue
from dromodels.losses.loss import Approximation, Loss, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.problems.fixed import Fixed
from dromodels.problems.presolved import PresolvedProblem
from dromodels.routes.driver import solve_problem
from tests.helpers import close, wasserstein_distance

SAMPLES = np.random.default_rng(0).normal(size=(12, 1))
CENTRE = 0.4
SQUARES = (SAMPLES[:, 0] - CENTRE) ** 2


@dataclass(frozen=True)
class Squared(Loss):
    """(z − centre)². The score is the residual z − centre."""

    centre: float

    def on(self, ambiguity_set):
        return SampledSquared(self, ambiguity_set)

    def approximation(self, ambiguity_set):
        return Tangents(np.linspace(-4, 4, 9))


class SampledSquared(SampledLoss):
    def residuals(self, points):
        return points[:, 0] - self.loss.centre

    def residuals_at(self, plan):
        return self.residuals(plan.points(self.ambiguity_set.samples))

    def evaluate_samples(self):
        return self.residuals(self.ambiguity_set.samples) ** 2

    def evaluate_moved(self, plan):
        return self.residuals_at(plan) ** 2

    def c_transform_by_norm(self, transport):
        residuals = self.residuals(self.ambiguity_set.samples[self.ambiguity_set.rows])
        return SquaredTransform(self.ambiguity_set, residuals, transport)

    def _touching(self, plan):
        """The residual at which each atom's cut is the tangent."""
        return self.residuals_at(plan) if plan.shares is None else plan.shares[0]

    def cut_values(self, plan):
        touching = self._touching(plan)
        return 2 * touching * self.residuals_at(plan) - touching**2

    def cut_derivatives(self, plan, score_derivatives):
        return 2 * self._touching(plan)[:, None] * score_derivatives


class SquaredTransform(CTransform):
    """For a cost k t²: the maximum of (e + t)² − λ k t² is at t = e / (λk − 1)."""

    def __init__(self, ambiguity_set, residuals, transport):
        super().__init__(ambiguity_set)
        self.residuals = residuals
        self.unit_cost = float(transport.cost(np.array(1.0)))
        self.lowest_price = (1 + 1e-9) / self.unit_cost

    def _moves(self, price):
        return self.residuals / (price * self.unit_cost - 1)

    def at(self, price):
        if price < self.lowest_price:
            return CTransformValue(price, np.full(len(self.residuals), np.inf))
        moves = self._moves(price)
        costs = self.unit_cost * moves**2
        return CTransformValue(price, (self.residuals + moves) ** 2 - price * costs, costs)

    def steps(self, value):
        return self._moves(value.price)[None, :]

    def plan(self, atoms):
        rows = self.ambiguity_set.rows[atoms.samples]
        return TransportPlan(rows, rows, atoms.mass, atoms.choices, Moves.dense(atoms.steps.T))


@dataclass(frozen=True)
class Tangents(Approximation):
    """Pieces on demand: the tangents at the residuals that atoms have reached so far."""

    residuals: np.ndarray
    note = "The dual holds tangents."

    def of(self, loss):
        return MaxAffineLoss((Pieces.of_score([1.0], -loss.centre, 2 * self.residuals, -(self.residuals**2)),))

    def near(self, sampled_loss, plan, *, is_final):
        return Tangents(np.union1d(self.residuals, sampled_loss.residuals_at(plan)))

    def true_cuts(self, sampled_loss, plan):
        plan = TransportPlan(**vars(plan) | {"shares": self.residuals[plan.slots]})
        return plan, plan.mass * (sampled_loss.losses_at(plan) - sampled_loss.cut_values(plan))

    def refined(self, sampled_loss, plan, errors):
        return self.near(sampled_loss, plan.take(errors > 0.01 * errors.max()), is_final=False)


def worst_case(ball, loss=None, **options):
    ambiguity_set = AmbiguitySet.around(SAMPLES, ball, **options)
    return solve_problem(Fixed(loss or Squared(CENTRE), ambiguity_set), Request(solver="structured"))


def kl_dual(values_at, radius, lowest_price):
    """(10) of Birrell and Shen, by a search over the price."""

    def objective(price):
        return price * (radius + logsumexp(values_at(price) / price, b=1 / len(SAMPLES)))

    return minimize_scalar(objective, bounds=(lowest_price, 100), options={"xatol": 1e-10}).fun


@pytest.mark.parametrize("radius", [1e-4, 0.3, 50])
def test_order_2_adds_the_radius_to_the_root_mean_square(radius):
    solution = worst_case(dm.WassersteinBall(radius, order=2))
    assert solution.status == "optimal"
    assert solution.value == close((np.sqrt(SQUARES.mean()) + radius) ** 2, 1e-9)
    assert wasserstein_distance(solution.distribution, SAMPLES, 2, 2) == close(radius)


def test_a_divergence_ball_needs_only_its_values():
    solution = worst_case(dm.DivergenceBall(0.2, dm.KL()))
    assert solution.status == "optimal"
    assert solution.value == close(kl_dual(lambda price: SQUARES, 0.2, 1e-3))


def test_a_cost_matrix_needs_only_its_values():
    # Every move costs 1, so the budget takes that much mass from the lowest loss to the highest.
    solution = worst_case(dm.TransportBall(0.05, dm.MatrixCost(1 - np.eye(len(SAMPLES)))))
    assert solution.status == "optimal"
    assert solution.value == close(SQUARES.mean() + 0.05 * np.ptp(SQUARES), 1e-9)


def test_reweighting_composes_with_its_c_transform():
    solution = worst_case(dm.RegularizedBall(0.2, dm.KL(), dm.SoftBallCost(0, dm.PowerPenalty())))
    assert solution.status == "optimal"
    assert solution.value == close(kl_dual(lambda price: SQUARES * price / (price - 1), 0.2, 1.001))


def test_a_support_that_it_ignores_leaves_true_bounds():
    box = dm.Box(SAMPLES.min(), SAMPLES.max())
    solution = worst_case(dm.WassersteinBall(0.3, order=2), support=box)
    assert solution.status == "feasible"
    assert solution.upper == close((np.sqrt(SQUARES.mean()) + 0.3) ** 2, 1e-9)
    assert SQUARES.mean() < solution.distribution.expected_loss < solution.upper
    assert SAMPLES.min() <= solution.distribution.points.min() < solution.distribution.points.max() <= SAMPLES.max()


@dataclass(frozen=True, eq=False)
class RobustMean(PresolvedProblem):
    """The centre in [−1, 1] with the least worst-case squared error."""

    ambiguity_set: AmbiguitySet
    columns = None

    @property
    def axes(self):
        return {"centre": ()}

    def declare(self, model):
        model.centre = pyo.Var(bounds=(-1, 1), initialize=0)
        return {"centre": model.centre}

    def loss_of(self, decision):
        return Squared(decision["centre"])

    def lower_bounds(self, sampled_loss, plan, decision, upper, deadline):
        slope = plan.mass @ sampled_loss.cut_derivatives(plan, np.array([[-1.0]]))[:, 0]
        yield plan.mass @ sampled_loss.cut_values(plan) - abs(slope) - slope * decision["centre"]


def test_pieces_on_demand_give_a_certified_decision():
    solution = solve_problem(RobustMean(AmbiguitySet.around(SAMPLES, dm.WassersteinBall(0.1, order=2))), Request())
    assert solution.status == "optimal", solution
    assert solution.value == close((SAMPLES.std() + 0.1) ** 2)
    assert solution.decision["centre"] == close(SAMPLES.mean(), 2e-3)
