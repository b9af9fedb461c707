"""The proof that a model with blocks is unbounded: a point, and a ray along which the objective falls.

Along a ray, a worst case rises at most as fast as the worst case of the loss's own rise. A square rises ever faster,
so there the ray must leave every score as it is.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.pieces import Pieces
from dromodels.losses.squared import SquaredLoss
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.rounds import Rounds
from dromodels.solvers.conic.program import Program
from dromodels.solvers.conic.proofs import checked_point, descends, recession_of


def unbounded_columns(program: Program, terms: Sequence[RiskTerm], sizes: Array, deadline: Deadline) -> tuple[int, ...]:
    """Those that move along the ray, the furthest first. There are none without a proof."""
    ray = _improving_ray(program, terms, sizes, deadline)
    if ray is None or not _has_point(program, terms, deadline):
        return ()
    lengths = np.abs(ray) / sizes
    return tuple(np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths > TOLERANCE)].tolist())


def _improving_ray(program: Program, terms: Sequence[RiskTerm], sizes: Array, deadline: Deadline) -> Array | None:
    recession = recession_of(program, np.where(program.own_columns, np.inf, sizes))
    rises = []
    for term in terms:
        loss = term.numbered_loss
        if isinstance(loss, SquaredLoss):
            for square in loss.squares:
                recession = recession.with_rows(_score_changes(term, square.score, program.n_columns), 0.0, 0.0)
            term = replace(term, numbered_loss=loss.without_squares())
        rises.append(term.recession())
    ray = _settled_point(recession, rises, deadline)
    return ray if ray is not None and np.abs(ray / sizes).max() > 0.5 and descends(program, ray) else None


def _score_changes(term: RiskTerm, score: Pieces, n_columns: int) -> sparse.csr_array:
    """How the columns change the score at each point, and its slope in each coordinate that can move."""
    ambiguity_set = term.ambiguity_set
    points = ambiguity_set.samples[np.ix_(ambiguity_set.destinations, score.columns)]
    moves = np.eye(len(score.columns), len(score.columns) + 1)[ambiguity_set.units[score.columns] > 0]
    numbers = np.append(score.directions[0], score.constants)
    combinations = term.entries.matrix(n_columns)[term.entries.combination_of[numbers]]
    return sparse.csr_array(np.vstack([np.column_stack([points, np.ones(len(points))]), moves])) @ combinations


def _has_point(program: Program, terms: Sequence[RiskTerm], deadline: Deadline) -> bool:
    return _settled_point(program.minimising(np.zeros(program.n_columns)), terms, deadline) is not None


def _settled_point(program: Program, terms: Sequence[RiskTerm], deadline: Deadline) -> Array | None:
    """A solution of a master that meets its constraints, and that no sample cuts off."""
    rounds = Rounds(program, terms, deadline)
    while not deadline.passed:
        points = (checked_point(master.program, outcome) for master, outcome in rounds.solutions())
        x = next((point for point in points if point is not None), None)
        if x is None or len(x) != rounds.master.n_columns:
            return None
        if not rounds.tighten(x):
            return x[: program.n_columns]
    return None
