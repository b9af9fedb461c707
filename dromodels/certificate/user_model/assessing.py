"""What a point guarantees in a user's model: each block's worst case is recomputed, and each constraint checked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dromodels.certificate.from_multipliers import candidate_of
from dromodels.certificate.user_model.completing import with_best_recourse, with_least_bounds
from dromodels.certificate.user_model.tolerances import Tolerances
from dromodels.certificate.user_model.worst_cases import SolveFixed, worst_case_of
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Request
from dromodels.models.expressions import value_or_nan
from dromodels.models.risk import CVaRData, RiskData, evaluated
from dromodels.models.user_model import CompiledBlock, UserModel
from dromodels.results.solution import TOLERANCE, Solution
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
    worst_cases: dict[RiskData, Solution] = field(default_factory=dict)
    broken: str | None = None


class Assessor:
    """Assessing a point leaves it in the model."""

    def __init__(self, model: UserModel, solve_fixed: SolveFixed) -> None:
        self.solve_fixed = solve_fixed
        self.model = model
        self.compiled = model.compiled
        self.tolerances = Tolerances(model)
        self.compiled.load(self.tolerances.origin)
        self.losses_at_origin = [evaluated(each.statement.loss) for each in model.blocks]
        self.compiled.load(model.program.start)

    def of_outcome(self, outcome: Outcome, deadline: Deadline) -> Assessment:
        x, broken = self._cleaned(outcome)
        if broken is not None:
            return Assessment(x, outcome.solver, broken=broken)
        recourse = with_best_recourse(self.model, x, deadline)
        if recourse is not None:
            polished, broken = self._cleaned(recourse)
            x = polished if broken is None else x

        # Only a block that the objective pushes down is sure to have its threshold and multipliers at their best.
        program = self.model.program
        multipliers: Outcome | None = outcome
        is_pushed = (program.cost != 0) & (outcome.row_duals is not None)
        if any(_needs_solver(each) and not is_pushed[each.column] for each in self.model.blocks):
            multipliers = with_least_bounds(self.model, x, outcome.sizes, deadline.with_grace())
        if multipliers is not None and multipliers.x is not None:
            x = np.where(program.own_columns, multipliers.x, x)
        return self._assessed(x, outcome.solver, multipliers, deadline)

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
        return self._assessed(x, "start", None, deadline)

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

    def _assessed(self, x: Array, solver: str, multipliers: Outcome | None, deadline: Deadline) -> Assessment:
        compiled = self.compiled
        x = x.copy()
        compiled.load(x)
        worst_cases = {}
        scales = {}
        for each, at_origin in zip(self.model.blocks, self.losses_at_origin, strict=True):
            hint = None
            if multipliers is not None and each.has_support:
                hint = candidate_of(each.statement.dual, compiled, multipliers, {})
            request = Request(deadline=deadline.with_grace(), hint=hint)
            found = worst_case_of(each, at_origin, self.solve_fixed, request, find_threshold=multipliers is None)
            if found is None or not math.isfinite(found.solution.upper):
                return Assessment(x, solver, broken=f"the domain of the loss of {each.block.name}")
            worst_cases[each.block] = found.solution
            scales[each.column] = found.scale
            self._set_bound(x, each, found.solution.upper)

        sizes = self.tolerances.changeable_sizes(x, scales)
        broken = self.tolerances.broken_constraint(x, sizes)
        if broken is not None:
            return Assessment(x, solver, broken=broken)
        upper = compiled.sign * value_or_nan(compiled.objective)
        return Assessment(x, solver, upper, self.tolerances.gap_scale(x, sizes), worst_cases)

    def _set_bound(self, x: Array, compiled_block: CompiledBlock, worst_case: float) -> None:
        """Put the worst case into x and into the model, with everything that is defined from it."""
        program = self.model.program
        x[compiled_block.column] = worst_case
        for row, column in compiled_block.definitions:
            x[column] = 0
            x[column] = (program.row_lower[row] - (program.matrix[[row]] @ x)[0]) / program.matrix[row, column]
            x[column] = np.clip(x[column], program.lower[column], program.upper[column])
        for column in (compiled_block.column, *(step.column for step in compiled_block.definitions)):
            self.compiled.variables[column].set_value(float(x[column]), skip_validation=True)
        if isinstance(block := compiled_block.block, CVaRData):
            x[self.compiled.columns.of(block.threshold)] = block.threshold.value


def _needs_solver(compiled_block: CompiledBlock) -> bool:
    """Whether the worst case rests on a threshold, or is much quicker with the multipliers of a support."""
    return isinstance(compiled_block.block, CVaRData) or compiled_block.has_support
