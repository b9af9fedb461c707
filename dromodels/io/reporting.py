"""One self-contained HTML page on a problem and its solution."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from dromodels import plots
from dromodels.inputs import InputError, require_type
from dromodels.io.reports.answer import compared_answer, lone_answer
from dromodels.io.reports.page import facts, heading, paragraph, picture, write_page
from dromodels.io.reports.programs import checks, programs
from dromodels.plots.curves import mark_radius
from dromodels.plots.distribution import draw_worst_case
from dromodels.results.balls_in_use import ball_rows
from dromodels.results.solution import Solution, Status
from dromodels.workflow.comparing import Comparison, compare
from dromodels.workflow.subject import Subject
from dromodels.workflow.subjects import subject_of
from dromodels.workflow.sweeping import sweep
from dromodels.workflow.verifying import Verification, verify

_MOST_BLOCKS_DRAWN = 6
# The other radii that are shown, as multiples of the problem's own.
_RADIUS_FACTORS = np.linspace(0, 2, 9)


def report(
    problem: Any,
    path: str | os.PathLike[str],
    solution: Solution | None = None,
    *,
    title: str = "A distributionally robust problem",
    time_limit: float | None = None,
) -> None:
    """Write the decision beside the non-robust one, what that costs and gains, pictures, checks and programs.

    The problem is verified, unless `solution` is the result of `verify` or the programs are too large.
    `time_limit` is for each of the solves that the page takes.
    It may be a Pyomo model, which then holds the solution, as it does after `verify`.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"path must be a file name, but it is a {type(path).__name__}. "
            "The order is report(problem, path, solution)."
        )
    if solution is not None:
        require_type("solution", solution, Solution, "the result of dm.solve or dm.verify")
    subject = subject_of(problem)
    refusal = ""
    try:
        solution = solution if isinstance(solution, Verification) else verify(problem, time_limit=time_limit)
    except InputError as error:
        if solution is None:
            raise
        refusal = str(error)
    compared, why_not = _comparison(problem, solution, time_limit)
    goal, *blocks = subject.described()
    parts = [
        paragraph(goal),
        *_warnings(solution),
        *(lone_answer(problem, solution) if compared is None else compared_answer(problem, compared, time_limit)),
        paragraph(why_not),
        heading("What was assumed"),
        *map(paragraph, blocks),
        facts(ball_rows(solution.balls) + [("note", note) for note in solution.notes]),
        *_worst_cases(solution, compared),
        *_other_radii(subject, time_limit),
        *checks(solution, subject.details(solution) if solution.decision else []),
        paragraph(refusal),
        *programs(solution),
    ]
    write_page(path, title, parts)


def _comparison(problem: Any, solution: Solution, time_limit: float | None) -> tuple[Comparison | None, str]:
    """Or else why there is none, unless that is plain."""
    if not (solution.decision and solution.balls):
        return None, ""
    try:
        return compare(problem, solution, time_limit), ""
    except InputError as error:
        return None, str(error)


def _warnings(solution: Solution) -> Iterator[str]:
    """What a reader must know before any number."""
    if solution.status != Status.OPTIMAL:
        yield paragraph(" ".join([f"The status is {solution.status}.", *solution.notes]), "warning")
    elif isinstance(solution, Verification) and not solution.verified:
        yield paragraph("The answer is certified, but the further checks below do not confirm it.", "warning")


def _worst_cases(solution: Solution, compared: Comparison | None) -> Iterator[str]:
    blocks = solution.blocks if isinstance(solution, Verification) else {}
    titled: dict[str, Solution] = {f"The worst case of {name}": block for name, block in blocks.items()}
    titled = titled or {"The worst case": solution}
    drawn = [(title, each) for title, each in titled.items() if each.distribution is not None]
    plain = None if compared is None else compared.decisions.plain
    for title, each in drawn[:_MOST_BLOCKS_DRAWN]:
        ax = draw_worst_case(each, plots.blank(), plain=plain)
        ax.set_title("")
        yield heading(title)
        yield picture(ax, "The samples and their worst case")
    if len(drawn) > _MOST_BLOCKS_DRAWN:
        yield paragraph(f"The worst cases of {len(drawn) - _MOST_BLOCKS_DRAWN:,} more blocks are not drawn.")


def _other_radii(subject: Subject, time_limit: float | None) -> Iterator[str]:
    around, radius = subject.around_own_radius()
    if radius > 0:
        frame = sweep(around, radius * _RADIUS_FACTORS, time_limit=time_limit)
        has_decision = frame.columns[-1] != "gap"
        axes = plots.sweep(frame, plots.blank(2 if has_decision else 1))
        mark_radius(radius, axes)
        yield heading("Other radii")
        yield paragraph(around.radius_in_words)
        yield picture(axes, "The value and the decision along the radius")
