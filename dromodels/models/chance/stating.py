"""States a chance constraint by linear rows, with binaries for the samples that may fail."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Array, Expr, InputError, is_symbolic
from dromodels.models.chance.reading import Chance
from dromodels.models.cones import bound_norm
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot, without_collection
from dromodels.solvers.chance.binary_form import BinaryForm, size_of
from dromodels.solvers.chance.event import with_rounding
from dromodels.solvers.chance.pieces import AffineRows
from dromodels.solvers.chance.rules import AlongArcs, Count, Margin, common_unit

# Stating this many rows takes seconds, and branch and bound would hardly get past their first relaxation.
MOST_ROWS = 25_000


def state_rows(block: Any, chance: Chance, rows: AffineRows, limit: Expr = 0.0) -> None:
    """rows ≤ limit."""
    bodies = [body - limit for body in chance.expressions(rows)]
    _state_nonpositive(block, "quantile", bodies, "a piece's worst-case quantile is at most 0")


def _state_nonpositive(block: Any, name: str, bodies: Sequence[Expr], doc: str) -> None:
    """Pyomo takes no row without a variable. One that fails gets a variable that cannot help it."""
    component = pyo.Constraint(range(len(bodies)), doc=doc)
    block.add_component(name, component)
    for number, body in enumerate(bodies):
        if is_symbolic(body):
            component[number] = body <= 0
        elif body > 0:
            if block.component("idle") is None:
                block.idle = pyo.Var(bounds=(0, None), initialize=0)
            component[number] = block.idle + body <= 0


def require_within_limits(chance: Chance, rule: Count) -> None:
    assert chance.pieces is not None
    n_rows = size_of(chance.pieces, rule, chance.quantiles).n_rows
    if n_rows > MOST_ROWS:
        raise InputError(
            f"The exact form of {chance.block.name} would have {n_rows:,} rows with binaries, and the limit is "
            f"{MOST_ROWS:,}. Use fewer samples, or method='auto'."
        )


@without_collection()
def state_binary_form(block: Any, chance: Chance, form: BinaryForm, failing: Array | None = None) -> None:
    """`failing` says which points fail at a decision to start from."""
    labels = chance.point_labels
    points = form.failing_points.tolist()
    block.MAY_FAIL = pyo.Set(initialize=[labels[point] for point in points], doc="the samples that can fail")
    block.fails = pyo.Var(block.MAY_FAIL, domain=pyo.Binary, doc="y, whether the sample fails")
    fails = dict(zip(points, block.fails.values(), strict=True))
    if failing is not None:
        for point, variable in fails.items():
            variable.set_value(int(failing[point]))

    state_rows(block, chance, form.necessary_rows)
    _state_cells(block, chance, form, fails)
    if form.chains:
        _state_chains(block, chance, form, fails)
    if fails and isinstance(form.rule, AlongArcs):
        _state_moves(block, chance, form, fails)
    elif fails:
        _state_count(block, chance, form, fails)


def state_fractional_form(block: Any, chance: Chance, form: BinaryForm) -> None:
    """The same without integers, which is a relaxation."""
    state_binary_form(block, chance, form)
    block.fails.domain = pyo.UnitInterval


def _state_cells(block: Any, chance: Chance, form: BinaryForm, fails: dict[int, Any]) -> None:
    """The rows of the pieces at the points. Without a margin, the chains imply those of fixed pieces."""
    has_margin = isinstance(form.rule, Margin)
    gains = _state_gains(block, chance, form)
    margins = _state_margin(block, chance, form, fails, gains) if has_margin else {}
    rows = np.flatnonzero(has_margin | ~form.pieces.is_fixed[form.row_pieces])
    bodies = chance.expressions(form.rows.take(rows))
    rates = form.rates.tolist()
    cells = zip(form.row_pieces[rows].tolist(), form.row_points[rows].tolist(), form.big_m[rows].tolist(), strict=True)
    for number, (piece, point, big_m) in enumerate(cells):
        if piece in gains and form.rule.reach:
            bodies[number] += form.rule.reach * gains[piece]
        if rates[piece]:
            bodies[number] += rates[piece] * margins[point]
        if big_m:
            bodies[number] -= big_m * fails[point]
    _state_nonpositive(block, "holds_or_fails", bodies, "a piece is at most 0 at a sample, unless that fails")


def _state_chains(block: Any, chance: Chance, form: BinaryForm, fails: dict[int, Any]) -> None:
    rows = np.concatenate(form.chains).tolist()
    block.passed = pyo.Var(rows, bounds=(0, 1), doc="whether a piece is above 0 at this sample and all higher ones")
    passed = dict(block.passed.items())
    points = form.row_points.tolist()
    bodies = [passed[row] - fails[points[row]] for row in rows]
    _state_nonpositive(block, "passed_fail", bodies, "a sample that is passed fails")
    bodies = [passed[lower] - passed[higher] for chain in form.chains for higher, lower in pairwise(chain.tolist())]
    _state_nonpositive(block, "passed_in_order", bodies, "the highest samples are passed first")
    tops = chance.expressions(form.rows.take(np.array([chain[0] for chain in form.chains])))
    bodies = [
        top + Dot(map(passed.get, chain.tolist()))(np.diff(form.big_m[chain], append=0).tolist())
        for top, chain in zip(tops, form.chains, strict=True)
    ]
    _state_nonpositive(
        block, "covers_the_rest", bodies, "a piece is at most 0 at the highest sample that is not passed"
    )


def _state_count(block: Any, chance: Chance, form: BinaryForm, fails: dict[int, Any]) -> None:
    """Whole numbers, where the weights allow them, leave nothing to a solver's tolerance."""
    weights = chance.term.ambiguity_set.point_weights
    tolerated = with_rounding(form.rule.tolerated)
    unit = common_unit(weights)
    if unit is None:
        counts = weights / chance.term.risk
        limit = tolerated / chance.term.risk
    else:
        counts = np.round(weights / unit)
        limit = math.floor(tolerated / unit)
    total = pyo.quicksum(float(counts[point]) * variable for point, variable in fails.items())
    _state_nonpositive(block, "few_fail", [total - limit], "the samples that fail have little weight")


def _state_moves(block: Any, chance: Chance, form: BinaryForm, fails: dict[int, Any]) -> None:
    """The dual of the worst-case mean of y:  λ r + Σᵢ wᵢ sᵢ ≤ ε  with  sᵢ ≥ yⱼ − λ cᵢⱼ."""
    ambiguity_set = chance.term.ambiguity_set
    assert ambiguity_set.arcs is not None
    arcs = ambiguity_set.arcs.where(np.isin(ambiguity_set.arcs.destinations, list(fails)))
    block.price = pyo.Var(domain=pyo.NonNegativeReals, doc="λ")
    block.level = pyo.Var(np.unique(arcs.origins).tolist(), bounds=(0, 1), doc="sᵢ")
    moves = zip(arcs.origins.tolist(), arcs.destinations.tolist(), arcs.costs.tolist(), strict=True)
    bodies = [fails[point] - cost * block.price - block.level[sample] for sample, point, cost in moves]
    _state_nonpositive(block, "covers_moves", bodies, "sᵢ ≥ yⱼ − λ cᵢⱼ")
    mean = pyo.quicksum(float(ambiguity_set.weights[sample]) * level for sample, level in block.level.items())
    block.few_fail = pyo.Constraint(
        expr=ambiguity_set.budget * block.price + mean <= form.rule.tolerated, doc="λ r + Σ wᵢ sᵢ ≤ ε"
    )


def _state_gains(block: Any, chance: Chance, form: BinaryForm) -> dict[int, Any]:
    """gain ≥ ‖a‖_*, by piece. Under a margin all pieces have the same."""
    pieces = form.with_gain.tolist()
    if not pieces:
        return {}
    transport = chance.term.ambiguity_set.transport
    assert transport is not None
    stated = pieces[:1] if isinstance(form.rule, Margin) else pieces
    columns = np.flatnonzero(transport.norm.units * form.pieces.slopes[stated].any(axis=0))
    block.PIECES = pyo.Set(initialize=stated, doc="the pieces whose slopes hold variables")
    block.DIMS = pyo.Set(initialize=columns.tolist(), doc="the coordinates that move")
    block.gain = pyo.Var(block.PIECES, bounds=(0, form.highest_gain), doc="at least ‖a‖_*")
    slopes: dict[tuple[int, int], Expr] = {}
    for piece in stated:
        rows = form.pieces.rows_of_entries(form.pieces.slopes[piece, columns]).scaled(transport.norm.units[columns])
        slopes |= {(piece, column): slope for column, slope in zip(block.DIMS, chance.expressions(rows), strict=True)}
    block.slope = pyo.Var(block.PIECES, block.DIMS, doc="a, for each unit of a move")

    @constraints(block, block.PIECES, block.DIMS)
    def defines_slope(piece: int, column: int) -> Expr:
        """a in the model's variables"""
        return block.slope[piece, column] == slopes[piece, column]

    bound_norm(block, "norm", block.PIECES, block.DIMS, block.slope, block.gain, transport.norm.dual_order)
    return {piece: block.gain[piece if piece in stated else stated[0]] for piece in pieces}


def _state_margin(
    block: Any, chance: Chance, form: BinaryForm, fails: dict[int, Any], gains: dict[int, Any]
) -> dict[int, Expr]:
    """Returns t − rᵢ by point: the distance that it keeps from failure. With a gain, distances count times that."""
    rule = form.rule
    assert isinstance(rule, Margin)
    gain = next(iter(gains.values()), 1.0)
    longest = form.longest_margin
    labels = chance.point_labels
    points = np.unique(form.row_points).tolist()
    block.NEAR = pyo.Set(initialize=[labels[point] for point in points], doc="the samples that can be within t")
    block.margin = pyo.Var(bounds=(0, longest), doc="t")
    block.shortfall = pyo.Var(block.NEAR, bounds=(0, longest), doc="rᵢ, by how much the sample is nearer than t")
    shortfalls = dict(zip(points, block.shortfall.values(), strict=True))

    risk = chance.term.risk
    shares = chance.term.ambiguity_set.weights / risk
    mean_shortfall = pyo.quicksum(float(shares[point]) * shortfall for point, shortfall in shortfalls.items())
    block.outlasts_budget = pyo.Constraint(
        expr=block.margin - mean_shortfall >= rule.required / risk * gain, doc="ε t − Σ wᵢ rᵢ ≥ the radius, over ε"
    )

    @constraints(block, block.MAY_FAIL)
    def counts_as_zero(label: Any) -> Expr:
        """A sample that fails is at the distance 0"""
        return block.margin - block.shortfall[label] <= longest * (1 - block.fails[label])

    floors = [floor + block.margin for floor in chance.expressions(form.floors)]
    _state_nonpositive(block, "rest_keep_margin", floors, "the samples without a row are at least t away")
    return {point: block.margin - shortfall for point, shortfall in shortfalls.items()}
