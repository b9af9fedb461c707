"""Rows of a recourse as Pyomo expressions, for the explicit dual over the pieces found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from dromodels.inputs import Array, Expr
from dromodels.losses.pieces import entries
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.recourse.loss import RecourseLoss
from dromodels.solvers.recourse.stating import Sides


def as_expressions(matrix: Any, constants: Array, variables: Sequence[Any]) -> Array:
    """matrix @ variables + constants. A row without variables is a number."""
    rows = sparse.csr_array(matrix)
    terms = [
        coefficient * variables[column] for coefficient, column in zip(rows.data.tolist(), rows.indices, strict=True)
    ]
    ends = zip(rows.indptr[:-1], rows.indptr[1:], constants.tolist(), strict=True)
    return entries(pyo.quicksum(terms[first:last], constant) for first, last, constant in ends)


def state_mean_recourse(block: Any, term: RiskTerm, variables: Sequence[Any], bound: Expr) -> None:
    """The bound is at least the recourse at the samples' mean. The term's entries number the `variables`."""
    assert isinstance(term.numbered_loss, RecourseLoss)
    mean = term.ambiguity_set.weights @ term.ambiguity_set.samples
    block.at_mean = pyo.Block(range(term.numbered_loss.n_terms), doc="the second stage at the mean outcome")
    costs = []
    for copy, part in zip(block.at_mean.values(), term.numbered_loss.terms, strict=True):
        program = part.program
        *sides, amount = as_expressions(
            *Sides.at(part.rhs, mean[None, part.columns], term.entries, len(variables)), variables
        )
        copy.recourse = pyo.Var(
            range(program.n_columns),
            bounds=dict(enumerate(zip(program.lower.tolist(), program.upper.tolist(), strict=True))),
        )
        recourse = list(copy.recourse.values())
        copy.holds = pyo.ConstraintList()
        activities = as_expressions(program.matrix, np.zeros(program.n_rows), recourse)
        for lower, activity, side, upper in zip(
            program.row_lower.tolist(), activities, sides, program.row_upper.tolist(), strict=True
        ):
            copy.holds.add((lower, activity - side, upper))
        costs.append(as_expressions(program.cost[None], np.zeros(1), recourse)[0] + amount)
    block.covers_mean = pyo.Constraint(expr=sum(costs) <= bound, doc="Jensen's inequality")
