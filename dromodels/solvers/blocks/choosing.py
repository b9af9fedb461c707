"""The relaxation with which each block starts."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.deadline import Deadline
from dromodels.losses.scenario import ListedLoss
from dromodels.losses.squared import SquaredLoss
from dromodels.solvers.blocks.box_moves import has_box_moves, n_confined_cells
from dromodels.solvers.blocks.boxed_dual import BoxedDual
from dromodels.solvers.blocks.dormant import Dormant, may_be_dormant
from dromodels.solvers.blocks.integer_chords import IntegerChords
from dromodels.solvers.blocks.integer_ties import Tie, integer_ties
from dromodels.solvers.blocks.merged_dual import MergedDual
from dromodels.solvers.blocks.point_dual import PointDual
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.reweighting_cuts import ReweightingCuts
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.scenario_cuts import ScenarioCuts
from dromodels.solvers.blocks.shifted_loss import ShiftedLoss
from dromodels.solvers.blocks.sorted_kinks import SortedKinks
from dromodels.solvers.blocks.square_cuts import SquareCuts
from dromodels.solvers.blocks.square_dual import SquareDual
from dromodels.solvers.blocks.stated_square import StatedSquare
from dromodels.solvers.conic.program import Program
from dromodels.solvers.recourse.loss import RecourseLoss
from dromodels.solvers.recourse.relaxations import recourse_relaxation

# Up to this many rows for samples or arcs, one solve of the whole dual is quicker than a dozen rounds.
FEW_ROWS = 600
# With more blocks than this, those that only limit the decision start outside the master.
FEW_BLOCKS = 8
# Beyond this many samples, merging them is quicker than a column for each.
MOST_KINKS = 1_200
# Beyond this many candidate points, cuts are quicker than a level for each.
MANY_POINTS = 20_000
# Up to this many integers we branch ourselves. Beyond, HiGHS's cuts and heuristics are worth their time.
MOST_INTEGERS = 30


def first_relaxations(program: Program, terms: Sequence[RiskTerm], deadline: Deadline) -> list[Relaxation]:
    relaxations: list[Relaxation] = []
    ties = integer_ties(program)
    may_sleep = may_be_dormant(program, terms) if len(terms) > FEW_BLOCKS else np.zeros(len(terms), bool)
    for term, is_dormant in zip(terms, may_sleep, strict=True):
        if isinstance(term.numbered_loss, RecourseLoss):
            relaxations.append(recourse_relaxation(term, program, deadline))
            continue
        if isinstance(term.numbered_loss, SquaredLoss):
            relaxations.append(IntegerChords.of(term, ties, program, deadline) or _for_squares(term, program, deadline))
            continue
        relaxation = partial(_relaxation, term, ties, program, deadline)
        shifted = ShiftedLoss.of(term, program.n_columns)
        relaxations.append(shifted or (Dormant(term, program.n_columns, relaxation) if is_dormant else relaxation()))
    return relaxations


def _for_squares(term: RiskTerm, program: Program, deadline: Deadline) -> Relaxation:
    squares = StatedSquare.of(term, program.n_columns)
    cuts = partial(SquareCuts, term, program.n_columns, squares, deadline, keeps_cuts=bool(program.integer.any()))
    return SquareDual(term, program.n_columns, squares, cuts) if SquareDual.takes(term, squares) else cuts()


def _has_simple_dual(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the ball only adds to each piece of the loss, in proportion to its slope."""
    transport = ambiguity_set.transport
    return not ambiguity_set.shifts_mass and (transport is None or transport.is_linear or transport.is_hard)


def _relaxation(term: RiskTerm, ties: Mapping[int, Tie], program: Program, deadline: Deadline) -> Relaxation:
    ambiguity_set = term.ambiguity_set
    if not _has_simple_dual(ambiguity_set) and (chords := IntegerChords.of(term, ties, program, deadline)):
        return chords
    stage = ambiguity_set.transport_stage
    if isinstance(stage, FiniteTransport):
        if len(ambiguity_set.destinations) > MANY_POINTS and ReweightingCuts.takes(term):
            return ReweightingCuts(term, program.n_columns, np.clip(0.0, program.lower, program.upper), 0.0)
        return PointDual(term, program.n_columns, has_all_arcs=len(stage.arcs.costs) <= FEW_ROWS)
    if isinstance(term.numbered_loss, ListedLoss):
        if ambiguity_set.reweighting_stage.draws_on_budget and program.integer.sum() > MOST_INTEGERS:
            return ScenarioCuts(term, program.n_columns)
        return PointDual(term, program.n_columns, has_all_arcs=True)
    if len(ambiguity_set.rows) <= MOST_KINKS and (kinks := SortedKinks.of(term, program.n_columns)):
        return kinks
    merges = len(ambiguity_set.rows) * term.numbered_loss.n_pieces > FEW_ROWS
    is_continuous = not program.integer.any()
    # Within a box, the whole dual also has a few rows for each coordinate of each sample.
    if has_box_moves(term) and (merges or n_confined_cells(term) > 2 * FEW_ROWS):
        return BoxedDual(term, program.n_columns, is_continuous=is_continuous)
    return MergedDual(term, program.n_columns, merges=merges, is_continuous=is_continuous)
