"""The iteration that the Newton methods share: find a direction, step along it, and repeat."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array

DirectionT = TypeVar("DirectionT")
ResultT = TypeVar("ResultT")


class NewtonMethod(ABC, Generic[DirectionT, ResultT]):
    """A method holds its iterate. It reports no status, since only the certificate judges an answer."""

    max_iterations: ClassVar[int]

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline

    @abstractmethod
    def direction(self) -> DirectionT | None:
        """The solution of the Newton system at the iterate, or None if the iterate is final."""

    @abstractmethod
    def step(self, direction: DirectionT) -> bool:
        """Move the iterate along `direction`, and say whether to go on."""

    @abstractmethod
    def result(self) -> ResultT:
        """What the caller needs of the iterate."""

    def run(self) -> ResultT:
        for _ in range(self.max_iterations):
            if self.deadline.passed:
                break
            direction = self.direction()
            if direction is None or not self.step(direction):
                break
        return self.result()


def step_to_boundary(values: Array, changes: Array, fraction: Any) -> Any:
    """min(1, fraction · α), where α is the longest step that keeps values + α · changes non-negative.

    A matrix has a step for each column.
    """
    ratios = changes / values
    if ratios.ndim > 1:
        return fraction / np.maximum(-ratios.min(axis=0), fraction)
    # In the innermost loop, this is several times as quick as `min`.
    return fraction / max(-ratios.item(ratios.argmin()), fraction) if ratios.size else 1.0
