"""The outcomes of the rounds, for the user's program with its blocks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.results.solution import Status
from dromodels.solvers.blocks.branching import Tree, suits_branching
from dromodels.solvers.blocks.master import Master
from dromodels.solvers.blocks.rays import unbounded_columns
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.rounds import Rounds, Solved
from dromodels.solvers.blocks.support_prices import pushed_multipliers
from dromodels.solvers.blocks.zero_optimum import ZeroOptimum
from dromodels.solvers.conic.backends import best_outcome
from dromodels.solvers.conic.program import Outcome, Program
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
        is_in_doubt = outcome.status == Status.UNBOUNDED and not rounds.is_exact
        if not is_in_doubt:
            found = replace(master.for_user(outcome), block_multipliers=pushed_multipliers(rounds, solved))
            if not master.program.is_linear:
                # Even where an interior point near 0 would pass, the exact decision is the cleaner one.
                yield from zero.outcomes_if_near(found)
            yield found
            yield from zero.outcomes_if_near(found)
        # A relaxation can be unbounded although the blocks are not.
        if is_in_doubt or rounds.warm.needed_box:
            sizes = rounds.warm.sizes(master)[: program.n_columns]
            if culprits := unbounded_columns(program, terms, sizes, deadline):
                yield Outcome(outcome.solver, Status.UNBOUNDED, culprits=culprits)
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
