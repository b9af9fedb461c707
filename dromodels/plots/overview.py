"""One figure on a solved problem: the answer first, and then the worst cases."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dromodels.inputs import InputError
from dromodels.plots.canvas import literal, panels
from dromodels.plots.decisions import draw_comparison
from dromodels.plots.distribution import draw_worst_case
from dromodels.results.solution import Solution
from dromodels.workflow.comparing import compare


def overview(problem: Any, solution: Solution, worst_cases: Mapping[str, Any], time_limit: float | None) -> Any:
    """`worst_cases` has solutions or blocks by their titles. Without two decisions to compare, only they are drawn."""
    compared = None
    with suppress(InputError):
        compared = compare(problem, solution, time_limit)
    n_before = 0 if compared is None else 2
    axes = panels(n_before + len(worst_cases))
    if compared is not None:
        draw_comparison(problem, compared, axes)
    plain = None if compared is None else compared.decisions.plain
    for (title, each), ax in zip(worst_cases.items(), axes[n_before:], strict=True):
        draw_worst_case(each, ax, plain=plain).set_title(literal(title))
    return axes
