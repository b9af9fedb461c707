"""Solves a user's model with each chance constraint replaced by some form of it, and checks the point that results."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.modeling import unique_component_name

from dromodels.certificate.user_model.assessing import Assessment
from dromodels.certificate.user_model.judge import ModelJudge
from dromodels.certificate.user_model.reasons import why_infeasible
from dromodels.certificate.user_model.tolerances import Tolerances
from dromodels.inputs import Array
from dromodels.interfaces import Request
from dromodels.models.chance.reading import Chance
from dromodels.models.external.editing import deactivated, minimising
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.user_model import UserModel
from dromodels.problems.pyomo_model import model_problem
from dromodels.results.solution import Solution, Status
from dromodels.routes.driver import solve_problem
from dromodels.solvers.blocks.affine_terms import AffineTerms
from dromodels.solvers.chance.verdict import Verdict

# States something in place of a chance constraint, in the empty block that it is given.
Form = Callable[[Any], None]
Forms = Mapping[Chance, Form]

# Two objectives that agree to this share of their scale differ by rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Trial:
    """What a variant gave, with its objective minimised. `x` has the columns of the user's own model.

    `failing` are the chance constraints that x breaks, and `near` some more whose CVaR is above 0.
    `excesses` has how far the CVaR of each restriction is above its limit.
    `prices` has the shadow prices of the user's constraints, if they were asked for.
    Without an x, `rejected` is a solver's point that breaks some row, which may be only one of a form's.
    """

    solution: Solution
    x: Array | None = None
    assessment: Assessment | None = None
    failing: Collection[Chance] = ()
    near: Collection[Chance] = ()
    excesses: Mapping[Chance, float] = field(default_factory=dict)
    prices: Mapping[Any, float] | None = None
    rejected: Array | None = None

    @property
    def is_feasible(self) -> bool:
        return self.x is not None and not self.failing

    def is_as_good_as(self, other: "Trial") -> bool:
        assert other.assessment is not None
        return self.solution.upper <= other.solution.upper + _ROUNDING * other.assessment.scale


class Variants:
    """A chance constraint that a variant gives no form is left out of it."""

    def __init__(self, model: UserModel, chances: list[Chance]) -> None:
        self.model = model
        self.chances = chances
        by_block = {each.block: each for each in model.blocks}
        self._compiled = {chance: by_block[chance.block] for chance in chances}
        self._tolerances = Tolerances(model)
        self._affine_terms = AffineTerms([each.term for each in self._compiled.values()], model.program.n_columns)

    def arguments(self, chance: Chance, x: Array) -> Array:
        return x[self.model.compiled.argument_columns[chance.block]]

    @contextmanager
    def stated(self, forms: Forms, as_cvar: Collection[Chance] = ()) -> Iterator[dict[Chance, Any]]:
        """The model with these forms, whose blocks are given. Those `as_cvar` stay, and limit their CVaR."""
        model = self.model.model
        with ExitStack() as stack:
            with duals_unseen():
                stack.enter_context(deactivated([chance.block for chance in self.chances if chance not in as_cvar]))
                for chance in as_cvar:
                    stack.enter_context(chance.block.as_cvar())
                holder = pyo.Block(range(len(forms)))
                model.add_component(unique_component_name(model, "chance_forms"), holder)
                stack.callback(_delete, model, holder)
                blocks = dict(zip(forms, holder.values(), strict=True))
                for chance, form in forms.items():
                    form(blocks[chance])
            yield blocks

    def solve(self, forms: Forms, request: Request, as_cvar: Collection[Chance] = ()) -> Trial:
        with self.stated(forms, as_cvar) as blocks:
            return self._solved(blocks, request)

    def solve_for_least_excess(self, forms: Forms, request: Request) -> Trial:
        """The objective is the sum of the forms' variables `excess`."""
        with self.stated(forms) as blocks, ExitStack() as stack:
            with duals_unseen():
                total = sum(block.excess for block in blocks.values() if block.component("excess") is not None)
                stack.enter_context(minimising(self.model.model, total))
            return self._solved(blocks, request)

    def held_plan(self, request: Request) -> Trial | None:
        """The values that the model holds, if they meet all its constraints."""
        x = self._held_point()
        columns = np.concatenate([self.model.compiled.argument_columns[chance.block] for chance in self.chances])
        if np.isnan(x[columns]).any() or self._checked(x)[0]:
            return None
        with self.stated({}), model_problem(self.model.model) as problem:
            judge = problem.judge(request.deadline)
            judge.add_start()
            if judge.best is None:
                return None
            return self._trial(judge.loaded_solution(), judge, {})

    def _solved(self, blocks: Mapping[Chance, Any], request: Request) -> Trial:
        with model_problem(self.model.model) as problem:
            if request.solver == "structured" and not problem.model.blocks:
                request = replace(request, solver="auto")
            solution = solve_problem(problem, request)
            assert problem.certificate is not None
            return self._trial(solution if problem.sign > 0 else solution.negated(), problem.certificate, blocks)

    def _trial(self, solution: Solution, judge: ModelJudge, blocks: Mapping[Chance, Any]) -> Trial:
        solution = replace(solution, notes=_users_notes(solution, judge, blocks))
        if math.isnan(solution.value):
            return Trial(solution, rejected=self._last_point(judge))
        x = self._held_point()
        failing, near = self._checked(x)
        excesses = {chance: block.tail.bound.value for chance, block in blocks.items() if hasattr(block, "tail")}
        assert judge.best is not None
        assessment = replace(judge.best, scale=max(judge.best.scale, self._users_scale(x, judge.best)))
        return Trial(solution, x, assessment, failing, near, excesses, _users_prices(judge.prices(), blocks))

    def _last_point(self, judge: ModelJudge) -> Array | None:
        if judge.verdict is not None or judge.last is None or judge.last.x is None:
            return None
        judge.model.compiled.load(judge.last.x)
        return self._held_point()

    def _users_scale(self, x: Array, assessment: Assessment) -> float:
        """What the gap is measured against in the user's own model. A form's rows can leave a decision no room."""
        worst_cases = assessment.worst_cases
        scales = {each.column: worst_cases[each.block].scale for each in self.model.blocks if each.block in worst_cases}
        known = np.nan_to_num(x)
        return self._tolerances.gap_scale(known, self._tolerances.changeable_sizes(known, scales))

    def _held_point(self) -> Array:
        x = self.model.compiled.values()
        for chance, compiled in self._compiled.items():
            if compiled.nonlinear_losses and chance.values() is not None:
                compiled.put_nonlinear_losses(x)
        return x

    def _checked(self, x: Array) -> tuple[list[Chance], list[Chance]]:
        """Those that fail, and those that are near it. A CVaR of at most 0 is enough, and for many is quick to find."""
        known = self._affine_terms.worst_cases(np.nan_to_num(x))
        suspects = [chance for n, chance in enumerate(self.chances) if n not in known or not known[n].value <= 0]
        failing = [chance for chance in suspects if not _holds(chance, self.arguments(chance, x))]
        return failing, [self.chances[number] for number, found in known.items() if found.value > 0]


def _holds(chance: Chance, arguments: Array) -> bool:
    return bool(np.isfinite(arguments).all()) and Verdict.of(chance.term, arguments).holds


def _delete(model: Any, holder: Any) -> None:
    with duals_unseen():
        model.del_component(holder)


def _users_notes(solution: Solution, judge: ModelJudge, blocks: Mapping[Chance, Any]) -> tuple[str, ...]:
    if solution.status == Status.INFEASIBLE and judge.verdict is not None and judge.contradiction is None:
        return (why_infeasible(judge.model, judge.verdict, {form: chance.block for chance, form in blocks.items()}),)
    return tuple(_in_users_names(note, blocks) for note in solution.notes)


def _in_users_names(note: str, blocks: Mapping[Chance, Any]) -> str:
    """Each part of a form goes by the name of its chance constraint, once."""
    for chance, block in blocks.items():
        part = rf"{re.escape(block.name)}(\.\w+(\[[^\]]*\])?)+"
        name = chance.block.name
        note = re.sub(rf"{part}(, {part})*", name.replace("\\", r"\\"), note)
    return note


def _users_prices(prices: Mapping[Any, float] | None, blocks: Mapping[Chance, Any]) -> dict[Any, float] | None:
    """The rows of a form add up to the price of its chance constraint."""
    if prices is None:
        return None
    owners = {id(block): chance.block.holds for chance, block in blocks.items()}
    totals = dict.fromkeys(owners.values(), 0.0)
    for constraint, price in prices.items():
        owner = owners.get(id(constraint.parent_block()), constraint)
        totals[owner] = totals.get(owner, 0.0) + price
    return totals
