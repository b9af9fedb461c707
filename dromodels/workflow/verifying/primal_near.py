"""The primal that checks a worst case."""

from typing import Any

import numpy as np

from dromodels.models.statement import Statement
from dromodels.models.vector_primal import Atoms, vector_primal
from dromodels.results.distribution import Distribution
from dromodels.workflow.verifying.squares import with_tangents


def primal_near(worst_case: Distribution | None, statement: Statement) -> Any:
    """The primal, in which a curved loss that moves gives way to its tangents at the worst case."""
    if not (statement.is_smooth or statement.is_squared):
        return vector_primal(statement)
    atoms = Atoms(statement.points, np.arange(len(statement.points)))
    if worst_case is not None:
        atoms = Atoms(worst_case.points, worst_case.origins)
    return vector_primal(with_tangents(statement, atoms), atoms)
