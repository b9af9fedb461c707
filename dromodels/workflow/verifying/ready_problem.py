"""The checks of a ready problem."""

from dromodels.certificate.bounds import WorstCaseBounds
from dromodels.interfaces import Decision, Request
from dromodels.losses.max_affine import CoupledMaxima
from dromodels.problems.base import ReadyProblem
from dromodels.problems.explicit import tightened_dual
from dromodels.progress import announce
from dromodels.results.solution import Status
from dromodels.routes.driver import solve_problem
from dromodels.workflow.verifying.coupled_maxima import verify_as_model
from dromodels.workflow.verifying.membership import lies_in_ball
from dromodels.workflow.verifying.papers import paper_programs
from dromodels.workflow.verifying.primal_near import primal_near
from dromodels.workflow.verifying.reading import statement_of
from dromodels.workflow.verifying.running import WRONG_SPLIT, Checks, components_of, unchecked, unfinished
from dromodels.workflow.verifying.squares import MASS_ESCAPES, has_escaping_mass
from dromodels.workflow.verifying.verification import Verification


def verify_problem(problem: ReadyProblem, request: Request) -> Verification:
    deadline = request.deadline
    solution = solve_problem(problem, Request(deadline=deadline, gap=request.gap))
    if deadline.passed:
        return unfinished(solution)
    worst_case = solution.distribution
    if worst_case is None:
        return unchecked(solution)
    decision = problem.as_decision(solution)
    sampled_loss = problem.loss_of(decision).on(problem.ambiguity_set)
    if solution.status != Status.OPTIMAL and sampled_loss.why_inexact() is not None:
        # The programs would only repeat that the bounds differ.
        return unchecked(solution)
    size = problem.gap_size(WorstCaseBounds(sampled_loss))
    if isinstance(sampled_loss.loss, CoupledMaxima):
        return verify_as_model(problem, solution, request, size)
    announce("stating the primal and the dual")
    statement = statement_of(problem, decision)
    if not statement.has_separate_terms:
        return unchecked(solution, WRONG_SPLIT)

    checks = Checks(request, size)
    centred, centred_decision, constant = _without_offsets(problem, decision)
    # The dual is built first because it refuses a problem whose programs would be too large.
    dual = tightened_dual(centred, centred_decision, worst_case.plan, deadline)
    if dual.model.doc:
        checks.notes.append(dual.model.doc)
    checks.solve_primal(primal_near(worst_case, statement), statement)
    checks.components["dual"] = components_of(dual.model)
    checks.solve("dual", dual.compiled, constant)
    checks.try_closed_form(statement)
    for name, build in paper_programs(centred, statement):
        checks.solve(name, build, constant, is_extra=True)
    is_in_ball = lies_in_ball(worst_case, statement)
    result = checks.verdict(solution, is_in_ball=is_in_ball)
    if is_in_ball and not (result.verified or result.unfinished) and has_escaping_mass(statement, worst_case):
        return unchecked(solution, MASS_ESCAPES)
    return result


def _without_offsets(problem: ReadyProblem, decision: Decision) -> tuple[ReadyProblem, Decision, float]:
    """The problem and the decision for centred samples, and what centring takes from the objective.

    Only programs that choose the decision need this. The others see the samples through the values of the pieces.
    """
    shift = problem.centring()
    if shift is None or not shift.holds(shift.centred(decision)):
        return problem, decision, 0.0
    return shift.problem, shift.centred(decision), shift.constant
