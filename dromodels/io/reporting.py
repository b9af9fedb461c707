"""One self-contained HTML page on a problem and its solution."""

import base64
import html
import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from dromodels import plots
from dromodels.files import write_text
from dromodels.inputs import InputError
from dromodels.problems.base import ReadyProblem
from dromodels.problems.describe import described
from dromodels.results.printing import html_table
from dromodels.results.solution import Solution
from dromodels.workflow.sweeping import sweep
from dromodels.workflow.verifying import Verification, verify

_MOST_NUMBERS = 200
# The other radii that are shown, as multiples of the problem's own.
_RADIUS_FACTORS = np.linspace(0, 2, 9)

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.2rem .2rem 0; border-bottom: 1px solid #ddd; vertical-align: top; overflow-wrap: anywhere }
th { min-width: 7rem }
pre { background: #f5f5f5; padding: .8rem; overflow-x: auto }
img { max-width: 100% }
"""
_PRIMAL = """max  Σᵢ wᵢ Σₖ [mᵢₖ (aₖ·zᵢ + bₖ) + aₖ·uᵢₖ]
s.t. tᵢ = Σₖ mᵢₖ,   Σᵢ wᵢ tᵢ = 1,   m ≥ 0,   C (mᵢₖ zᵢ + uᵢₖ) ≤ mᵢₖ d
     Σᵢ wᵢ [f(tᵢ) + Σₖ mᵢₖ ψ((‖uᵢₖ‖ / mᵢₖ − δ)₊)] ≤ r"""
_DUAL = """min  λr + ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ)
s.t. sᵢ ≥ aₖ·zᵢ + bₖ + γᵢₖ·(d − Czᵢ) + δ gᵢₖ + λ ψ*(gᵢₖ / λ)
     gᵢₖ ≥ ‖aₖ − Cᵀγᵢₖ‖_*,   γ ≥ 0,   λ ≥ 0"""


def report(
    problem: ReadyProblem,
    path: str | os.PathLike[str],
    solution: Solution | None = None,
    *,
    title: str = "A distributionally robust problem",
    time_limit: float | None = None,
) -> None:
    """Write the problem in words, its programs, the decision, the checks and pictures.

    The problem is verified, unless `solution` is the result of `verify` or the programs are too large.
    """
    refusal = ""
    try:
        solution = solution if isinstance(solution, Verification) else verify(problem, time_limit=time_limit)
    except InputError as error:
        if solution is None:
            raise
        refusal = str(error)
    details = problem.details(solution) if solution.decision else []
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{html.escape(title)}</title><style>{_STYLE}</style>",
        f"<h1>{html.escape(title)}</h1>",
        _paragraph(described(problem)),
        "<h2>The answer</h2>",
        html_table(solution.summary(most=_MOST_NUMBERS) + details),
        "<h2>The checks</h2>",
        *_checks(solution),
        _paragraph(refusal),
        *_worst_case(solution),
        *_other_radii(problem, time_limit),
        "</html>\n",
    ]
    write_text(path, "\n".join(parts))


def _checks(solution: Solution) -> Iterator[str]:
    if not isinstance(solution, Verification):
        return
    yield _paragraph("All but the dual read the ball a second time, apart from the solver. They share the loss.")
    yield html_table(solution.check_rows())
    yield "<h2>The programs</h2>"
    yield _paragraph("These are the general forms. Only the components listed were needed here.")
    for name, formulas in (("primal", _PRIMAL), ("dual", _DUAL)):
        yield f"<h3>The {name}</h3><pre>{formulas}</pre>"
        yield html_table(solution.components.get(name, ()))


def _worst_case(solution: Solution) -> Iterator[str]:
    if solution.distribution is not None:
        yield "<h2>The worst case</h2>"
        yield _picture(plots.worst_case(solution, plots.blank()), "The samples and their worst case")


def _other_radii(problem: ReadyProblem, time_limit: float | None) -> Iterator[str]:
    if problem.ambiguity.radius > 0:
        frame = sweep(problem, problem.ambiguity.radius * _RADIUS_FACTORS, time_limit=time_limit)
        axes = plots.sweep(frame, plots.blank(2 if problem.axes else 1))
        yield "<h2>Other radii</h2>"
        yield _picture(axes, "The value and the decision along the radius")


def _paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>" if text else ""


def _picture(axes: Any, description: str) -> str:
    stream = io.BytesIO()
    plots.render(axes, stream, "png")
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}">'
