"""Labelled matrices other than samples: slopes, facets, costs between points, and decisions."""

import math
from dataclasses import replace
from typing import Any

from dromodels.inputs import Array, InputError
from dromodels.labels import layouts
from dromodels.labels.matching import Axis, Names
from dromodels.labels.reading import Tagged, read, read_vector


def read_affine_rows(name: str, matrix: Tagged, constants_name: str, constants: Tagged) -> tuple[Tagged, Tagged]:
    """A matrix with one constant a row, and the constants in the order of its rows.

    The rows keep their labels only if the constants do not confirm that they are the rows.
    """
    if not matrix.is_labelled:
        return matrix, constants.along(constants_name, Axis(f"the rows of {name}", constants.cells.size))
    count = constants.cells.size
    known_rows = Axis("", count).also(constants.rows)

    def evidence(rows: Names | None, columns: Names | None, shape: tuple[int, ...]) -> Any:
        return shape[0] == count, layouts.agreement(known_rows, rows)

    if len(matrix.shape) == 1 and count == 1:
        matrix = replace(matrix, cells=matrix.cells[None, :], axes=(None, matrix.rows))
    elif len(matrix.shape) == 1 and matrix.shape[0] != count and layouts.has_compound_keys(matrix):
        matrix = replace(layouts.unstacked(name, matrix, evidence), is_nested_dict=True)
    elif len(matrix.shape) == 1:
        matrix = replace(matrix, cells=matrix.cells[:, None], axes=(matrix.rows, None))
    elif matrix.is_nested_dict:
        matrix = layouts.better_way_round(matrix, evidence) or matrix
    rows = Axis(f"the rows of {name}", matrix.shape[0]).also(matrix.rows)
    constants = constants.along(constants_name, rows)
    if rows.matches(constants.rows):
        matrix = replace(matrix, axes=(None, matrix.columns))
    return matrix, constants


def with_columns_in_order(name: str, matrix: Tagged, columns: Axis) -> Tagged:
    """A matrix from `read_affine_rows`. A square dict shows only now whether its keys are the columns."""
    if matrix.shape[0] == matrix.shape[1]:
        if matrix.is_nested_dict and layouts.is_on_its_side(matrix.rows, matrix.columns, columns):
            matrix = matrix.transposed()
        layouts.require_upright(name, matrix.rows, matrix.columns, columns)
    return matrix.along(name, columns, axis=1)


def _read_matrix(name: str, data: Any) -> Tagged:
    """`data[i][j]` and `data[i, j]` are in row i."""
    matrix = read(name, data)
    return layouts.unstacked(name, matrix) if layouts.has_compound_keys(matrix) else matrix


def read_square(name: str, data: Any) -> Tagged:
    """A matrix over pairs of points, with its columns in the order of its rows, and one list of labels for both."""
    matrix = _read_matrix(name, data)
    if len(matrix.axes) != 2 or matrix.shape[0] != matrix.shape[1]:
        return matrix
    rows = Axis("its rows", matrix.shape[0]).also(matrix.rows)
    matrix = matrix.along(f"the columns of {name}", rows, axis=1)
    names = matrix.rows if rows.is_named else matrix.columns or matrix.rows
    return replace(matrix, axes=(names, names))


def by_label(name: str, data: Any, *axes: Axis) -> Array:
    """An array of floats with one number for each label along each axis."""
    given = read_vector(name, data) if len(axes) == 1 else _read_matrix(name, data)
    given = given.checked(name)
    if given.is_nested_dict:
        given = replace(given, axes=tuple(names and replace(names, are_keys=True) for names in given.axes))
    for number, axis in enumerate(axes):
        given = given.along(name, axis, number)
    array = given.cells
    shape = tuple(axis.size for axis in axes)
    if array.shape != shape and not array.size == math.prod(shape) == 1:
        raise InputError(f"{name} has shape {array.shape}, but needs {shape}. Give one number for each label.")
    return array.reshape(shape)
