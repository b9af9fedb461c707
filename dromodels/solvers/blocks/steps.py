"""Moves within a polyhedron, as the columns and rows of a program."""

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.statement import Statement


def confined_steps(directions: Array, normals: Array, slacks: Array) -> tuple[Statement, Forms, Forms]:
    """A statement of steps that stay within the facets; those steps; and their rises."""
    statement = Statement(first_column=1)
    columns = statement.columns("step", directions.size, signed=True).reshape(directions.shape)
    towards_facets = Terms(columns.repeat(len(normals), axis=0), np.tile(normals, (len(directions), 1)))
    statement.at_most("support", Forms([towards_facets], -slacks.ravel()), 0.0)
    return statement, Forms.of_columns(columns), Forms([Terms(columns, directions)], np.zeros(len(directions)))
