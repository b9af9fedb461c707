"""The roles in a solve. Routes propose candidates for a problem, and the problem's judge certifies them.

`routes/driver.py` brings the three together, for ready problems and users' models alike.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.controls import DEFAULT_GAP, Controls
from dromodels.deadline import NEVER, Deadline
from dromodels.losses.loss import Approximation, Loss, SampledLoss, SupportPrices
from dromodels.models.naming import Naming
from dromodels.progress import Bounds
from dromodels.results.solution import Solution, Status

# Each part of a decision by name: numbers, or a model's variables.
Decision = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A solver's decision for a `SampledProblem`, with whatever it knows that can help to certify it.

    `plan` is the worst case's side of the saddle point; `is_tidy` if it is exact, and so fit to show to users.
    `heeds_support` if the solver's program included the support.
    `approximation` is set if its pieces stood for the loss, and then `support_prices` refer to them.
    """

    decision: Decision
    solver: str
    plan: TransportPlan | None = None
    price: float | None = None
    is_tidy: bool = False
    heeds_support: bool = False
    support_prices: SupportPrices = ()
    approximation: Approximation | None = None
    # A lower bound on the optimum that has been checked already, from a master's multipliers.
    bound: float = -math.inf
    # The solver's own words on how it ended.
    message: str = ""


@dataclass(frozen=True, eq=False)
class Request:
    """What the caller asked for, and what is known already.

    `start` is a nearby problem's decision. `hint` is a candidate that may need no solver at all.
    `earlier` is the last candidate of the routes so far. `gap`, `solver_options` and `tee` are those of `dm.solve`.
    """

    solver: Any = "auto"
    deadline: Deadline = NEVER
    start: Decision | None = None
    hint: Candidate | None = None
    earlier: Any = None
    gap: float = DEFAULT_GAP
    solver_options: Mapping[str, Any] | None = None
    tee: bool = False
    n_workers: int = 1


class Judge(Protocol):
    """Certifies the candidates for one problem. It trusts none, so no route can make an answer wrong."""

    def add(self, candidate: Any) -> Any: ...

    @property
    def certificate(self) -> Any:
        """What is proved so far, or None."""

    @property
    def standing(self) -> Bounds:
        """The bounds that are proved so far."""

    @property
    def has_answer(self) -> bool:
        """Whether there is anything to show."""

    @property
    def is_settled(self) -> bool:
        """Whether no further candidate can help."""


class Search(Protocol):
    """The driver, as a problem sees it."""

    request: Request

    def search(self, problem: "Problem", *, from_start: bool = True) -> Any:
        """The certificate for what the routes find. `from_start` lets them use the request's start."""


class Problem(ABC):
    """Something to minimise, whose answers can be certified."""

    @property
    def sign(self) -> float:
        """The user's objective over the one that is minimised."""
        return 1.0

    @abstractmethod
    def judge(self, deadline: Deadline) -> Judge: ...

    def find_certificate(self, driver: Search) -> Any:
        """The best certificate. A problem may have the driver search equivalent problems that are easier."""
        return driver.search(self)

    @abstractmethod
    def solution(self, certificate: Any, request: Request) -> Solution:
        """What the certificate shows, in the user's terms."""

    @abstractmethod
    def reasons(self, certificate: Any, status: Status, request: Request) -> list[str]:
        """What stayed open, and what the user can do about it."""


class Route(ABC):
    """A method that proposes candidates. One that works in rounds shows each with `controls.report_round`."""

    @property
    def name(self) -> str:
        """The words of the class's name, for the log."""
        return " ".join(re.findall("[A-Z][^A-Z]*", type(self).__name__.removesuffix("Route"))).lower()

    @abstractmethod
    def takes(self, problem: Problem, request: Request) -> bool: ...

    def controls_for(self, problem: Any, request: Request, controls: Controls) -> Controls:
        """What the route runs under, given the solve's."""
        return controls

    @abstractmethod
    def candidates(self, problem: Any, request: Request) -> Iterator[Any]:
        """The driver stops asking as soon as the judge is content."""


class LossSizes(Protocol):
    """How large a decision's loss is: its mean magnitude, and that or its rounding if that is larger."""

    @property
    def sampled_loss(self) -> SampledLoss: ...

    @property
    def mean_size(self) -> float: ...

    @property
    def size(self) -> float: ...


class SampledProblem(Problem):
    """Minimise, over a space of decisions, the worst-case expectation of one loss over one ambiguity set."""

    ambiguity_set: AmbiguitySet

    # The loss.

    @abstractmethod
    def loss_of(self, decision: Decision) -> Loss:
        """The loss, for numbers or for a model's variables."""

    @property
    @abstractmethod
    def columns(self) -> Sequence[str] | None:
        """The names of the coordinates of a worst-case point."""

    @property
    def naming(self) -> Naming:
        """The labels for a printed program."""
        return Naming(columns=self.columns)

    # The decision space. By default there is nothing to decide.

    @property
    def axes(self) -> dict[str, tuple[Sequence[Any], ...]]:
        """The labels along each axis of each part of the decision."""
        return {}

    def zero_decision(self) -> Decision:
        return {name: np.zeros(tuple(map(len, axes)))[()] for name, axes in self.axes.items()}

    def declare(self, model: Any) -> Decision:
        """Add the decision's variables and constraints to a Pyomo model."""
        return {}

    def feasible(self, decision: Decision) -> Decision:
        """A solver's decision, moved by its tolerance so that it meets the constraints."""
        return decision

    def admits(self, decision: Decision) -> bool:
        """Whether a decision from `feasible` meets the constraints that it cannot be moved into."""
        return True

    @property
    def is_bounded_by_plans(self) -> bool:
        """Whether a general solver's plan is the way to a lower bound. If not, the problem has a method of its own."""
        return True

    def without_loose_constraints(self) -> Self:
        """The problem without those of the decision's constraints that lie far beyond the data."""
        return self

    def densified(self) -> Self:
        """The problem with its samples in a NumPy array, as the explicit programs need them."""
        return self

    # What the certificate needs.

    def lower_bounds(
        self, sampled_loss: SampledLoss, plan: TransportPlan, decision: Decision, upper: float, deadline: Deadline
    ) -> Iterator[float]:
        """Bounds on the optimum from a plan in the ball, the quickest first. The decision guarantees `upper`."""
        return iter(())

    def gap_size(self, sizes: LossSizes) -> float:
        """What a gap is judged against."""
        return sizes.size
