"""A ready problem in a box that binds, solved as a model with one block.

The explicit dual has a multiplier for each number in the samples. A block's masters do not grow with them.
"""

from abc import abstractmethod
from collections.abc import Iterator

from dromodels.ambiguity.supports import Box
from dromodels.interfaces import Candidate, Problem, Request, SampledProblem
from dromodels.routes.structured import STRUCTURED, StructuredRoute

# Below this many numbers in the samples, the explicit dual is as quick.
_FEWEST_CELLS = 500


class HasBlock(SampledProblem):
    @property
    @abstractmethod
    def is_one_block(self) -> bool:
        """Whether the model that `declare` states, with its loss as a block of maxima, is the whole problem."""


class OneBlockRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        if not (isinstance(problem, HasBlock) and problem.is_one_block):
            return False
        ambiguity_set = problem.ambiguity_set
        return isinstance(ambiguity_set.support, Box) and ambiguity_set.samples.size >= _FEWEST_CELLS

    def candidates(self, problem: HasBlock, request: Request) -> Iterator[Candidate]:
        # Pyomo takes longer to import than the other routes take to finish.
        from dromodels.models.user_model import user_model
        from dromodels.routes.coupled_maxima import as_model
        from dromodels.routes.stated_dual import values_of
        from dromodels.solvers.blocks.solving import block_outcomes

        model, variables = as_model(problem, lambda decision: problem.loss_of(decision).epigraph().terms)
        with user_model(model) as opened:
            for outcome in block_outcomes(opened.program, [each.term for each in opened.blocks], request.deadline):
                if outcome.x is not None:
                    opened.compiled.load(outcome.x)
                    yield Candidate(values_of(variables), STRUCTURED, bound=outcome.bound, heeds_support=True)
