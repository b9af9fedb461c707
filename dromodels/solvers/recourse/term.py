"""One term of a recourse, and what has been learnt of it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.solvers.recourse.copies import Copies
from dromodels.solvers.recourse.moves import Mover
from dromodels.solvers.recourse.program import RecourseProgram, Vertices

# Each sample is offered the pieces that it took in this many searches and proofs.
_REMEMBERED = 4


class Seen(NamedTuple):
    """For each sample, a vertex and the point at which it was found. With uncertain costs it holds only at those."""

    vertices: Vertices
    points: Array


class Memory:
    """What has been learnt of a program and its samples. It serves every decision.

    `mover` moves all coordinates. `cost_mover` moves those in which the recourse is concave, and `side_mover` the rest.
    At `farthest_move`, the lightest sample would spend the whole budget.
    """

    def __init__(
        self, program: RecourseProgram, mover: Mover, is_concave: Array | None = None, farthest_move: float = 0.0
    ) -> None:
        self.program = program
        self.mover = mover
        self.is_concave = is_concave
        self.side_mover = mover
        self.cost_mover: Mover = replace(mover.in_box, transport=None)
        if is_concave is not None:
            # Two moves fit into a hard ball together if each has this share of its radius.
            is_shared = mover.transport is not None and mover.units[is_concave].any() and mover.units[~is_concave].any()
            share = 2 ** (-1 / mover.transport.norm.order) if is_shared and mover.transport else 1.0
            self.side_mover = mover.only(~is_concave, share)
            self.cost_mover = mover.only(is_concave, share)
        self.farthest_move = farthest_move
        # Offered to all samples: the commonest of late, and those that a listing or a proof found.
        self.shared = Vertices(np.zeros((0, program.n_rows + 1)), np.zeros(0))
        self.listed = self.shared
        # Offered to each sample: its own of late, and those of the last worst case.
        self.own: deque[Seen] = deque(maxlen=_REMEMBERED)
        self.worst: list[Seen] = []
        # For a program whose vertices are known in advance.
        self.every_vertex: Vertices | None = None
        self.has_too_many_pieces = False
        self.has_too_many_cells = False
        # Results that depend on the decision only through the slopes, with the slopes that they were found for.
        self.by_slopes: dict[str, tuple[Array, Any]] = {}

    def for_program(self, program: RecourseProgram) -> "Memory":
        """An empty memory with the same moves."""
        return Memory(program, self.mover, self.is_concave, self.farthest_move)

    @property
    def offered(self) -> Vertices:
        return Vertices.joined([self.shared, self.listed])

    def keep(self, vertices: Vertices) -> None:
        self.listed = Vertices.joined([self.listed, vertices]).commonest(self.listed.size + vertices.size)

    @cached_property
    def at_samples(self) -> Copies:
        return Copies(self.program, len(self.mover.starts))

    @cached_property
    def at_moved_samples(self) -> Copies:
        """Apart from `at_samples`, so that each copy starts from a basis that suits it."""
        return Copies(self.program, len(self.mover.starts))

    @cached_property
    def along_directions(self) -> Copies:
        return Copies(self.program, max(2 * self.mover.starts.shape[1], 1))

    @cached_property
    def of_breaches(self) -> "Memory":
        """The memory of the program that measures by how much the recourse fails."""
        return Memory(self.program.elastic, self.mover.anywhere)

    @cached_property
    def of_rays(self) -> "Memory":
        """That of the program without costs, whose dual is the cone of this one's rays."""
        return Memory(replace(self.program, cost=0 * self.program.cost), self.mover.anywhere)


@dataclass(frozen=True, eq=False)
class Recourse:
    """The least cost of the memory's program, for b = rhs @ (z[columns], 1). The last entry of b adds to the cost.

    `rhs` holds numbers, or what stands for affine functions of a decision. `cost_slopes` @ z[columns] is added to the
    variables' costs.
    """

    memory: Memory
    columns: Array
    rhs: Array
    cost_slopes: sparse.csr_array | None = None

    @property
    def program(self) -> RecourseProgram:
        return self.memory.program

    @property
    def breach(self) -> "Recourse":
        """The term that measures by how much this one fails. It is 0 exactly where there is a recourse."""
        return Recourse(self.memory.of_breaches, self.columns, np.pad(self.rhs[:-1], ((0, 1), (0, 0))))

    def variable_costs(self, points: Array) -> Array:
        """A row for each point, or one for all."""
        return self.program.cost[None] + (0.0 if self.cost_slopes is None else points @ self.cost_slopes.T)

    def evaluated(self, values_of: Callable[[Array], Array]) -> "Recourse":
        return replace(self, rhs=values_of(self.rhs))
