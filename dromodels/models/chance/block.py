"""One index of a ChanceConstraint."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import InputError, as_choice, is_symbolic
from dromodels.models.block_inputs import BlockInputs
from dromodels.models.chance.own_statement import statement_from
from dromodels.models.chance.plain_view import exact_form
from dromodels.models.chance.primal import probability_primal
from dromodels.models.chance.reading import Chance
from dromodels.models.dual_values import fill_dual
from dromodels.models.risk import CVaRData, risk_blocks
from dromodels.results.distribution import Distribution
from dromodels.solvers.chance.verdict import Verdict

METHODS = ("auto", "exact", "cvar")


class ChanceData(CVaRData):
    """Q(loss ≤ 0) ≥ probability for every Q in the ball.

    Under the method cvar, `bound` is the worst-case CVaR. Otherwise it is the worst-case quantile.
    """

    _level_name = "probability"
    _finds_pieces = False
    _acts_as_cvar = False
    # What the exact form that other solvers see was stated from, if one is stated.
    _stated_from: tuple[Any, ...] | None = None

    def build(self, given: dict[str, Any], sibling: BlockInputs | None) -> None:
        as_choice("method", given["method"], METHODS)
        _refuse_slips_in_probability(given["probability"])
        super().build(given, sibling)
        measure = "CVaR" if self.method == "cvar" else "quantile"
        self.holds = pyo.Constraint(expr=self.bound <= 0, doc=f"the worst-case {measure} is at most 0")

    @property
    def probability(self) -> float:
        return self.level

    @property
    def method(self) -> str:
        return self._built.given["method"]

    @property
    def limits_probability(self) -> bool:
        """Whether it stands for the chance constraint itself, and not for a CVaR."""
        return self.method != "cvar" and self.holds.active and not self._acts_as_cvar

    @contextmanager
    def as_cvar(self) -> Iterator[None]:
        self._acts_as_cvar = True
        try:
            yield
        finally:
            self._acts_as_cvar = False

    # At the variables' current values

    @property
    def worst_probability(self) -> float | None:
        """The least probability of loss ≤ 0 over the ball. None while a variable of the loss has no value."""
        verdict = self.verdict()
        return None if verdict is None else verdict.probability

    @property
    def distribution(self) -> Distribution | None:
        """A distribution in the ball under which the event has its `worst_probability`."""
        verdict = self.verdict()
        return None if verdict is None else verdict.distribution(self.inputs.columns)

    def verdict(self) -> Verdict | None:
        chance = Chance.of(self)
        x = chance.values()
        return None if x is None else Verdict.of(chance.term, x)

    def primal_model(self) -> Any:
        """The least probability of the event as a plain ConcreteModel. Under the method cvar, the worst CVaR."""
        if not self.limits_probability:
            return super().primal_model()
        chance = Chance.of(self)
        x = chance.required_values()
        return probability_primal(
            statement_from(chance.term.loss_at(x), chance.term.ambiguity_set), chance.tolerances(x)
        )

    def chance_over(self, ambiguity_set: AmbiguitySet) -> Chance:
        """The same loss and probability, over other samples or another ball."""
        return Chance(self, self._numbers(self.current_reading(), ambiguity_set))

    # As other solvers see it

    def bring_dual_up_to_date(self) -> None:
        chance = Chance.of(self) if self._state is not None and self.component("holds") is not None else None
        if chance is None or not (self.limits_probability and (self.method == "exact" or chance.is_one_inequality)):
            super().bring_dual_up_to_date()
            return
        region = None if chance.is_one_inequality else chance.own_region()
        source = (chance.numbers, region and (region.lower.tolist(), region.upper.tolist()))
        if source != self._stated_from:
            form = exact_form(chance)
            self._drop_dual()
            self.add_component("dual", form)
            self._stated_from = source
        if self._built.dual_needs_values:
            self._built.dual_needs_values = False
            if self.dual.component("fails") is not None:
                fill_dual(self.dual, self.bound, defines_bound=False)

    def _drop_dual(self) -> None:
        super()._drop_dual()
        self._stated_from = None
        if self._state is not None:
            self._state.dual = None


def _refuse_slips_in_probability(probability: Any) -> None:
    if is_symbolic(probability) or hasattr(probability, "ctype"):
        raise InputError(
            f"probability must be a plain number, but it is Pyomo's {probability!s:.60}. Give pyo.value(...) of it, "
            "in a rule if it is indexed. To change it later, delete the block and add a new one."
        )
    if isinstance(probability, Real) and probability == 1:
        raise InputError(
            "probability must be strictly between 0 and 1, but it is 1. To make every sample hold after any move up "
            "to the radius, give one just below 1, with dm.WassersteinBall(radius, order=math.inf)."
        )


def chance_blocks(model: Any) -> list[ChanceData]:
    """A model's active chance constraints that do not stand for a CVaR."""
    return [block for block in risk_blocks(model) if isinstance(block, ChanceData) and block.limits_probability]
