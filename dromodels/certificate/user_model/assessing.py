"""What a point guarantees in a user's model: each block's worst case is recomputed, and each constraint checked."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dromodels.certificate.user_model.completing import with_best_recourse
from dromodels.certificate.user_model.tolerances import Tolerances
from dromodels.certificate.user_model.worst_cases import SolveFixed, WorstCase, closed_worst_case, worst_case_of
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.models.expressions import value_or_nan
from dromodels.models.risk import RiskData
from dromodels.models.user_model import CompiledBlock, UserModel
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.blocks.affine_terms import AffineTerms
from dromodels.solvers.conic.implied_bounds import implied_bounds
from dromodels.solvers.conic.program import Outcome
from dromodels.solvers.conic.residuals import snapped

# Distances from a bound, in the solver's units, within which a value may be noise. The likeliest comes first.
_NOISE_LEVELS = (1e-8, 0.0, 1e-6)


@dataclass(frozen=True, eq=False)
class Assessment:
    """`upper` is the minimised objective that x guarantees. It is infinite if x breaks the constraint `broken`."""

    x: Array
    solver: str
    upper: float = math.inf
    scale: float = 0.0
    worst_cases: dict[RiskData, WorstCase] = field(default_factory=dict)
    broken: str | None = None


class Assessor:
    """Assessing a point leaves it in the model."""

    def __init__(self, model: UserModel, solve_fixed: SolveFixed) -> None:
        self.solve_fixed = solve_fixed
        self.model = model
        self.compiled = model.compiled
        self.tolerances = Tolerances(model)
        origin = self.tolerances.origin.copy()
        self.compiled.load(origin)
        # A loss that holds another block's bound must wait for that, so it cannot be assessed along with the rest.
        self.affine_terms = AffineTerms([each.term for each in model.blocks], len(origin), self.tolerances.is_derived)
        known = self.affine_terms.worst_cases(origin)
        self.losses_at_origin = []
        for number, each in enumerate(model.blocks):
            each.put_nonlinear_losses(origin)
            found = known.get(number) or each.term.loss_at(origin).on(each.term.ambiguity_set)
            self.losses_at_origin.append(found.losses)
        self.compiled.load(model.program.start)

    def of_outcome(self, outcome: Outcome, deadline: Deadline) -> Assessment:
        x, broken = self._cleaned(outcome)
        if broken is not None:
            return Assessment(x, outcome.solver, broken=broken)
        recourse = with_best_recourse(self.model, x, deadline)
        if recourse is not None:
            polished, broken = self._cleaned(recourse)
            x = polished if broken is None else x
        return self._assessed(x, outcome.solver, deadline, outcome.block_multipliers)

    def of_start(self, deadline: Deadline) -> Assessment | None:
        """The plan that the model held before the solve, if it held one. Bounds and what they define may be stale."""
        program = self.model.program
        is_given = self.model.is_decision & ~self.tolerances.is_derived
        if np.isnan(program.start[is_given]).any():
            return None
        x = np.nan_to_num(program.start)
        if (np.abs(x - np.round(x))[program.integer] > TOLERANCE).any():
            return None
        x[program.integer] = np.round(x[program.integer])
        if self._broken_apart_from_bounds(x) is not None:
            return None
        return self._assessed(x, "start", deadline, {})

    def _cleaned(self, outcome: Outcome) -> tuple[Array, str | None]:
        """The first reading of the solver's point that meets the constraints; or else one that it breaks."""
        for x in self._readings(outcome):
            broken = self._broken_apart_from_bounds(x)
            if broken is None:
                break
        return x, broken

    def _readings(self, outcome: Outcome) -> Iterator[Array]:
        program = self.model.program
        for noise in _NOISE_LEVELS:
            x = snapped(program, outcome, noise)
            yield x
            yield np.clip(x, *implied_bounds(program.fixing(program.integer, x)))

    def _broken_apart_from_bounds(self, x: Array) -> str | None:
        self.compiled.load(x)
        return self.tolerances.broken_constraint(x, np.abs(x - self.tolerances.origin), with_bounds=False)

    def _assessed(self, x: Array, solver: str, deadline: Deadline, multipliers: Mapping[int, Any]) -> Assessment:
        compiled = self.compiled
        x = x.copy()
        compiled.load(x)
        worst_cases = {}
        scales = {}
        known = self.affine_terms.worst_cases(x)
        for number, (each, at_origin) in enumerate(zip(self.model.blocks, self.losses_at_origin, strict=True)):
            found: WorstCase | None
            if number in known:
                found = closed_worst_case(each, x, at_origin, self.solve_fixed, known[number])
            else:
                each.put_nonlinear_losses(x)
                given = multipliers.get(each.column)
                found = worst_case_of(each, x, at_origin, self.solve_fixed, deadline.with_grace(), given)
            if found is None or not math.isfinite(found.upper):
                return Assessment(x, solver, broken=f"the domain of the loss of {each.block.name}")
            worst_cases[each.block] = found
            scales[each.column] = found.scale
            self._set_bound(x, each, found)

        sizes = self.tolerances.changeable_sizes(x, scales)
        broken = self.tolerances.broken_constraint(x, sizes)
        if broken is not None:
            return Assessment(x, solver, broken=broken)
        upper = compiled.sign * value_or_nan(compiled.objective)
        return Assessment(x, solver, upper, self.tolerances.gap_scale(x, sizes), worst_cases)

    def _set_bound(self, x: Array, compiled_block: CompiledBlock, worst_case: WorstCase) -> None:
        """Put the worst case into x and into the model, with everything that is defined from it."""
        program = self.model.program
        x[compiled_block.column] = worst_case.upper
        for row, column in compiled_block.definitions:
            x[column] = 0
            x[column] = (program.row_lower[row] - (program.matrix[[row]] @ x)[0]) / program.matrix[row, column]
            x[column] = np.clip(x[column], program.lower[column], program.upper[column])
        for column in (compiled_block.column, *(step.column for step in compiled_block.definitions)):
            self.compiled.variables[column].set_value(float(x[column]), skip_validation=True)
        if (threshold := compiled_block.term.threshold) is not None:
            x[threshold] = worst_case.threshold
            self.compiled.variables[threshold].set_value(worst_case.threshold, skip_validation=True)
