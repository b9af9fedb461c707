"""Special ordered sets (SOS): at most `level` members are nonzero, and those are neighbours."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Array, InputError
from dromodels.models.linear_forms import Columns
from dromodels.solvers.conic.program import Program

# A set's name, its level, and its variables with the weights that order them.
_Declaration = tuple[str, int, Iterable[tuple[Any, float]]]


@dataclass(frozen=True, eq=False)
class SpecialSet:
    """`columns` are the members, in order. A fixed variable has an auxiliary column whose bounds hold its value."""

    name: str
    level: int
    columns: Array

    def excess_columns(self, program: Program, x: Array) -> Array:
        """The nonzero members outside the run of neighbours that holds the most. The set holds if there are none."""
        lower = program.lower[self.columns]
        values = np.where(lower == program.upper[self.columns], lower, x[self.columns])
        first = np.convolve(np.abs(values), np.ones(self.level), "valid").argmax()
        is_excess = values != 0
        is_excess[first : first + self.level] = False
        return self.columns[is_excess]


def rounded_to_sets(special_sets: Iterable[SpecialSet], program: Program, x: Array) -> Array:
    """Solvers take small members for 0, as they take nearly whole numbers for integers."""
    x = x.copy()
    for special_set in special_sets:
        x[special_set.excess_columns(program, x)] = 0
    return x


def zero_members(special_sets: Iterable[SpecialSet], x: Array) -> Array:
    """Which columns are members at 0. If x meets the sets, so does every point that keeps those at 0."""
    is_member = np.zeros(len(x), bool)
    for special_set in special_sets:
        is_member[special_set.columns] = True
    return is_member & (x == 0)


def special_sets_of(model: Any, columns: Columns) -> list[SpecialSet]:
    """The model's sets that restrict anything. Their members get columns, if they have none yet."""
    special_sets = []
    for name, level, weighted in _declarations(model):
        if level not in (1, 2):
            raise InputError(f"{name} is a special ordered set of type {level}. Solvers take only types 1 and 2.")
        members = [variable for variable, _ in sorted(weighted, key=lambda member: member[1])]
        numbers = [_column_of(variable, columns) for variable in members]
        if len(members) > level:
            special_sets.append(SpecialSet(name, level, np.array(numbers)))
    return special_sets


def declaring_components(model: Any) -> list[Any]:
    """The active components that declare the model's sets."""
    constraints = model.component_data_objects(pyo.SOSConstraint, active=True)
    return [*constraints, *_suffixes(model, "sosno"), *_suffixes(model, "ref")]


def state_special_sets(block: Any, special_sets: Sequence[SpecialSet], program: Program, variables: Any) -> None:
    """State the sets in a form that every interface passes on whole. `variables[column]` is None for a fixed member.

    Each member is a copy of its variable. Writers lose the bounds of a member that is fixed or stands in no row, and
    an NL file has room for only one set a variable.
    """
    block.members = pyo.VarList()
    block.copies = pyo.ConstraintList()

    def member(column: int) -> Any:
        copy = block.members.add()
        copy.bounds = (float(program.lower[column]), float(program.upper[column]))
        block.copies.add(copy == (copy.lb if variables[column] is None else variables[column]))
        return copy

    for level in (1, 2):
        lists = [list(map(member, each.columns.tolist())) for each in special_sets if each.level == level]
        if lists:
            sets = pyo.SOSConstraint(range(len(lists)), rule=partial(_listed_members, lists), sos=level)
            block.add_component(f"type_{level}", sets)
    # Without an integer, the interfaces to Gurobi and CPLEX report the best point's objective as the bound.
    block.idle_integer = pyo.Var(domain=pyo.Binary)
    block.mentions_integer = pyo.Constraint(expr=block.idle_integer <= 1)


def _listed_members(lists: list[list[Any]], _block: Any, number: int) -> list[Any]:
    return lists[number]


def _declarations(model: Any) -> Iterator[_Declaration]:
    for constraint in model.component_data_objects(pyo.SOSConstraint, active=True):
        yield constraint.name, constraint.level, constraint.get_items()

    # AMPL's convention: variables with the same `sosno` form a set, of type 2 if it is negative. `ref` orders them.
    weights = pyo.ComponentMap(_suffix_entries(model, "ref"))
    members = defaultdict(list)
    for variable, number in pyo.ComponentMap(_suffix_entries(model, "sosno")).items():
        if number < 0 and variable not in weights:
            raise InputError(f"{variable.name} has a negative sosno, but no ref to order its set. Give it one.")
        if number != 0:
            members[number].append((variable, weights.get(variable, 0)))
    for number, weighted in members.items():
        yield f"the set with sosno {number}", 1 if number > 0 else 2, weighted


def _suffixes(model: Any, name: str) -> list[Any]:
    return [suffix for suffix in model.component_objects(pyo.Suffix, active=True) if suffix.local_name == name]


def _suffix_entries(model: Any, name: str) -> Iterator[tuple[Any, float]]:
    """Each variable with its value in the Suffixes of this name."""
    for suffix in _suffixes(model, name):
        for component, value in suffix.items():
            if getattr(component, "ctype", None) is pyo.Var:
                variables = component.values() if component.is_indexed() else [component]
                yield from ((variable, value) for variable in variables)


def _column_of(variable: Any, columns: Columns) -> int:
    if not variable.fixed:
        return columns.of(variable)
    if variable.value is None:
        raise InputError(f"{variable.name} is fixed, but has no value. Give it one, or unfix it.")
    return columns.add_auxiliary(variable.value, variable.value)
