"""Random two-stage models, under every ball and support, against brute force."""

import time

import dromodels as dm
from benchmarks.reliability.trials import TIME_LIMIT, Trial, Verdict, crash_report
from benchmarks.reliability.two_stage.drawing import draw_instance, problem_of
from benchmarks.reliability.two_stage.reference import reference_solution

# Either side may be off by the gap of 1e-6, of a scale that is at most a few times the model's values.
TOLERANCE = 1e-5
CERTIFIED = ("optimal", "infeasible", "unbounded")


def run(seed: int) -> Trial:
    instance = draw_instance(seed)
    started = time.perf_counter()
    try:
        problem, factor = problem_of(instance, seed)
        solution = dm.solve(problem, time_limit=TIME_LIMIT)
        seconds = time.perf_counter() - started
        return Trial(seed, str(instance), *_compared(solution, factor, instance), seconds)
    except Exception as error:
        return Trial(seed, str(instance), Verdict.CRASHED, crash_report(error), time.perf_counter() - started)


def _compared(solution, factor, instance) -> tuple[Verdict, str]:
    reference = reference_solution(instance)
    if reference.status not in CERTIFIED and solution.status not in CERTIFIED:
        return Verdict.NOT_CERTIFIED, f"{solution.status}, gap {solution.gap:.0e}; the reference is {reference.status}"
    if reference.status not in CERTIFIED:
        return Verdict.NO_REFERENCE, f"the reference is {reference.status}, and we are {solution.status}"
    if solution.status in CERTIFIED and solution.status != reference.status:
        return Verdict.WRONG, f"{solution.status}, but the reference is {reference.status}"
    if reference.status == "optimal":
        lower, upper = sorted([solution.lower / factor, solution.upper / factor])
        tolerance = TOLERANCE * max(1, abs(reference.value))
        if not lower - tolerance <= reference.value <= upper + tolerance:
            return Verdict.WRONG, f"{reference.value} is outside [{lower}, {upper}]"
    if solution.status not in CERTIFIED:
        return Verdict.NOT_CERTIFIED, f"{solution.status}, gap {solution.gap:.0e}; the reference is {reference.status}"
    if solution.status == "optimal":
        attained = None if solution.distribution is None else solution.distribution.expected_loss / abs(factor)
        if attained is None or abs(attained - reference.value) > tolerance:
            return Verdict.WRONG, f"the worst case has the loss {attained}, and not {reference.value}"
    return Verdict.AGREES, solution.status
