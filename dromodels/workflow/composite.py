"""A problem that is built on a user's model, and knows how each call of the workflow applies to it."""

from abc import ABC, abstractmethod
from typing import Any

from dromodels.interfaces import Request
from dromodels.results.balls_in_use import BallInUse
from dromodels.results.solution import Solution
from dromodels.workflow.subject import Subject


class Composite(ABC):
    """The calls recognise one by this class, which spares them the import of Pyomo."""

    @abstractmethod
    def _solve(self, request: Request) -> Solution: ...

    @abstractmethod
    def _verify(self, request: Request) -> Any:
        """Returns a `Verification`."""

    @abstractmethod
    def _evaluate(self, decision: Any, ambiguity: Any, held_out: Any, request: Request) -> Solution: ...

    @abstractmethod
    def _balls(self) -> tuple[BallInUse, ...]: ...

    @abstractmethod
    def _subject(self) -> Subject: ...
