"""The iteration. The terms' slopes y and the side constraints' duals ωz are optimal if

    c + Hv − Aᵀy − ω Gᵀz = 0,

and each part's slacks and duals are complementary. Newton's equations are factored once for two directions: the
predictor, which aims at complementarity 0, and the corrector, which aims at the central path.
"""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.mehrotra.constraints import Cone, Constraint
from dromodels.solvers.structured.mehrotra.designs import Design, with_bound
from dromodels.solvers.structured.mehrotra.terms import Aim, Change, Part, PerProgram, Steps, Term
from dromodels.solvers.structured.newton import NewtonMethod

# A step stops short of the boundary by the share of the way to which μ has fallen, within these limits.
_LEAST_SHORTFALL = 1e-6
_MOST_SHORTFALL = 0.01
# An iterate that nears a cone's curved boundary too soon can only creep along it, and loses digits there. So with cones
# every step keeps the greater distance, and once μ has fallen by the first factor, σ is at least the second.
_LATE_PHASE = 1e-5
_LEAST_LATE_CENTRING = 0.1
# The corrector's second-order term misleads where the predictor was cut short. It is damped if the product of the
# predictor's two steps is below this.
_SHORT_PREDICTOR = 0.2
# With μ this far below its target, further steps will not remove what is left of the dual residual.
_STALLED = 1e-4
# The infeasibility of curved terms may end at this many times the final μ.
_FINAL_INFEASIBILITY = 10
# Once no more than this share of a batch is still running, it pays to leave the others out.
_RUNNING_SHARE = 0.7
# Up to this reduction of μ, no design loses enough digits to need refinement.
_ROUGH_REDUCTION = 1e-7


class Program(NamedTuple):
    """The terms take the design's rows in turn. The Hessian H covers only the design's coordinates."""

    design: Design
    terms: Sequence[Term]
    cost: Array
    constraints: Sequence[Constraint] = ()
    hessian: Array | None = None


class _Direction(NamedTuple):
    """Δv, and the change of each term and then of each constraint."""

    v: Array
    changes: list[Change]


class _NewtonSystem:
    """Newton's equations at one iterate. The unknowns are Δv, and then Δt for each term that has a bound."""

    def __init__(self, program: Program, v: Array, rows: Sequence[slice], *, refines: bool) -> None:
        self.program = program
        self.refines = refines
        self.rows = rows
        linearised = [term.linearise() for term in program.terms]
        scaling = _stacked([each.scaling for each in linearised])
        head = slice(program.design.n_coordinates)
        self.gradient = np.copy(program.cost)
        self.gradient[head] -= program.design.transposed_times(_stacked([each.slopes for each in linearised]))
        if program.hessian is not None:
            self.gradient[head] += program.hessian @ v[head]

        self.solve = program.design.system(scaling, self._curvature())
        self.bounds = {number: each.bound for number, each in enumerate(linearised) if each.bound is not None}
        for n_unknowns, (number, bound) in enumerate(self.bounds.items(), len(v)):
            no_gradient = np.zeros((n_unknowns, *v.shape[1:]), order="F")
            self.solve = with_bound(self.solve, scaling, rows[number], bound, no_gradient)

    def _curvature(self) -> Array | None:
        """H + ω GᵀW⁻²G."""
        program = self.program
        if program.hessian is None and not program.constraints:
            return None
        curvature = np.zeros((len(program.cost),) * 2)
        if program.hessian is not None:
            curvature[: len(program.hessian), : len(program.hessian)] = program.hessian
        for constraint in program.constraints:
            curvature += constraint.curvature()
        return curvature

    def direction(self, aims: Sequence[Aim | None]) -> _Direction:
        """The corrector has an aim for each term and then for each constraint. The predictor has None."""
        terms = self.program.terms
        constraints = self.program.constraints
        residuals = [term.residuals(aim) for term, aim in zip(terms, aims, strict=False)]
        gradient = self.gradient
        targets = []
        for constraint, aim in zip(constraints, aims[len(terms) :], strict=True):
            targets.append(np.zeros_like(constraint.duals) if aim is None else constraint.target(aim))
            gradient = gradient - constraint.weight * targets[-1] @ constraint.matrix
        gradient = _stacked([gradient, *([residuals[number].bound] for number in self.bounds)])

        solve = self._solve_and_refine if self.refines and aims[0] else self.solve
        change, excess = solve(_stacked([each.rows for each in residuals]), gradient)
        v_change, bound_changes = self._split(change)
        changes = [
            term.change(residuals[number], excess[self.rows[number]], bound_changes.get(number))
            for number, term in enumerate(terms)
        ]
        changes += [each.change(target, v_change) for each, target in zip(constraints, targets, strict=True)]
        return _Direction(v_change, changes)

    def _split(self, change: Array) -> tuple[Array, dict[int, PerProgram]]:
        """Δv, and each Δt by the number of its term."""
        n_variables = len(self.gradient)
        return change[:n_variables], dict(zip(self.bounds, change[n_variables:], strict=True))

    def _solve_and_refine(self, residuals: Array, gradient: Array) -> tuple[Array, Array]:
        change, excess = self.solve(residuals, gradient)
        v_change, bound_changes = self._split(change)
        errors = residuals - excess - self.program.design.times(v_change)
        for number, bound in self.bounds.items():
            errors[self.rows[number]] -= bound.column * bound_changes[number]
        more_change, more_excess = self.solve(errors, np.zeros_like(gradient))
        return change + more_change, excess + more_excess


def _stacked(parts: list) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.zeros(0)])


class MehrotraMethod(NewtonMethod[_Direction, Array]):
    """Starts at v = 0, and stops once μ and the dual residual have fallen by `reduction`.

    The result is v. The program's terms and constraints are left holding their duals.
    """

    max_iterations = 100

    def __init__(self, program: Program, deadline: Deadline, reduction: float) -> None:
        super().__init__(deadline)
        self.program = program
        self.parts: list[Part] = [*program.terms, *program.constraints]
        ends = itertools.accumulate((term.n_rows for term in program.terms), initial=0)
        self.rows = list(itertools.starmap(slice, itertools.pairwise(ends)))
        self.has_cones = any(isinstance(each, Cone) for each in program.constraints)
        self.degree = sum(part.degree for part in self.parts)
        self.reduction = reduction
        self.refines = program.design.needs_refinement and reduction < _ROUGH_REDUCTION

        self.v = np.zeros_like(program.cost)
        self._measure()
        self.initial_mu: PerProgram = self.mu
        # The dual residual is linear, so a step of length α leaves exactly 1 − α of it.
        self.relative_residual: PerProgram = 1.0
        self.is_running: PerProgram = np.True_

    def _measure(self) -> None:
        self.mu = sum(part.gap() for part in self.parts) / self.degree
        self.infeasibility = sum(term.infeasibility for term in self.program.terms) / self.degree

    def direction(self) -> _Direction | None:
        if any(each.is_on_boundary for each in self.program.constraints):
            return None
        system = _NewtonSystem(self.program, self.v, self.rows, refines=self.refines)
        predictor = system.direction([None] * len(self.parts))
        steps = self._step_lengths(predictor, fraction=1.0)
        gap = sum(part.gap_after(change, steps) for part, change in zip(self.parts, predictor.changes, strict=True))
        # σ: the less the predictor achieves, the more the corrector centres.
        centring = np.maximum((gap / self.degree / self.mu) ** 3, self.least_centring())
        damping = np.minimum(steps.primal * steps.dual / _SHORT_PREDICTOR, 1.0)
        return system.direction([Aim(centring * self.mu, damping, change) for change in predictor.changes])

    def least_centring(self) -> float:
        is_late_with_cones = self.has_cones and self.mu < _LATE_PHASE * self.initial_mu
        return _LEAST_LATE_CENTRING if is_late_with_cones else 0.0

    def step(self, direction: _Direction) -> bool:
        steps = self._step_lengths(direction, self._step_fraction())
        if self.v.ndim > 1:
            steps = Steps(steps.primal * self.is_running, steps.dual * self.is_running)
        elif not math.isfinite(direction.v.sum() + steps.primal + steps.dual):
            return False
        self.v += steps.primal * direction.v
        for part, change in zip(self.parts, direction.changes, strict=True):
            part.move(change, steps)
        self.relative_residual *= 1 - steps.dual
        self._measure()
        # A program that has overflowed to NaN stops too.
        self.is_running = ~self.has_converged & (self.mu > _STALLED * self.reduction * self.initial_mu)
        n_running = np.count_nonzero(self.is_running)
        if 0 < n_running <= _RUNNING_SHARE * self.is_running.size:
            self._finish_apart(np.flatnonzero(self.is_running))
            return False
        return bool(n_running)

    def _finish_apart(self, programs: Array) -> None:
        """Solve these programs as a smaller batch."""
        design, terms, cost, *_ = self.program
        program = Program(design.take(programs), [term.take(programs) for term in terms], cost[:, programs])
        rest = MehrotraMethod(program, self.deadline, self.reduction)
        rest.initial_mu = self.initial_mu[programs]
        rest.relative_residual = self.relative_residual[programs]
        self.v[:, programs] += rest.run()
        self.relative_residual[programs] = rest.relative_residual
        for term, taken in zip(terms, program.terms, strict=True):
            term.put(programs, taken)
        self._measure()

    def result(self) -> Array:
        return self.v

    @property
    def has_converged(self) -> PerProgram:
        final_mu = self.reduction * self.initial_mu
        is_feasible = (self.relative_residual <= self.reduction) & (
            self.infeasibility <= _FINAL_INFEASIBILITY * final_mu
        )
        return is_feasible & (self.mu <= final_mu)

    def _step_fraction(self) -> PerProgram:
        if self.has_cones:
            return 1 - _MOST_SHORTFALL
        return 1 - np.minimum(self.mu / self.initial_mu + _LEAST_SHORTFALL, _MOST_SHORTFALL)

    def _step_lengths(self, direction: _Direction, fraction: PerProgram) -> Steps:
        by_part = (
            each.longest_steps(change, fraction) for each, change in zip(self.parts, direction.changes, strict=True)
        )
        steps = reduce(Steps.within, by_part)
        # With H, the dual residual depends on v too, and falls only if both steps are equal.
        return steps if self.program.hessian is None else steps.within(Steps(steps.dual, steps.primal))
