"""Calls a solver through whichever of Pyomo's three interfaces it has, and leaves the solver object as it was."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyomo.contrib.appsi import base as appsi
from pyomo.contrib.solver.common.base import LegacySolverWrapper, SolverBase
from pyomo.contrib.solver.common.results import legacy_termination_condition_map
from pyomo.core.base.PyomoModel import ModelSolutions
from pyomo.opt import SolverStatus
from pyomo.opt.solver import SystemCallSolver

from dromodels.models.external.dialects import IPOPT, dialect_of
from dromodels.models.external.editing import deactivated, objective_of
from dromodels.models.external.options import Options
from dromodels.models.suffixes import import_suffixes


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver says, in the model's own sense. If it `has_point`, the model's variables hold it.

    `condition` is the legacy interface's name for how it ended. `duals` are by constraint.
    """

    condition: str
    has_point: bool = False
    value: float | None = None
    bound: float | None = None
    duals: Mapping[Any, float] | None = None
    log: str = ""


class Interface(ABC):
    def __init__(self, solver: Any) -> None:
        self.solver = solver
        self.dialect = dialect_of(solver)

    @property
    @abstractmethod
    def own_options(self) -> dict[str, Any]:
        """The options that the user has set on the solver object."""

    def solve(self, model: Any, options: Options, *, with_duals: bool) -> Answer:
        with _set_aside(self.solver), _without_trace(model):
            if hasattr(self.solver, "set_instance"):
                self.solver.set_instance(model)
            return self._solve(model, options, with_duals)

    @abstractmethod
    def _solve(self, model: Any, options: Options, with_duals: bool) -> Answer: ...

    def _configured(self, **options_by_field: str | None) -> dict[str, Any]:
        """The fields of the solver's `config` that are set, under the names of the options that they stand for."""
        values = {option: getattr(self.solver.config, field, None) for field, option in options_by_field.items()}
        return {option: value for option, value in values.items() if option is not None and value is not None}


class Legacy(Interface):
    """`pyomo.opt`, and any other object whose `solve` works alike."""

    @property
    def own_options(self) -> dict[str, Any]:
        options = dict(getattr(self.solver, "options", {}))
        if self.dialect is IPOPT:
            # Otherwise it reads an ipopt.opt in the working folder, which can name files to overwrite.
            options.setdefault("option_file_name", os.devnull)
        return options

    def _solve(self, model: Any, options: Options, with_duals: bool) -> Answer:
        if with_duals:
            model.dual.activate()
        results, log = self._results_and_log(model, options)
        has_point = any(solution.variable for solution in results.solution)
        has_point &= results.solver.status in (SolverStatus.ok, SolverStatus.warning, SolverStatus.aborted)
        duals = None
        if has_point:
            model.solutions.load_from(results)
        if has_point and with_duals:
            duals = dict(model.dual)
            model.dual.clear()
        bounds = [results.problem.lower_bound, results.problem.upper_bound]
        bound, value = bounds if objective_of(model).is_minimizing() else reversed(bounds)
        return Answer(str(results.solver.termination_condition), has_point, value, bound, duals or None, log)

    def _results_and_log(self, model: Any, options: Options) -> tuple[Any, str]:
        # Pyomo ends a solver one second after `timelimit`, and its best point is lost. So an option is better.
        timelimit = options.seconds if self.dialect.time_limit is None else None
        keywords = {"options": options.passed, "tee": options.tee, "timelimit": timelimit}
        keywords = {name: value for name, value in keywords.items() if value}
        if not isinstance(self.solver, SystemCallSolver):
            return self.solver.solve(model, load_solutions=False, **keywords), ""
        with TemporaryDirectory() as folder:
            log = Path(folder, "solver.log")
            results = self.solver.solve(model, load_solutions=False, logfile=str(log), **keywords)
            return results, log.read_text(errors="replace")


class Appsi(Interface):
    """`pyomo.contrib.appsi`. Its legacy wrapper ignores the object's `config`, so we go past that."""

    @property
    def _options_name(self) -> str:
        return next(name for name in dir(type(self.solver)) if name.endswith("_options"))

    @property
    def own_options(self) -> dict[str, Any]:
        configured = self._configured(time_limit=self.dialect.time_limit, mip_gap=self.dialect.gap)
        return configured | getattr(self.solver, self._options_name)

    def _solve(self, model: Any, options: Options, with_duals: bool) -> Answer:
        solver = self.solver
        setattr(solver, self._options_name, options.passed)
        solver.config = solver.config()
        solver.config.load_solution = False
        solver.config.stream_solver |= options.tee
        solver.config.time_limit = options.seconds or solver.config.time_limit
        results = _unwrapped(solver, appsi.LegacySolverInterface).solve(model)
        condition = appsi.legacy_termination_condition_map[results.termination_condition]
        return _loaded(results, condition, results.best_feasible_objective, results.best_objective_bound, with_duals)


class ContribSolver(Interface):
    """`pyomo.contrib.solver`. Its legacy wrapper writes each call's options into the object, so we go past that."""

    @property
    def own_options(self) -> dict[str, Any]:
        dialect = self.dialect
        configured = self._configured(time_limit=dialect.time_limit, rel_gap=dialect.gap, abs_gap=dialect.absolute_gap)
        if dialect is IPOPT:
            # This is its default, but makes Pyomo write an options file. Otherwise it would read an ipopt.opt.
            configured["recalc_y"] = "no"
        return configured | self.solver.config.solver_options.value()

    def _solve(self, model: Any, options: Options, with_duals: bool) -> Answer:
        config = self.solver.config
        results = _unwrapped(self.solver, LegacySolverWrapper).solve(
            model,
            load_solutions=False,
            raise_exception_on_nonoptimal_result=False,
            solver_options=options.passed,
            tee=config.tee or options.tee,
            time_limit=options.seconds or config.time_limit,
        )
        condition = legacy_termination_condition_map[results.termination_condition]
        answer = _loaded(results, condition, results.incumbent_objective, results.objective_bound, with_duals)
        if self.solver.is_persistent() and hasattr(self.solver, "close"):
            # Gives back the licence that our instance took.
            self.solver.close()
        return answer


def interface_of(solver: Any) -> Interface:
    if isinstance(solver, SolverBase):
        return ContribSolver(solver)
    return Appsi(solver) if isinstance(solver, appsi.Solver) else Legacy(solver)


def _unwrapped(solver: Any, wrapper: type) -> Any:
    return super(wrapper, solver) if isinstance(solver, wrapper) else solver


def _loaded(results: Any, condition: Any, value: float | None, bound: float | None, with_duals: bool) -> Answer:
    """For the two newer interfaces, whose results load alike."""
    if value is None or not math.isfinite(value):
        return Answer(str(condition), bound=bound)
    results.solution_loader.load_vars()
    duals = results.solution_loader.get_duals() if with_duals and str(condition) == "optimal" else None
    return Answer(str(condition), True, value, bound, duals)


@contextmanager
def _set_aside(solver: Any) -> Iterator[None]:
    """Keep the instance that a solver object holds out of our run, and give it back afterwards.

    It may be out of date, and our options would stay in it. Pyomo has no public way to do this.
    """
    if not (hasattr(solver, "set_instance") or hasattr(solver, "_solver_model")):
        yield
        return
    state = vars(solver)
    before = dict(state)
    state.update({name: None for name in ("_solver_model", "_last_results_object") if name in state})
    try:
        yield
    finally:
        state.update(before)


@contextmanager
def _without_trace(model: Any) -> Iterator[None]:
    """Keep our run out of the model's Suffixes and of its `solutions`.

    Its objective may not be the user's, and its results name components that we delete, which `clone` cannot copy.
    """
    before = getattr(model, "solutions", None)
    model.solutions = ModelSolutions(model)
    try:
        with deactivated(import_suffixes(model)):
            yield
    finally:
        if before is None:
            del model.solutions
        else:
            model.solutions = before
