"""Evaluates a conic restatement with Clarabel alone, to compare it with what Pyomo computes."""

import math

import clarabel
import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr.numeric_expr import MaxExpression, MinExpression
from scipy import sparse

from dromodels.models.cones import EXPONENTIAL, POWER
from dromodels.models.convexity import Affine, ConicForm


def maximum(*pieces):
    return MaxExpression(pieces)


def minimum(*pieces):
    return MinExpression(pieces)


def value_or_infinity(expression):
    """Pyomo's value, or infinity outside the expression's domain."""
    if isinstance(expression, int | float):
        return expression
    if not expression.is_expression_type():
        return pyo.value(expression)
    # Each step is checked, since abs would hide the complex root of a negative number.
    arguments = [value_or_infinity(argument) for argument in expression.args]
    if math.inf in arguments:
        return math.inf
    try:
        result = expression._apply_operation(arguments)
    except (ValueError, ZeroDivisionError):
        return math.inf
    return math.inf if isinstance(result, complex) else result


class Restatement(ConicForm):
    """A form that keeps its own columns: the users' variables, and the bounds of the auxiliary ones."""

    def __init__(self):
        super().__init__(self._column_of, self._new_column)
        self.variables = {}
        self.auxiliary = {}
        self._columns = {}

    def _column_of(self, variable):
        if id(variable) not in self._columns:
            self._columns[id(variable)] = len(self.variables) + len(self.auxiliary)
            self.variables[self._columns[id(variable)]] = variable
        return self._columns[id(variable)]

    def _new_column(self, lower, upper):
        column = len(self.variables) + len(self.auxiliary)
        self.auxiliary[column] = (lower, upper)
        return column

    @property
    def is_untouched(self):
        return not (self.rows or self.cones or self.variables or self.auxiliary)

    def at_values(self, affine):
        """The part of an affine function that the variables' present values decide."""
        terms = [weight * self.variables[j].value for j, weight in affine.coefficients.items() if j in self.variables]
        return math.fsum([affine.constant, *terms])

    def least(self, estimate):
        """The least estimate at the variables' present values: infinity if there is none, NaN if Clarabel stalls."""
        entries = [-row for row in self.rows]
        for column, (lower, upper) in self.auxiliary.items():
            assert upper == math.inf
            if lower > -math.inf:
                entries.append(Affine({column: 1.0}, -lower))
        if any(self.at_values(row) < 0 for row in entries if row.coefficients.keys() <= self.variables.keys()):
            return math.inf
        if not self.auxiliary:
            return self.at_values(estimate)
        cones = [clarabel.NonnegativeConeT(len(entries))]
        for cone in self.cones:
            entries += cone.arguments
            cones.append(self._native(cone))
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        found = clarabel.DefaultSolver(
            sparse.csc_matrix((len(self.auxiliary), len(self.auxiliary))),
            self._matrix([estimate]).toarray()[0],
            -self._matrix(entries),
            np.array([self.at_values(entry) for entry in entries]),
            cones,
            settings,
        ).solve()
        least = found.obj_val + self.at_values(estimate)
        return {"Solved": least, "PrimalInfeasible": math.inf, "DualInfeasible": -math.inf}.get(
            str(found.status), math.nan
        )

    def _native(self, cone):
        if cone.kind == EXPONENTIAL:
            return clarabel.ExponentialConeT()
        if cone.kind != POWER:
            return clarabel.SecondOrderConeT(len(cone.arguments))
        # Ipopt's power cone is one-sided, and agrees with Clarabel's only on z ≥ 0.
        z = cone.arguments[2]
        assert z.constant >= 0
        assert all(weight > 0 and self.auxiliary[j][0] == 0 for j, weight in z.coefficients.items())
        return clarabel.PowerConeT(cone.exponent)

    def _matrix(self, entries):
        places = {column: place for place, column in enumerate(self.auxiliary)}
        matrix = np.zeros((len(entries), len(places)))
        for row, entry in enumerate(entries):
            for column in entry.coefficients.keys() & places.keys():
                matrix[row, places[column]] = entry.coefficients[column]
        return sparse.csc_matrix(matrix)
