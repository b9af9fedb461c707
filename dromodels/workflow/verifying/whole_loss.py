"""A block's worst case at the variables' values, read from the user's own loss and ball."""

from dataclasses import replace
from functools import cached_property

from dromodels.losses.max_affine import multiplied_out
from dromodels.models.risk import RiskData
from dromodels.models.statement import Statement
from dromodels.workflow.user_models.blocks import BlockLoss
from dromodels.workflow.verifying.reading import statement_of, term_of


class WholeLoss:
    """`size` is what an error in the worst case is measured against."""

    def __init__(self, block: RiskData) -> None:
        loss = BlockLoss(block)
        self.problem = loss.problem()
        self.size = loss.size(self.problem)

    @cached_property
    def ball_as_given(self) -> Statement:
        return statement_of(self.problem, {})

    def statement(self) -> Statement:
        return self.ball_as_given

    def as_one_maximum(self) -> Statement:
        """The tail of a sum does not split, so where samples move, the sum is multiplied out."""
        statement = self.statement()
        if statement.movement is None or len(statement.terms) == 1:
            return statement
        pieces = multiplied_out(self.problem.loss_of({}).epigraph().terms)
        return replace(statement, terms=[term_of(pieces, len(statement.points))])
