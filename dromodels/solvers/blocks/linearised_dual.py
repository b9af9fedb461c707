"""Newton's method for a smooth divergence, which gives so many samples different weights that no groups would do.

Each term λ f*((sᵢ − ρ) / λ) of the dual gives way to its tangent uᵢ (sᵢ − ρ) − λ f(uᵢ) at the last point. That is a
relaxation with a plain weighted mean of the levels, in which samples merge as usual. The curvature that it lacks goes
into the master's objective, as in sequential quadratic programming, and vanishes from it as the steps do. Only the few
samples of the greatest ratios u, whose curvature changes too fast for that, keep their cones.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from dromodels.ambiguity.reweighting_stages import DivergenceReweighting, Reweighting
from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.sampling import blocks
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.merged_sum import Evaluation, MergedSum
from dromodels.solvers.blocks.relaxation import DualRelaxation, Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Curvature, Statement
from dromodels.solvers.structured.price_search import PriceSearch, Probe

# Newton's method takes about fifteen rounds, the splitting of groups included. After this many it has failed.
_MOST_ROUNDS = 40
# It needs this many samples for each coordinate whose weights follow their levels. With fewer, cones are quick.
_LEAST_SAMPLES = 3
# The curvature is a dense matrix with a row for each entry of the loss.
MOST_ENTRIES = 600
# The price at which the tangents touch changes by at most this factor in a round.
_PRICE_STEP = 4.0
# A price is raised if the reweighting at it spends this many budgets. Tangents there would mislead.
_OVERSPENDING = 1.5
# Samples with a ratio above this keep their cones: this many for each coordinate, and for this many rounds.
_HEAVY_RATIO = 4.0
_MOST_HEAVY = 2
_HEAVY_ROUNDS = 3
# A sample with a lower ratio hardly counts. None has less than the second, so that every group has a mean.
_NEGLIGIBLE_RATIO = 1e-3
_LEAST_RATIO = 1e-13
# The relative step of the difference quotient for f''.
_DIFFERENCE_STEP = 1e-6
# Curvature below this share of the greatest is rounding.
_FLAT = 1e-13


class LinearisedDual(DualRelaxation):
    """It takes over the groups of `merged`. Should it fail, it hands them back to the relaxation from `fallback`."""

    def __init__(self, term: RiskTerm, n_user_columns: int, merged: MergedSum, fallback: Callable[[], Relaxation]):
        super().__init__(term, n_user_columns)
        stage = term.ambiguity_set.reweighting_stage
        assert isinstance(stage, DivergenceReweighting)
        self.stage = stage
        self.merged = merged
        self.fallback = fallback
        self.n_rounds = 0
        self.recent_heavy: deque[Array] = deque(maxlen=_HEAVY_ROUNDS)

    @staticmethod
    def takes(term: RiskTerm, merged: MergedSum, evaluation: Evaluation, mass: Array) -> bool:
        """`mass` is about the worst case's."""
        if len(term.entries.constants) > MOST_ENTRIES or any(each.pieces.moves.n_facets for each in merged.terms):
            return False
        return n_reweighted(term, merged, evaluation, mass) > _LEAST_SAMPLES * merged.partition.samples.shape[1]

    def state(self, statement: Statement) -> None:
        partition = self.merged.partition
        entries = self.term.stated_entries(statement)
        levels = self.merged.state(statement, entries, self.state_price(statement))
        baseline = statement.variables("baseline", signed=True)
        tangent_mass = partition.weights.copy()
        tangent_mass[partition.group_of[self.heavy]] = 0
        # In a row of their own, the tangents' terms in ρ and λ show how large the terms are that cancel.
        tangents = statement.variables("tangents", signed=True)
        statement.at_most("tangents", (levels - baseline).mean(tangent_mass) - self.cost * self.price, tangents)
        mean_level = baseline + tangents
        if len(self.heavy):
            heavy_levels = levels.take(partition.group_of[self.heavy])
            conjugates = self.state_conjugates(statement, heavy_levels - baseline, None)
            mean_level += conjugates.mean(self.stage.positive_weights[self.heavy])
        statement.at_most("bound", self.dual_objective(mean_level), self.bound)
        statement.curvature = Curvature([*self._level_arguments(entries), baseline, self.price], self.root, self.anchor)

    def _level_arguments(self, entries: Forms) -> list[Forms]:
        """What a level depends on: the entries, each piece's gain from moving, and τ."""
        gains = [each.pieces.gains.conjugates for each in self.merged.terms if each.pieces.gains is not None]
        return [entries, *gains, Forms.of(0.0) if self.term.threshold is None else self.threshold]

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        evaluation = self.merged.evaluate(x, self.term.entries.at(x))
        price = float(self.price.at(x)[0])
        reachable = float(np.clip(price, self.anchor[-1] / _PRICE_STEP, self.anchor[-1] * _PRICE_STEP))
        return self.anchored(x, evaluation, reachable, tolerance if reachable == price else 0.0)

    def anchored(self, x: Array, evaluation: Evaluation, price: float, tolerance: float) -> Relaxation | None:
        """Take the tangents at x and this price. None if neither they nor the groups would change the master."""
        levels = evaluation.sample_levels
        weights = self.stage.positive_weights
        partition = self.merged.partition
        reweighting = self.stage.best(levels, price)
        if reweighting.cost > _OVERSPENDING * self.term.ambiguity_set.budget:
            price, reweighting = self._within_budget(levels, price)
            tolerance = 0.0
        mass = np.maximum(reweighting.mass, _LEAST_RATIO * weights)
        allowance = tolerance * self.changeable_size(levels, price)
        errors = partition.means_of(levels) - evaluation.group_levels
        is_wrong = self.merged.is_material(errors, evaluation, allowance)
        if self.n_rounds and not is_wrong.any() and self._change_of_tangents(mass, levels) <= allowance:
            return None
        self.n_rounds += 1
        if self.n_rounds > _MOST_ROUNDS or not self.takes(self.term, self.merged, evaluation, mass):
            return self.sturdier(x)

        self._choose_heavy(mass / weights)
        self.merged.split(evaluation, evaluation.labels, is_wrong, self.heavy)
        self.merged.partition = self.merged.partition.reweighted(mass)

        costs = weights * self.stage.divergence.value(mass / weights)
        costs[self.heavy] = 0
        self.cost = float(costs.sum())
        baseline = levels.max() + price * reweighting.shift
        arguments = self._level_arguments(Forms.of(self.term.entries.at(x)))
        self.anchor = np.concatenate([*(forms.at(x) for forms in arguments), [baseline, price]])
        self.root = square_root(self._hessian(evaluation, mass))
        return self.changed()

    def sturdier(self, x: Array) -> Relaxation:
        self.merged.partition = self.merged.partition.reweighted(self.stage.positive_weights)
        return self.fallback()

    def _within_budget(self, levels: Array, low_price: float) -> tuple[float, Reweighting]:
        """The price at which the reweighting spends just the budget."""

        def probe(price: float) -> Probe:
            reweighting = self.stage.best(levels, price)
            return Probe(price, reweighting.cost, float(reweighting.mass @ levels), reweighting, float(levels.std()))

        best = PriceSearch(probe, self.term.ambiguity_set.budget, low_price, low_price, NEVER).best
        return best.price, best.details

    def _change_of_tangents(self, mass: Array, levels: Array) -> float:
        """Unlike the value, the lower bound suffers from stale tangents to first order."""
        changes = np.abs(mass - self.merged.partition.sample_weights)
        changes[self.heavy] = 0
        return float(changes @ np.abs(levels - mass @ levels))

    def _choose_heavy(self, ratios: Array) -> None:
        heavy = np.flatnonzero(ratios > _HEAVY_RATIO)
        n_kept = _MOST_HEAVY * self.merged.partition.samples.shape[1]
        if len(heavy) > n_kept:
            heavy = heavy[ratios[heavy].argpartition(-n_kept)[-n_kept:]]
        self.recent_heavy.append(heavy)
        self.heavy = np.unique(np.concatenate(self.recent_heavy))

    def _hessian(self, evaluation: Evaluation, mass: Array) -> Array:
        """κ / λ Σᵢ wᵢ f*″(vᵢ) gᵢ gᵢᵀ, where vᵢ = (sᵢ − ρ) / λ, and gᵢ is the gradient of sᵢ − ρ − vᵢ λ."""
        baseline, price = self.anchor[-2:]
        scores = (evaluation.sample_levels - baseline) / price
        weights = curvature_weights(self.stage, mass)
        weights[self.heavy] = 0
        is_sloped = self.merged.is_sloped(evaluation)
        sloped = np.flatnonzero(is_sloped & (weights > 0))
        hessian = np.zeros((len(self.anchor), len(self.anchor)))
        for block in blocks(len(sloped), len(self.anchor)):
            samples = sloped[block]
            rows = self._gradients(samples, evaluation)
            rows[:, -2] = -1
            rows[:, -1] = -scores[samples]
            rows *= np.sqrt(weights[samples, None])
            hessian += rows.T @ rows
        if not is_sloped.all():
            # Below the threshold, every level is τ.
            row = np.array([1, -1, -scores[is_sloped.argmin()]])
            hessian[-3:, -3:] += (weights @ ~is_sloped) * np.outer(row, row)
        return np.nan_to_num(self.term.steepness / price * hessian, posinf=0, neginf=0)

    def _gradients(self, samples: Array, evaluation: Evaluation) -> Array:
        """The derivative of each of these samples' levels by each argument, while they keep their pieces."""
        gradients = np.zeros((len(samples), len(self.anchor)))
        points = self.merged.partition.samples[samples]
        each = np.arange(len(samples))
        first_gain = len(self.term.entries.constants)
        for term, choices in zip(self.merged.terms, evaluation.choices, strict=True):
            pieces = term.pieces
            chosen = choices[samples]
            gradients[each[:, None], pieces.slopes[chosen]] = pieces.coordinates(points)
            gradients[each, pieces.intercepts[chosen]] = 1
            if pieces.gains is not None:
                gradients[each, first_gain + chosen] = 1
                first_gain += len(pieces)
        # A constant entry never changes, and entry 0 stands for many.
        gradients[:, np.flatnonzero(self.term.entries.combination_of == 0)] = 0
        return gradients


def n_reweighted(term: RiskTerm, merged: MergedSum, evaluation: Evaluation, mass: Array) -> int:
    """How many samples have weights that count and that follow their levels. None do if f is not curved."""
    stage = term.ambiguity_set.reweighting_stage
    assert isinstance(stage, DivergenceReweighting)
    if not np.isfinite(curvature_weights(stage, mass)).all():
        return 0
    return int((merged.is_sloped(evaluation) & (mass > _NEGLIGIBLE_RATIO * stage.positive_weights)).sum())


def curvature_weights(stage: DivergenceReweighting, mass: Array) -> Array:
    """wᵢ f*″ = wᵢ / f″(qᵢ / wᵢ): how much each sample's mass follows its level."""
    ratios = np.maximum(mass / stage.positive_weights, _LEAST_RATIO)
    rise = stage.divergence.derivative(ratios * (1 + _DIFFERENCE_STEP)) - stage.divergence.derivative(ratios)
    return np.where(ratios > 2 * _LEAST_RATIO, stage.positive_weights * ratios * _DIFFERENCE_STEP / rise, 0.0)


def square_root(hessian: Array) -> Array:
    """R such that RᵀR is the Hessian. Its rank is found in units that give each argument the same curvature."""
    sizes = np.sqrt(hessian.diagonal())
    units = np.where(sizes > 0, sizes, 1.0)
    curvatures, directions = np.linalg.eigh(hessian / units / units[:, None])
    is_curved = curvatures > _FLAT * curvatures[-1]
    return np.sqrt(curvatures[is_curved, None]) * directions[:, is_curved].T * sizes
