"""One self-contained HTML page on a problem and its solution."""

import base64
import html
import io
import os
from typing import Any

from dromodels import plots
from dromodels.files import write_text
from dromodels.inputs import InputError
from dromodels.problems.base import ReadyProblem
from dromodels.problems.describe import described
from dromodels.results.solution import Solution, html_table
from dromodels.workflow.sweeping import sweep
from dromodels.workflow.verifying import Verification, verify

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
    parts = [f"<h1>{html.escape(title)}</h1>", _paragraph(described(problem))]
    parts += [
        "<h2>The answer</h2>",
        html_table(solution.summary(most=200) + (problem.details(solution) if solution.decision else [])),
    ]
    parts.append("<h2>The checks</h2>")
    if isinstance(solution, Verification):
        parts += [
            _paragraph("Each value below was computed apart from the others."),
            html_table(solution.check_rows()),
        ]
        parts += [
            "<h2>The programs</h2>",
            _paragraph("These are the general forms. Only the components listed were needed here."),
        ]
        for name, formulas in (("primal", _PRIMAL), ("dual", _DUAL)):
            parts += [
                f"<h3>The {name}</h3><pre>{formulas}</pre>",
                html_table(solution.components.get(name, ())),
            ]
    parts.append(_paragraph(refusal))
    if solution.distribution is not None:
        parts += [
            "<h2>The worst case</h2>",
            _picture(plots.worst_case(solution, plots.blank()), "The samples and their worst case"),
        ]
    if (radius := problem.ambiguity.radius) > 0:
        frame = sweep(problem, [radius * step / 4 for step in range(9)], time_limit=time_limit)
        drawn = plots.sweep(frame, plots.blank(2 if problem.axes else 1))
        parts += ["<h2>Other radii</h2>", _picture(drawn, "The value and the decision along the radius")]
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{html.escape(title)}</title><style>{_STYLE}</style>"
    )
    write_text(path, "\n".join([head, *parts, "</html>\n"]))


def _paragraph(text: str) -> str:
    return text and f"<p>{html.escape(text)}</p>"


def _picture(axes: Any, description: str) -> str:
    stream = io.BytesIO()
    plots.render(axes, stream, "png")
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}">'
