"""A sum of maxima as a recourse:  Σₜ maxₖ pieceₜₖ(z)  =  min {Σₜ yₜ : yₜ ≥ pieceₜₖ(z)}."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.losses.max_affine import MOST_LISTED
from dromodels.losses.pieces import Pieces
from dromodels.solvers.conic.sparse_rows import indicator
from dromodels.solvers.recourse.loss import RecourseLoss
from dromodels.solvers.recourse.program import RecourseProgram, Vertices


def as_recourse(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet, *, has_epigraph: bool = False) -> RecourseLoss:
    """`has_epigraph` says that the block can also state the sum multiplied out."""
    columns = np.arange(ambiguity_set.samples.shape[1])
    tables = [np.column_stack([term.slopes_on(columns), term.intercepts()]) for term in terms]
    maxima = [table for table in tables if len(table) > 1]
    affine = sum((table for table in tables if len(table) == 1), np.zeros((1, len(columns) + 1)))
    counts = list(map(len, maxima))
    whole = np.full(len(maxima), np.inf)
    rows = indicator(np.repeat(np.arange(len(maxima)), counts), len(maxima))
    program = RecourseProgram(
        np.ones(len(maxima)), rows, np.zeros(sum(counts)), np.full(sum(counts), np.inf), -whole, whole
    )
    no_costs = sparse.csr_array((len(maxima), len(columns)))
    loss = RecourseLoss.split(program, np.concatenate([*maxima, affine]), affine[:0], no_costs, ambiguity_set)
    if loss.n_terms == 1 and math.prod(counts) <= MOST_LISTED and not loss.terms[0].memory.mover.is_separable:
        loss.terms[0].memory.every_vertex = _combinations(counts)
    return replace(loss, has_epigraph=has_epigraph)


def _combinations(counts: list[int]) -> Vertices:
    """A vertex takes one piece of each maximum."""
    choices = np.indices(counts).reshape(len(counts), -1)
    duals = [np.eye(count)[chosen] for count, chosen in zip(counts, choices, strict=True)]
    return Vertices(np.column_stack([*duals, np.ones(choices.shape[1])]), np.zeros(choices.shape[1]))
