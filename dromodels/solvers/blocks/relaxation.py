"""What stands for a block in a master."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from dromodels.ambiguity.reweighting_stages import DivergenceReweighting, Prices
from dromodels.ambiguity.transport import TINY
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Epigraphs, Statement


class Relaxation(ABC):
    """Constraints that let the block's bound be its worst case, and perhaps less.

    A point x has the user's `n_user_columns` first, and then the columns of this relaxation's own statement.
    """

    # Whether to tighten it with the integers relaxed, before any are chosen.
    gains_from_fractions = True

    def __init__(self, term: RiskTerm, n_user_columns: int) -> None:
        self.term = term
        self.n_user_columns = n_user_columns
        # At most this was the worst case at the last point that `tightened` saw.
        self.last_worst_case = np.inf

    @property
    def is_exact(self) -> bool:
        """Whether the bound can be no less than the worst case."""
        return False

    @cached_property
    def statement(self) -> Statement:
        statement = Statement(self.n_user_columns)
        self.state(statement)
        return statement

    @abstractmethod
    def state(self, statement: Statement) -> None: ...

    @abstractmethod
    def tightened(self, x: Array, tolerance: float) -> "Relaxation | None":
        """A relaxation that cuts off x. None if the bound there is within `tolerance`, relatively, or nothing helps."""

    def sturdier(self, x: Array) -> "Relaxation | None":
        """A slower relaxation to start from x, if there is one that a solver is less likely to fail on."""
        return None

    def changed(self) -> "Relaxation":
        """This relaxation, to be stated anew."""
        self.__dict__.pop("statement", None)
        return self

    @property
    def bound(self) -> Forms:
        return Forms.of_columns(np.array([self.term.bound]))


class DualRelaxation(Relaxation):
    """The dual, with only some of its rows.

    A CVaR is κ times the worst-case mean of max(L, τ), less (κ − 1) τ. So its levels are those of max(L, τ), and its
    price is 1 / κ times that of the tail loss.
    """

    def state_price(self, statement: Statement) -> Forms:
        self.price = statement.variables("price") if self.term.ambiguity_set.is_priced else Forms.of(0.0)
        return self.price

    def state_mean(self, statement: Statement, levels: Forms, weights: Array, parents: Array | None) -> Forms:
        """ρ + Σ w λ f*((s − ρ) / λ); without a divergence, the mean of the levels s."""
        stage = self.term.ambiguity_set.reweighting_stage
        if not isinstance(stage, DivergenceReweighting):
            return levels.mean(weights)
        baseline = statement.variables("baseline", signed=True)
        return baseline + self.state_conjugates(statement, levels - baseline, parents).mean(weights)

    def state_conjugates(self, statement: Statement, excess: Forms, parents: Array | None) -> Forms:
        """λ f*(excess / λ)."""
        stage = self.term.ambiguity_set.reweighting_stage
        assert isinstance(stage, DivergenceReweighting)
        # A column for each excess keeps long rows out of the cones.
        columns = statement.variables("over baseline", len(excess), signed=True, parents=parents)
        statement.at_most("over baseline", excess, columns, parents)
        epigraphs = Epigraphs(statement, "divergence", len(excess), parents)
        return stage.divergence.conjugate_epigraph(epigraphs, columns, self.price) + np.zeros(len(excess))

    @property
    def threshold(self) -> Forms:
        return Forms.of_columns(np.array([self.term.threshold]))

    def dual_objective(self, mean_level: Forms) -> Forms:
        term = self.term
        objective = self.price * term.ambiguity_set.budget + mean_level
        if term.threshold is None:
            return objective
        return term.steepness * objective - (term.steepness - 1) * self.threshold

    def changeable_size(self, levels: Array, price: float) -> float:
        """How much of the dual's value, in the units of a level, a decision and the ball can change."""
        ambiguity_set = self.term.ambiguity_set
        weights = ambiguity_set.reweighting_stage.positive_weights
        return float(weights @ np.abs(levels - weights @ levels)) + price * ambiguity_set.budget

    def shortfall(self, x: Array, levels: Array) -> tuple[float, float, Array]:
        """How far the bound is below the dual's value with these levels of all samples, in the units of a level.

        Also `changeable_size`, and each sample's mass in the worst case.
        """
        term = self.term
        ambiguity_set = term.ambiguity_set
        price = max(float(self.price.at(x)[0]), TINY)
        reweighting = ambiguity_set.reweighting_stage.best(levels, price)
        value = ambiguity_set.dual_value(levels, Prices(price, reweighting.shift))
        size = self.changeable_size(levels, price)
        threshold = 0.0 if term.threshold is None else x[term.threshold]
        self.last_worst_case = value + (term.steepness - 1) * (value - threshold)
        return (
            (self.last_worst_case - x[term.bound]) / term.steepness,
            size,
            reweighting.mass,
        )
