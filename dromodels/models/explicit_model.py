"""A user's model with the explicit dual of each block, and the way from its outcomes to the user's rows and columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.inputs import Array
from dromodels.models.compiling import Compiled
from dromodels.solvers.conic.program import Outcome, Program


class ExplicitModel:
    """`users` is the same model without `duals`, which are in the order of its blocks."""

    def __init__(self, model: Any, duals: Sequence[Any], own_variables: Sequence[Any], users: Compiled) -> None:
        self.users = users
        self.compiled = Compiled(model, duals, own_variables)
        self._block_numbers = {id(inner): n for n, dual in enumerate(duals) for inner in dual.block_data_objects()}

    def for_user(self, outcome: Outcome) -> Outcome:
        """The multipliers of the rows that a relaxation has added stay, after the user's."""
        whole = self.compiled.program
        users = self.users.program
        rows = _matched(~users.own_rows, ~whole.own_rows)
        if outcome.row_duals is not None:
            rows = np.r_[rows, np.arange(whole.n_rows, len(outcome.row_duals))]
        cone_rows = _matched(_is_users_cone_row(users), _is_users_cone_row(whole))
        owners = [self.compiled.owners[row] for row in outcome.culprits if row < whole.n_rows]
        blocks = [self._block_numbers.get(id(owner.parent_block())) for owner in owners]
        restricted = outcome.restricted(self._columns(), rows, cone_rows)
        if restricted.x is not None:
            restricted = replace(restricted, x=np.clip(restricted.x, users.lower, users.upper))
        return replace(restricted, culprit_blocks=tuple(number for number in blocks if number is not None))

    def _columns(self) -> Array:
        """The explicit column for each of the user's; −1 if there is none."""
        columns = _matched(_is_users_auxiliary(self.users), _is_users_auxiliary(self.compiled))
        for column, variable in enumerate(self.users.variables):
            found = None if variable is None else self.compiled.columns.find(variable)
            if found is not None:
                columns[column] = found
        return columns


def _matched(is_wanted: Array, is_offered: Array) -> Array:
    """Both compilations meet the user's constraints in the same order. −1 stands where nothing is wanted."""
    places = np.full(len(is_wanted), -1)
    places[is_wanted] = np.flatnonzero(is_offered)
    return places


def _is_users_auxiliary(compiled: Compiled) -> Array:
    return np.array([variable is None for variable in compiled.variables], bool) & ~compiled.program.own_columns


def _is_users_cone_row(program: Program) -> Array:
    is_users = np.zeros(len(program.cone_offset), bool)
    for family in program.cones:
        is_users[family.rows] = not family.is_own
    return is_users
