"""The first sections of a problem's report: the decision, and what robustness costs and gains."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from dromodels import plots
from dromodels.inputs import InputError
from dromodels.io.reports.decisions import SIDES, both_decisions, one_decision
from dromodels.io.reports.page import heading, numbers, paragraph, picture
from dromodels.plots.decisions import draw_comparison
from dromodels.problems.fixed_loss import FixedLoss
from dromodels.results.paired import amount, difference, paired_entries, told_apart, verdict_on_new_rows
from dromodels.results.printing import listed, readable
from dromodels.results.solution import Solution, Status
from dromodels.workflow.comparing import N_FOLDS, Comparison, HeldOut, held_out

_MOST_CONSTRAINTS = 20


def compared_answer(problem: Any, compared: Comparison, time_limit: float | None) -> Iterator[str]:
    try:
        tested, refusal = held_out(problem, compared, time_limit), ""
    except InputError as error:
        tested, refusal = None, f"The decisions were not tested on held-out samples. {error}"
    yield paragraph(" ".join(_gist(compared, tested)), "answer")
    yield picture(draw_comparison(problem, compared, plots.blank(2)), "Both decisions, and their scores")
    yield from both_decisions(problem, compared)
    yield heading("What robustness costs and gains")
    header = (f"objective ({'lower' if compared.sign > 0 else 'higher'} is better)", *SIDES, "robust is")
    yield numbers(header, _score_rows(compared, tested))
    yield from _probabilities(compared, tested)
    yield from map(paragraph, _doubts(compared))
    yield paragraph(
        refusal
        or f"Held out: both decisions are made again on all but one of up to {N_FOLDS} shuffled parts of the samples, "
        "and scored on that part. This shows the gain on new samples from the same source, and not after a shift. "
        "A CVaR or a variance of few samples comes out too low, for both decisions."
    )


def lone_answer(problem: Any, solution: Solution) -> Iterator[str]:
    """For a problem without a decision, or without a second one to compare."""
    if math.isnan(solution.value):
        return
    gist = f"In the worst case the value is {readable(solution.value)}."
    if isinstance(problem, FixedLoss) and solution.distribution is not None:
        distribution = solution.distribution
        weights = distribution.ambiguity_set.point_weights
        mean = float(weights[weights > 0] @ distribution.sample_losses[weights > 0])
        worst, plain = told_apart(solution.value, mean)
        gist = f"In the worst case the expected loss is {worst}. On the samples it is {plain}."
    yield paragraph(gist, "answer")
    if solution.decision:
        yield from one_decision(solution.decision)


def _gist(compared: Comparison, tested: HeldOut | None) -> Iterator[str]:
    if not any(difference(entry.robust, entry.plain) for entry in paired_entries(*compared.decisions)):
        worst, plain = told_apart(compared.worst_case.robust.value, compared.on_samples.plain.value)
        yield f"Robustness does not change the decision. Its objective is {plain} on the samples, and {worst} at worst."
    else:
        yield _in_worst_case(compared)
        robust, plain_score = (each.value for each in compared.on_samples)
        yield f"On the samples as they are, the robust decision is {amount(robust, plain_score, compared.sign)}."
    if tested is not None:
        verdict = verdict_on_new_rows(*tested.scores, tested.error, compared.sign)
        yield f"On held-out samples, deciding robustly is {verdict}."
        yield from _missed(tested)


def _missed(tested: HeldOut) -> Iterator[str]:
    robust, plain = (listed(name for name, excess in side.items() if excess > 0) for side in tested.excesses)
    if robust and robust == plain:
        yield f"There, both decisions fall short on {robust}."
        return
    for side, names in zip(SIDES, (robust, plain), strict=True):
        if names:
            yield f"There, the {side} decision falls short on {names}."


def _in_worst_case(compared: Comparison) -> str:
    scores = compared.worst_case
    robust, plain = told_apart(scores.robust.value, scores.plain.value)
    start = f"In its worst case the robust decision has an objective of {robust}"
    if compared.breaches:
        return f"{start}, and keeps its limits. The non-robust one does not. {compared.breaches}"
    if scores.plain.status == Status.INFEASIBLE:
        return f"{start}. The non-robust one cannot serve every outcome in the ball."
    if not math.isfinite(scores.plain.value):
        return f"{start}. That of the non-robust one was not found."
    gain = amount(scores.robust.value, scores.plain.value, compared.sign)
    return f"{start}, against {plain} for the non-robust one: {gain}."


def _score_rows(compared: Comparison, tested: HeldOut | None) -> Iterator[tuple[str, ...]]:
    yield "on the samples", *_score_cells([each.value for each in compared.on_samples], compared.sign)
    robust, plain, change = _score_cells([each.value for each in compared.worst_case], compared.sign)
    if compared.worst_case.plain.status == Status.INFEASIBLE:
        plain, change = "infeasible", ""
    elif compared.breaches:
        plain, change = f"{plain}, but outside its limits", ""
    yield "in its own worst case", robust, plain, change
    if tested is not None:
        yield "on held-out samples", *_score_cells(tested.scores, compared.sign)


def _score_cells(scores: Sequence[float], sign: int) -> tuple[str, str, str]:
    robust, plain = scores
    return *told_apart(robust, plain), amount(robust, plain, sign)


def _probabilities(compared: Comparison, tested: HeldOut | None) -> Iterator[str]:
    """How often each chance constraint holds."""
    cases = {"on the samples": compared.probabilities_on_samples, "at worst": compared.worst_probabilities}
    if tested is not None:
        cases["on held-out samples"] = tested.shares
    rows = [
        (f"{name}, {case}", *(f"{side[name]:.1%}" if name in side else "–" for side in pair))
        for name in list(compared.worst_probabilities.robust)[:_MOST_CONSTRAINTS]
        for case, pair in cases.items()
    ]
    if rows:
        yield numbers(("probability that it holds", *SIDES), rows)


def _doubts(compared: Comparison) -> Iterator[str]:
    scores = {
        "The non-robust decision": compared.on_samples.plain,
        "The non-robust decision's worst case": compared.worst_case.plain,
        "The robust decision's score on the samples": compared.on_samples.robust,
    }
    for subject, score in scores.items():
        if score.status not in (Status.OPTIMAL, Status.INFEASIBLE):
            yield f"{subject} is not certified: its status is {score.status}."
