"""What the command line shows and writes of a ready problem once it is solved."""

from dataclasses import dataclass
from typing import Any

from dromodels.cli.output import record_of
from dromodels.inputs import InputError
from dromodels.results.solution import Solution


@dataclass(frozen=True)
class SolvedProblem:
    problem: Any
    solution: Solution

    def record(self) -> dict[str, Any]:
        return record_of(self.solution)

    def details(self) -> list[tuple[str, str]]:
        return self.problem.details(self.solution) if self.solution.decision else []

    def worst_case(self) -> Any:
        """Something that `export` writes as a table."""
        return self.solution.distribution

    def picture(self, time_limit: float | None) -> Any:
        from dromodels.plots.overview import overview

        return overview(self.problem, self.solution, self._worst_cases(), time_limit)

    def _worst_cases(self) -> dict[str, Any]:
        """Those to draw, by their titles."""
        if self.solution.distribution is None:
            raise InputError(f"There is nothing to draw, since the status is {self.solution.status}.")
        return {"The worst case": self.solution}

    def dual_model(self) -> Any:
        return self.problem.dual_model()

    def primal_model(self) -> Any:
        return self.problem.primal_model(self.solution)


class SolvedTwoStage(SolvedProblem):
    def record(self) -> dict[str, Any]:
        return super().record() | {"unserved": list(map(dict, getattr(self.solution, "unserved", ())))}

    def details(self) -> list[tuple[str, str]]:
        return []
