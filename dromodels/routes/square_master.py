"""The master of the cutting planes for a squared loss: the decision that does best against a few distributions.

Each round adds the worst case at the master's decision. The multipliers of the cuts mix those distributions into one,
which lies in the ball and gives the certificate its lower bound. The master's size does not depend on the samples'.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.transport_plan import TransportPlan, mixture
from dromodels.certificate.bounds import closed_gap
from dromodels.controls import report_round
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, Request, SampledProblem
from dromodels.losses.loss import SampledLoss
from dromodels.losses.square_moments import root_mean_square_rows
from dromodels.losses.squared import SquaredLoss
from dromodels.models.compiling import Compiled
from dromodels.models.cones import ROTATED_EXPONENT, ConeWriter
from dromodels.models.layout import Dot
from dromodels.routes.stated_dual import values_of
from dromodels.solvers.conic.backends import outcomes
from dromodels.solvers.structured.attack import worst_plan

# Cuts converge in about ten rounds where the worst case is smooth in the decision, and slowly at the kinks of a norm.
_MOST_ROUNDS = 40
# An attack is not quite the worst case, so cuts from attacks stop at this gap.
_GAP_OF_ATTACKS = 1e-3
# A cut with less than this share is what an interior-point solver left over.
_NEGLIGIBLE_SHARE = 1e-9


class _Master:
    """The loss is divided by `size`, so that its squares are near 1 in any units."""

    def __init__(self, problem: SampledProblem, size: float) -> None:
        self.problem = problem
        self.size = size
        self.plans: list[TransportPlan] = []
        model = self.model = pyo.ConcreteModel("master")
        self.variables = problem.declare(model)
        loss = problem.loss_of(self.variables)
        assert isinstance(loss, SquaredLoss)
        (self.square,) = loss.squares
        model.risk = pyo.Block()
        model.risk.bound = pyo.Var(initialize=0)
        model.risk.cuts = pyo.ConstraintList()
        model.worst_case = pyo.Objective(expr=model.risk.bound)

    def add(self, plan: TransportPlan) -> None:
        risk = self.model.risk
        score = self.square.score
        affine = self.square.affine
        points = plan.points(self.problem.ambiguity_set.samples)
        rows = root_mean_square_rows(points[:, score.columns], plan.mass) / math.sqrt(self.size)
        cones = ConeWriter(risk, f"cut{len(self.plans)}", [0]).at(0)
        root = cones.variable("root")
        square = cones.variable("square")
        cones.second_order("norm", root, *map(_with_intercept(score), rows.tolist()))
        cones.power("cone", square, 1.0, root, ROTATED_EXPONENT)
        means = np.append(plan.mass @ points[:, affine.columns], 1.0) / self.size
        risk.cuts.add(square + _with_intercept(affine)(means.tolist()) <= risk.bound)
        self.plans.append(plan)

    def solve(self, deadline: Deadline) -> tuple[Candidate, float] | None:
        """The decision with the mixture of the cuts, and the master's value."""
        compiled = Compiled(self.model, [self.model.risk])
        found = outcomes(replace(compiled.program, needs_bound=False), "auto", deadline)
        outcome = next((each for each in found if each.row_duals is not None), None)
        if outcome is None or outcome.x is None:
            return None
        compiled.load(outcome.x)
        plan = _mixed(self.plans, compiled.multipliers(outcome, self.model.risk.cuts))
        decision = self.problem.feasible(values_of(self.variables))
        return Candidate(decision, outcome.solver, plan, heeds_support=True), self.size * self.model.risk.bound.value


def _with_intercept(piece: Any) -> Dot:
    return Dot([*piece.directions[0], *piece.intercepts()])


def _mixed(plans: Sequence[TransportPlan], shares: Array) -> TransportPlan:
    kept = np.flatnonzero(shares >= _NEGLIGIBLE_SHARE * shares.max())
    return mixture([plans[number] for number in kept.tolist()], shares[kept] / shares[kept].sum())


def _worst_case(
    problem: SampledProblem, decision: Decision, deadline: Deadline
) -> tuple[SampledLoss, TransportPlan, float]:
    sampled_loss = problem.loss_of(decision).on(problem.ambiguity_set)
    plan = worst_plan(sampled_loss, deadline)
    return sampled_loss, plan, float(plan.mass @ sampled_loss.losses_at(plan))


def cut_candidates(problem: SampledProblem, request: Request) -> Iterator[Candidate]:
    """One candidate: the best decision that was met, with the best mixture."""
    deadline = request.deadline
    start = problem.zero_decision() if request.earlier is None else request.earlier.decision
    best = problem.feasible(start)
    sampled_loss, plan, upper = _worst_case(problem, best, deadline)
    if not math.isfinite(upper):
        return
    is_exact = problem.ambiguity_set.support is None or sampled_loss.c_transform_within_support() is not None
    master = _Master(problem, max(abs(upper), sampled_loss.size) or 1.0)
    candidate = Candidate(best, "structured", plan, heeds_support=True)
    lower = -math.inf
    for _ in range(_MOST_ROUNDS):
        master.add(plan)
        solved = None if deadline.passed else master.solve(deadline)
        if solved is None:
            break
        latest, bound = solved
        # More cuts cannot lower the master's value, so a lower one was solved badly.
        if bound > lower:
            candidate = latest
            lower = bound
        sampled_loss, plan, value = _worst_case(problem, latest.decision, deadline)
        if value < upper:
            best = latest.decision
            upper = value
        report_round(lower, upper)
        if not upper - lower > (closed_gap() if is_exact else _GAP_OF_ATTACKS) * max(abs(upper), sampled_loss.size):
            break
    yield replace(candidate, decision=best)
