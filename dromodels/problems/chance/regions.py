"""Where the arguments of each chance constraint can lie, among the decisions that are as good as the best so far."""

from functools import cached_property

from dromodels.deadline import Deadline
from dromodels.models.chance.reading import Chance
from dromodels.problems.chance.variants import Trial, Variants
from dromodels.solvers.blocks.choosing import first_relaxations
from dromodels.solvers.blocks.master import Master
from dromodels.solvers.chance.region import Region, RelaxedModel

# The limit on the cost lies this share of its scale above the best decision's, which must stay well inside.
_CUTOFF_MARGIN = 1e-4


class Regions:
    def __init__(self, variants: Variants, best: Trial | None, deadline: Deadline) -> None:
        self.variants = variants
        self.best = best
        self.deadline = deadline
        self._known: dict[Chance, Region] = {}

    def of(self, chance: Chance) -> Region:
        if chance not in self._known:
            columns = self.variants.model.compiled.argument_columns[chance.block]
            self._known[chance] = self._relaxed_model.region(columns, chance.own_region())
        return self._known[chance]

    @cached_property
    def _relaxed_model(self) -> RelaxedModel:
        """The convex part of the model, with a first relaxation of each other block."""
        model = self.variants.model
        program = model.compiled.relaxation
        if self.best is not None and self.best.assessment is not None:
            cutoff = self.best.solution.upper + _CUTOFF_MARGIN * self.best.assessment.scale
            program = program.with_cost_at_most(cutoff - program.constant)
        chance_blocks = {chance.block for chance in self.variants.chances}
        if others := [each.term for each in model.blocks if each.block not in chance_blocks]:
            relaxations = first_relaxations(program, others, self.deadline)
            program = Master(program, [each.statement for each in relaxations]).program
        return RelaxedModel(program, self.deadline)
