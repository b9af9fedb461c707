"""A point well inside a portfolio's allocations, and the least of a linear cost over them. Both need a bounded set.

A box needs no solver, and solvers take longer to import than most portfolios take to solve.
"""

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.allocations import LEAST_SLACK, Allocations


def centre_of(allocations: Allocations, deadline: Deadline) -> Array | None:
    """None if the set is empty, or too thin."""
    middle = allocations.middle_of_box()
    has_equal_rows = len(allocations.equalities.bound) > 1 and len(allocations.rows.bound) > 0
    if not has_equal_rows and allocations.least_slack(middle) > LEAST_SLACK:
        return middle
    if allocations.is_box:
        return None
    from dromodels.solvers.structured.allocation_programs import inner_point

    return inner_point(allocations, deadline)


def least_cost(allocations: Allocations, gradient: Array, deadline: Deadline) -> float:
    """A lower bound on gradient · x plus the trading cost."""
    if allocations.is_box:
        return allocations.least_in_box(gradient)
    from dromodels.solvers.structured.allocation_programs import least_by_program

    return least_by_program(allocations, gradient, deadline)
