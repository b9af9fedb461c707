"""Worst cases of a fixed loss that have a formula, up to a search over one number.

They work out their own dual norms and conjugates, and use neither `AmbiguitySet` nor the certificate.
"""

import math

import numpy as np
from scipy.special import entr, expit

from dromodels.convex.divergences import KL
from dromodels.convex.penalties import ExponentialPenalty, Penalty, PowerPenalty
from dromodels.inputs import Array
from dromodels.models.statement import Movement, Statement, Term, dual_exponent
from dromodels.problems.closed_forms import least_value, row_norms, two_piece_worst_case
from dromodels.workflow.verifying.squares import squared_form

# Logarithms of prices that span every scale of loss and of cost whose square is a float.
_LOG_PRICES = np.arange(-350.0, 351.0, 10.0)
# Near a maximum, the error in the value is about the square of the error in a tangent's slope.
_SLOPE_TOLERANCE = 1e-8
# Tangents settle slowly only where the maximum is flat, and there the value is already close.
_MOST_TANGENTS = 300


def closed_form(statement: Statement) -> float | None:
    """The worst case, if the ball and the loss have a formula for it."""
    if statement.facets is not None:
        return None
    movement = statement.movement
    if statement.is_squared and movement is not None:
        return squared_form(statement)
    if isinstance(statement.divergence, KL):
        has_formula = movement is None or _has_known_conjugate(movement)
        return _kl_form(statement) if has_formula else None
    if statement.divergence is not None:
        return None
    if movement is not None and movement.is_curved:
        return _two_piece_form(statement, movement)
    if any(arc.cost for arc in statement.arcs or ()):
        return None
    # A hard ball spends nothing, which is (59) of Birrell and Shen. A linear cost spends all on the steepest piece.
    c_transform = _CTransform(statement)
    price = c_transform.least_price
    return price * statement.budget + float(statement.weights[statement.samples] @ c_transform(price))


class _CTransform:
    """sup over z of L(z) − λ c(zᵢ, z) at each sample of positive weight, as a function of λ."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.pieces = [term.pieces_at(statement.points, term.offered)[:, statement.samples] for term in statement.terms]
        self.offered = [term.offered[:, statement.samples] for term in statement.terms]
        self.arcs = np.array(statement.arcs or ())
        movement = statement.movement
        self.gains = [] if movement is None else [_gains(term, movement) for term in statement.terms]

    @property
    def least_price(self) -> float:
        """Below this λ, a linear cost lets the steepest piece rise without limit. It is 0 for other costs."""
        movement = self.statement.movement
        if movement is None or movement.penalty is None or movement.penalty.linear_rate is None:
            return 0.0
        steepest = max(gains[offered].max() for gains, offered in zip(self.gains, self.offered, strict=True))
        return float(steepest / movement.penalty.linear_rate)

    def __call__(self, price: float) -> Array:
        """`price` must be at least `least_price`."""
        statement = self.statement
        if statement.arcs is not None:
            return self._best_arcs(price)
        movement = statement.movement
        if movement is None:
            return statement.losses[statement.samples]
        total = np.zeros(len(statement.samples))
        for term, pieces, offered, gains in zip(statement.terms, self.pieces, self.offered, self.gains, strict=True):
            at_delta = pieces + movement.delta * gains[offered]
            if not movement.is_curved:
                total += term.combine(at_delta)
            elif term.is_smooth:
                total += _logistic_c_transform(at_delta, gains[offered], movement.penalty, price)
            else:
                _, rises = _best_moves(gains, movement.penalty, price)
                total += term.combine(at_delta + rises[offered])
        return total

    def _best_arcs(self, price: float) -> Array:
        samples, points, costs = self.arcs.T
        best = np.full(len(self.statement.weights), -np.inf)
        np.maximum.at(best, samples.astype(int), self.statement.losses[points.astype(int)] - price * costs)
        return best[self.statement.samples]


def _gains(term: Term, movement: Movement) -> Array:
    """‖aₖ‖_* for each piece: the most that a move of length 1 adds to it."""
    slopes = term.directions * movement.units[term.columns]
    return np.abs(term.factors) * row_norms(slopes, dual_exponent(movement.norm))[term.direction_of]


def _has_known_conjugate(movement: Movement) -> bool:
    # A subclass may be another function.
    return not movement.is_curved or type(movement.penalty) in (PowerPenalty, ExponentialPenalty)


def _best_moves(gains: Array, penalty: Penalty | None, price: float) -> tuple[Array, Array]:
    """The t ≥ 0 that maximises gain · t − λ ψ(t), and that maximum: (54), (56) and (57) of Birrell and Shen."""
    if isinstance(penalty, PowerPenalty):
        net_gains = np.maximum(gains - price * penalty.slope, 0)
        distances = (net_gains / (price * penalty.scale * penalty.power)) ** (1 / (penalty.power - 1))
        return distances, (1 - 1 / penalty.power) * net_gains * distances
    assert isinstance(penalty, ExponentialPenalty)
    growths = np.maximum(gains / (price * penalty.scale * penalty.rate), 1)
    return np.log(growths) / penalty.rate, price * penalty.scale * (growths * (np.log(growths) - 1) + 1)


def _logistic_c_transform(pieces: Array, gains: Array, penalty: Penalty | None, price: float) -> Array:
    """max over t of log(exp(L₀) + exp(L₁ + g t)) − λ ψ(t), where only the second piece has a gain g.

    We alternate between the tangent at t and the best move along that tangent, which never lowers the value.
    There can be two local maxima. Starting from each asymptote finds the nearest one and the farthest.
    """
    slopes = np.array([[0.0], [1.0]])
    for _ in range(_MOST_TANGENTS):
        distances, _ = _best_moves(slopes * gains[1], penalty, price)
        previous = slopes
        slopes = expit(pieces[1] + gains[1] * distances - pieces[0])
        if np.abs(slopes - previous).max() <= _SLOPE_TOLERANCE:
            break
    _, rises = _best_moves(slopes * gains[1], penalty, price)
    tangents = (1 - slopes) * pieces[0] + slopes * pieces[1] + entr(slopes) + entr(1 - slopes)
    return (tangents + rises).max(axis=0)


def _kl_form(statement: Statement) -> float:
    """inf over λ of λr + λ log E[exp(L^c_λ / λ)], which is (10) of Birrell and Shen."""
    c_transform = _CTransform(statement)
    least_price = c_transform.least_price
    weights = statement.weights[statement.samples]

    def objective(log_price: float) -> float:
        price = least_price + math.exp(log_price)
        levels = c_transform(price)
        top = levels.max()
        if not math.isfinite(top):
            return math.inf
        return price * statement.budget + top + price * math.log(weights @ np.exp((levels - top) / price))

    return least_value(objective, _LOG_PRICES.tolist())


def _two_piece_form(statement: Statement, movement: Movement) -> float | None:
    """The worst case of a maximum of two pieces, if the ball is a Wasserstein ball."""
    penalty = movement.penalty
    if type(penalty) is not PowerPenalty or penalty.slope > 0 or movement.delta > 0:
        return None
    if statement.is_smooth or [len(term.offered) for term in statement.terms] != [2]:
        return None
    term = statement.terms[0]
    gains = _gains(term, movement)[term.offered]
    if (gains != gains[:, :1]).any():
        return None
    radius = (statement.budget / penalty.scale) ** (1 / penalty.power)
    pieces = term.pieces_at(statement.points, term.offered)
    return two_piece_worst_case(pieces, radius * gains[:, 0], statement.weights, penalty.power)
