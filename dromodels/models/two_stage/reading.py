"""A second stage as a linear program, whose right-hand sides are affine in the outcome and in the first stage."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array, Expr, InputError
from dromodels.losses.loss import Loss
from dromodels.models.bilinear import ONE, BilinearReader, Copied, NotBilinear
from dromodels.models.convexity import Affine
from dromodels.models.linear_forms import SparseRows
from dromodels.models.loss_reading import LossReading
from dromodels.models.two_stage.stages import Row, Stages
from dromodels.solvers.recourse.loss import RecourseLoss
from dromodels.solvers.recourse.program import RecourseProgram


class NotLinear(Exception):
    """The second stage is no linear program with a fixed matrix. The message names the cause."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RecourseReading(LossReading):
    """A block takes it as its loss. The fields are those of `RecourseLoss.split`."""

    program: RecourseProgram
    rhs: Array
    conditions: Array
    cost_slopes: sparse.csr_array

    def standard_form(self, ambiguity_set: AmbiguitySet) -> Loss:
        return RecourseLoss.split(self.program, self.rhs, self.conditions, self.cost_slopes, ambiguity_set)


def read_recourse(stages: Stages) -> RecourseReading:
    return _Reader(stages).reading()


class _Reader:
    """Each expression becomes a row over (z, 1) for the first stage, and rows over the second stage's variables."""

    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.reader = BilinearReader()
        # The reader numbers variables as it meets them, so the second stage gets the first numbers.
        self.reader.read(sum(stages.variables))
        self.n_recourse = len(stages.variables)

    def reading(self) -> RecourseReading:
        stages = self.stages
        for variable in stages.variables:
            if not variable.is_continuous():
                raise NotLinear(
                    f"the second-stage variable {variable.name} is integer, in {stages.first_row_with(variable).name}"
                )
        matrix = SparseRows()
        sides = []
        conditions = []
        is_equality = []
        for row in stages.rows:
            rest, recourse = self._read_row(row)
            if recourse:
                matrix.add(recourse.keys(), recourse.values())
                sides.append(-rest)
                is_equality.append(row.is_equality)
            else:
                conditions += [rest, -rest] if row.is_equality else [rest]
        direct, by_column = self._read(stages.second_cost, stages.objective.name)
        costs = self._cost_matrix(by_column)
        lower, upper = np.array(list(map(stages.certain_bounds, stages.variables)), float).reshape(-1, 2).T
        program = RecourseProgram(
            cost=costs[:, [ONE]].toarray().ravel(),
            matrix=matrix.matrix(self.n_recourse),
            row_lower=np.where(is_equality, 0.0, -np.inf),
            row_upper=np.zeros(len(sides)),
            lower=lower,
            upper=upper,
        )
        self._require_bounds_in_order(lower, upper)
        copied = Copied(self.reader.copied.free_variables[self.n_recourse :])
        rows = np.array(conditions, object).reshape(-1, len(direct))
        rhs = np.array([*sides, direct])
        return RecourseReading(
            (), None, (), copied, program=program, rhs=rhs, conditions=rows, cost_slopes=costs[:, :ONE]
        )

    def _read_row(self, row: Row) -> tuple[Array, dict[int, float]]:
        rest, by_column = self._read(row.excess, row.name)
        for column, recourse in by_column.items():
            if column != ONE and recourse:
                variable = self.stages.variables[next(iter(recourse))]
                raise NotLinear(
                    f"in {row.name}, {self.stages.params[column].name} multiplies the second-stage {variable.name}"
                )
        return rest, by_column[ONE]

    def _read(self, expression: Expr, name: str) -> tuple[Array, dict[int, dict[int, float]]]:
        """The entries without the second stage; and its coefficients, by the uncertain Param that they multiply."""
        try:
            products = self.reader.read(expression, self.stages.params)
        except NotBilinear:
            raise NotLinear(f"{name} is not linear in the variables, or not in the uncertain Params") from None
        rest = np.full(len(self.stages.params) + 1, 0.0, object)
        by_column = {}
        for column, entry in products.items():
            entry = entry if isinstance(entry, Affine) else Affine({}, entry)
            if not entry.is_finite:
                raise InputError(f"{name} has a coefficient that is missing or infinite. Correct its data.")
            terms = [(number, value) for number, value in entry.coefficients.items() if value]
            by_column[column] = {number: value for number, value in terms if number < self.n_recourse}
            first = {number - self.n_recourse: value for number, value in terms if number >= self.n_recourse}
            rest[column] = Affine(first, entry.constant) if first else entry.constant
        return rest, by_column

    def _cost_matrix(self, by_column: dict[int, dict[int, float]]) -> sparse.csr_array:
        """A row over (z, 1) for each variable."""
        costs = SparseRows()
        for column in (*range(len(self.stages.params)), ONE):
            costs.add(by_column.get(column, {}).keys(), by_column.get(column, {}).values())
        return costs.matrix(self.n_recourse).T.tocsr()

    def _require_bounds_in_order(self, lower: Array, upper: Array) -> None:
        for number in np.flatnonzero(lower > upper):
            variable = self.stages.variables[number]
            raise InputError(f"{variable.name} can take no value between its bounds {variable.bounds}. Correct them.")
