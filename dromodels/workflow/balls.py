"""The balls of a ready problem, a two-stage problem or a user's model; and that problem without them."""

from typing import Any, NamedTuple

from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.costs import SoftBallCost
from dromodels.results.balls_in_use import BallInUse
from dromodels.workflow.composite import Composite
from dromodels.workflow.solving import is_pyomo_model
from dromodels.workflow.subject import Subject
from dromodels.workflow.subjects import subject_of


def balls_in(problem: Any) -> tuple[BallInUse, ...]:
    if is_pyomo_model(problem):
        from dromodels.problems.chance.solving import balls_of

        return balls_of(problem)
    if isinstance(problem, Composite):
        return problem._balls()
    return (BallInUse.of(problem.ambiguity_set, problem.columns),)


class SampleAverage(NamedTuple):
    """A problem that trusts its samples, to be solved at radius 0. `ambiguity` has `evaluate` do the same."""

    subject: Subject
    ambiguity: Any


def sample_average(problem: Any) -> SampleAverage:
    if not is_pyomo_model(problem):
        ball = _only_the_samples(problem.ambiguity)
        return SampleAverage(subject_of(problem.changed(ambiguity=ball)), ball)
    from dromodels.models.risk import risk_blocks
    from dromodels.workflow.user_models.copies import cloned

    _root, copy = cloned(problem)
    balls = {block.name: _only_the_samples(block.inputs.ball) for block in risk_blocks(copy)}
    for block in risk_blocks(copy):
        block.update(ambiguity=balls[block.name])
    return SampleAverage(subject_of(copy), balls)


def _only_the_samples(ball: Ball) -> Ball:
    """Radius 0 alone would leave the free moves of a soft ball."""
    _, cost = ball.stages()
    return WassersteinBall(0.0) if isinstance(cost, SoftBallCost) else ball.with_radius(0.0)
