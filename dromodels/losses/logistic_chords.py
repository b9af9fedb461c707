"""Two-class logistic loss between chords and tangents, for the balls under which it has no finite program.

The loss has one term, whose slot 0 holds 0 and whose slot 1 holds the margin. Knots are the margins at which
chords meet the loss. Each sample has a column of them, in order, and padded with its last.
"""

from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.transport import TINY, Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransformValue
from dromodels.losses.logistic import chord_lines, entropy, fine_chords, tangent_lines
from dromodels.losses.loss import Approximation, Loss, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.piecewise import SampledPieces
from dromodels.losses.sampling import by_sample
from dromodels.losses.slope_transform import AlongSlopes

MARGIN_SLOT = 1

# Beyond this margin the loss is its asymptote, to rounding.
_FARTHEST_KNOT = 40.0
# The loss bends over about this range of margins. The two end lines count as chords of this width.
_BEND_WIDTH = 10.0
# The gap between an atom's margin and its nearest knots, for a first guess and for the worst case itself.
_FIRST_GAP = 0.1
_FINAL_GAP = 1e-3
# Each further knot lies this many times as far from the margin.
_GAP_GROWTH = 4.0
# An atom with less than this share of its sample is what a solver left over, and gets no knots.
_NEGLIGIBLE_SHARE = 1e-6
# A chord is split if its error is this share of the mean error, among those above a share of the largest.
_LARGE_ERROR = 0.1
_NOTICEABLE_ERROR = 1e-3
# A solver spreads a light sample over all its chords, and splitting them all would only harden the program.
_MOST_SPLITS_PER_SAMPLE = 2
# New knots lie these shares of the chord's width from the atom's margin.
_NEW_KNOTS = np.array([-0.31, -0.07, 0.07, 0.31])
# The c-transform takes 2ⁿ chords. Their error falls as 4⁻ⁿ, and is about 1e-8 of a loss of 1 at this n.
_CHORD_BITS = 14.5
_CHORD_BITS_RANGE = (15, 20)
# Best moves on chords this near each other belong to the same local maximum.
_NEIGHBOURING_CHORDS = 2


@dataclass(frozen=True, eq=False)
class Chords(Approximation):
    """A maximum of lines above the loss. An atom's slot is the number of its chord."""

    knots: Array

    note = (
        "Logistic loss has no finite program under this ball. The dual holds chords above it and the primal "
        "tangents below it, both refined where the worst case lies, so their values bracket the optimum."
    )

    def of(self, loss: Loss) -> MaxAffineLoss:
        slopes, intercepts = chord_lines(self.knots)
        # Padding gives chords of no width, which are tangents. Make them repeats of the last line.
        is_padding = np.pad(self.knots[:-1] == self.knots[-1], ((1, 1), (0, 0)))
        return _with_lines(loss, np.where(is_padding, 1.0, slopes), np.where(is_padding, intercepts[-1], intercepts))

    def near(self, sampled_loss: SampledLoss, plan: TransportPlan, *, is_final: bool) -> "Chords":
        """Knots that crowd geometrically towards each atom's margin."""
        plan = plan.take(plan.mass > _NEGLIGIBLE_SHARE * np.bincount(plan.origins, plan.mass)[plan.origins])
        least_gap = _FINAL_GAP if is_final else _FIRST_GAP
        n_gaps = np.ceil(np.log(_BEND_WIDTH / least_gap) / np.log(_GAP_GROWTH)) + 1
        gaps = least_gap * _GAP_GROWTH ** np.arange(n_gaps)
        knots = _margins_at(sampled_loss, plan)[:, None] + np.concatenate([-gaps, [0], gaps])
        samples = np.repeat(plan.destinations, knots.shape[1])
        return Chords(_by_sample(samples, knots.ravel(), len(sampled_loss.losses)))

    def true_cuts(self, sampled_loss: SampledLoss, plan: TransportPlan) -> tuple[TransportPlan, Array]:
        """Each chord gives way to the tangent of the same slope."""
        (lines,) = self.of(sampled_loss.loss).terms
        pieces = lines.piece_in(plan.slots[0], plan.destinations)
        slopes = np.abs(lines.factors[pieces])
        shares = np.array([1 - slopes, slopes])
        return replace(plan, shares=shares), plan.mass * (lines.constants[pieces] - entropy(shares))

    def refined(self, sampled_loss: SampledLoss, plan: TransportPlan, errors: Array) -> "Chords":
        return Chords(refined(self.knots, plan.destinations, plan.slots[0], _margins_at(sampled_loss, plan), errors))


def coarse_knots(n_samples: int) -> Array:
    return np.tile([-20.0, -6, -3, -1.5, 0, 1.5, 3, 6, 20], (n_samples, 1)).T


def refined(knots: Array, samples: Array, chords: Array, margins: Array, errors: Array) -> Array:
    """Split the chords that cause the most error, around the margins that atoms reached on them."""
    is_split = _is_worth_splitting(samples, errors)
    samples = samples[is_split]
    ends = np.vstack([knots[:1] - _BEND_WIDTH, knots, knots[-1:] + _BEND_WIDTH])
    left = ends[chords[is_split], samples][:, None]
    right = ends[chords[is_split] + 1, samples][:, None]
    # A padded column repeats its last knot, and the last line starts there.
    right = np.where(right > left, right, left + _BEND_WIDTH)
    added = np.clip(margins[is_split, None], left, right) + (right - left) * _NEW_KNOTS
    added = np.where((added > left) & (added < right), added, (left + right) / 2)
    n_samples = knots.shape[1]
    owners = np.append(np.tile(np.arange(n_samples), len(knots)), np.repeat(samples, len(_NEW_KNOTS)))
    return _by_sample(owners, np.append(knots, added), n_samples)


def _is_worth_splitting(samples: Array, errors: Array) -> Array:
    n_noticeable = max(np.count_nonzero(errors > _NOTICEABLE_ERROR * errors.max()), 1)
    is_large = errors > _LARGE_ERROR * errors.sum() / n_noticeable
    order = np.lexsort((-errors, samples))
    rank_in_sample = np.empty_like(order)
    rank_in_sample[order] = np.arange(len(order)) - np.searchsorted(samples[order], samples[order])
    return is_large & (rank_in_sample < _MOST_SPLITS_PER_SAMPLE)


def tangents(sampled_loss: SampledLoss, plan: TransportPlan) -> MaxAffineLoss:
    """A maximum of lines below the loss: its asymptotes, and its tangents at each sample's atoms."""
    margins = _by_sample(plan.destinations, _margins_at(sampled_loss, plan), len(sampled_loss.losses))
    return _with_lines(sampled_loss.loss, *tangent_lines(margins))


def _margins_at(sampled_loss: SampledLoss, plan: TransportPlan) -> Array:
    assert isinstance(sampled_loss, SampledPieces)
    return sampled_loss.piece_values_at(plan, 0)[MARGIN_SLOT]


def _with_lines(loss: Loss, slopes: Array, intercepts: Array) -> MaxAffineLoss:
    """The maximum of lines in the loss's margin. Column i holds the lines of sample i."""
    (term,) = loss.epigraph().terms
    margin_signs = term.factors[term.offered[MARGIN_SLOT]]
    numbers = np.arange(slopes.size).reshape(slopes.shape)
    # A line with the slope of the line before it is offered as a repeat of that one.
    numbers[1:][slopes[1:] == slopes[:-1]] = 0
    lines = Pieces(
        term.directions,
        term.offsets,
        term.columns,
        score_of=np.zeros(slopes.size, int),
        factors=(slopes * margin_signs).ravel(),
        constants=intercepts.ravel(),
        offered=np.maximum.accumulate(numbers, axis=0),
        score_name=term.score_name,
    )
    return MaxAffineLoss((lines,))


def _by_sample(samples: Array, margins: Array, n_samples: int) -> Array:
    return by_sample(samples, np.clip(margins, -_FARTHEST_KNOT, _FARTHEST_KNOT), n_samples)


def n_fine_chords(size: float) -> int:
    """How many chords the c-transform needs for a loss of this size."""
    bits = np.ceil(_CHORD_BITS - np.log2(size + TINY) / 2)
    return 1 << int(np.clip(bits, *_CHORD_BITS_RANGE))


class AlongChords(AlongSlopes):
    """The c-transform under a curved penalty, through fine chords that lie just above the loss.

    A sample's best move can be either of two local maxima. The chords find the global one.
    The choice is the number of the best chord.
    """

    def __init__(self, sampled_loss: SampledPieces, transport: Transport) -> None:
        super().__init__(sampled_loss, transport)
        self.margins = sampled_loss.piece_values[0][MARGIN_SLOT, self.ambiguity_set.active]
        self.slopes, self.intercepts = fine_chords(n_fine_chords(sampled_loss.size))

    def at(self, price: float) -> CTransformValue:
        # SciPy's optimizers take longer to import than most fits take to run.
        from scipy.optimize import isotonic_regression

        gains = self.steepest_gain * self.slopes
        heights = self.intercepts + self.transport.conjugate(gains, price)
        if not np.isfinite(heights[-1]):
            infinite = np.full(len(self.margins), np.inf)
            return CTransformValue(price, infinite, infinite, [np.zeros(len(self.margins), int)])
        # The margins at which the best chord changes are the slopes of the heights' concave hull.
        widths = np.diff(self.slopes)
        changes = isotonic_regression(-np.diff(heights) / widths, weights=widths).x
        best = np.searchsorted(changes, self.margins)
        costs = self.transport.cost(self.transport.step(gains[best], price))
        return CTransformValue(price, self.slopes[best] * self.margins + heights[best], costs, [best])

    def differ(self, one: CTransformValue, other: CTransformValue) -> Array:
        return np.abs(one.choices[0] - other.choices[0]) > _NEIGHBOURING_CHORDS

    def steps(self, value: CTransformValue) -> Array:
        gains = self.steepest_gain * self.slopes[value.choices[0]]
        return self.transport.step(gains, value.price)[None, :]

    def plan(self, atoms: Atoms) -> TransportPlan:
        return super().plan(atoms._replace(choices=np.full_like(atoms.choices, MARGIN_SLOT)))
