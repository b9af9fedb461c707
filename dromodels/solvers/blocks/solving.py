"""The outcomes of the rounds, for the user's program with its blocks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.squared import SquaredLoss
from dromodels.results.solution import TOLERANCE, Status
from dromodels.solvers.blocks.branching import Tree, suits_branching
from dromodels.solvers.blocks.master import Master
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.rounds import Rounds, Solved
from dromodels.solvers.blocks.support_prices import pushed_multipliers
from dromodels.solvers.blocks.zero_optimum import ZeroOptimum
from dromodels.solvers.conic.backends import best_outcome
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.proofs import checked_point, descends, recession_of
from dromodels.solvers.recourse.relaxations import UnderRules


def block_outcomes(program: Program, terms: Sequence[RiskTerm], deadline: Deadline) -> Iterator[Outcome]:
    """Each `bound` is a lower bound on the optimum, and a status of `infeasible` or `unbounded` is proved."""
    rounds = Rounds(program, terms, deadline)
    by_branching: Iterable[Solved] = ()
    zero = ZeroOptimum(program, terms, deadline)
    if suits_branching(rounds):
        tree = Tree(rounds)
        # No tree closes on bounds that are noise.
        if (root := tree.rough_root()) is not None:
            yield from zero.outcomes_if_near(root.master.for_user(root.outcome))
        by_branching = tree.solutions()
    for solved in itertools.chain(by_branching, rounds.solutions()):
        master, outcome = solved
        if outcome.status != Status.UNBOUNDED or rounds.is_exact:
            found = replace(master.for_user(outcome), block_multipliers=pushed_multipliers(rounds, solved))
            yield found
            yield from zero.outcomes_if_near(found)
            continue
        # A relaxation can be unbounded although the blocks are not.
        sizes = rounds.warm.sizes(master)[: program.n_columns]
        ray = _improving_ray(program, terms, sizes, deadline)
        if ray is not None and _has_point(program, terms, deadline):
            lengths = np.abs(ray) / sizes
            culprits = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths > TOLERANCE)]
            yield replace(master.for_user(outcome), culprits=tuple(culprits.tolist()))
    yield from _with_affine_rules(rounds)


def _with_affine_rules(rounds: Rounds) -> Iterator[Outcome]:
    """The last master's best decision among those that affine rules serve. That restriction proves no bound."""
    if rounds.deadline.passed:
        return
    needed = (UnderRules.if_needed(term, rounds.users.n_columns) for term in rounds.terms)
    restrictions = [each for each in needed if each is not None]
    if not restrictions:
        return
    master = Master(rounds.users, [each.statement for each in (*restrictions, *rounds.relaxations)])
    # The rules' program is large and degenerate, which takes the simplex method far longer.
    outcome = best_outcome(master.program, rounds.deadline, "auto" if rounds.users.integer.any() else "clarabel")
    if outcome is None or outcome.x is None:
        return
    for number, restriction in enumerate(restrictions):
        restriction.offer(master.point_of(number, outcome.x))
    yield replace(master.for_user(outcome), bound=-np.inf, row_duals=None)


def _improving_ray(program: Program, terms: Sequence[RiskTerm], sizes: Array, deadline: Deadline) -> Array | None:
    """Along a ray, a worst case rises at most as fast as the worst case of the loss's own rise."""
    # That does not hold for a square, whose rise grows along the ray.
    if any(isinstance(term.numbered_loss, SquaredLoss) for term in terms):
        return None
    recession = recession_of(program, np.where(program.own_columns, np.inf, sizes))
    rises = [term.recession() for term in terms]
    ray = _settled_point(recession, rises, deadline)
    return ray if ray is not None and np.abs(ray / sizes).max() > 0.5 and descends(program, ray) else None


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
