"""One self-contained HTML page on a problem and its solution."""

import base64
import html
import io
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from dromodels import plots
from dromodels.files import write_text
from dromodels.inputs import InputError, require_type
from dromodels.results.printing import html_table
from dromodels.results.solution import Solution
from dromodels.workflow.subject import Subject
from dromodels.workflow.subjects import subject_of
from dromodels.workflow.sweeping import sweep
from dromodels.workflow.verifying import Verification, verify

_MOST_NUMBERS = 200
_MOST_BLOCKS_LISTED = 50
_MOST_BLOCKS_DRAWN = 6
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
_OF_SQUARES = (
    "The loss is a square r², which is the maximum of its tangents. The primal's pieces are those at the worst case. "
    "In the dual, sᵢ is at least (|rᵢ| + g t)² − λ ψ((t − δ)₊) for every distance t."
)
_OF_BLOCKS = (
    "Each block has a primal of its own, and their duals stand in the model. For a CVaR, the primal counts only a tail "
    "of the mass 1 − level, and the dual is that of the loss τ + (L − τ)₊ / (1 − level). For a chance constraint, the "
    "primal counts the mass that stays where the loss is at most 0, and its exact form stands in the model."
)


def report(
    problem: Any,
    path: str | os.PathLike[str],
    solution: Solution | None = None,
    *,
    title: str = "A distributionally robust problem",
    time_limit: float | None = None,
) -> None:
    """Write the problem in words, its programs, the decision, the checks and pictures.

    The problem is verified, unless `solution` is the result of `verify` or the programs are too large.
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
    details = subject.details(solution) if solution.decision else []
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{html.escape(title)}</title><style>{_STYLE}</style>",
        f"<h1>{html.escape(title)}</h1>",
        *map(_paragraph, subject.described()),
        "<h2>The answer</h2>",
        html_table(solution.summary(most=_MOST_NUMBERS) + details),
        "<h2>The checks</h2>",
        *_checks(solution),
        _paragraph(refusal),
        *_worst_cases(solution),
        *_other_radii(subject, time_limit),
        "</html>\n",
    ]
    write_text(path, "\n".join(parts))


def _checks(solution: Solution) -> Iterator[str]:
    if not isinstance(solution, Verification):
        return
    yield _paragraph("All but the dual read the ball a second time, apart from the solver. They share the loss.")
    yield html_table(solution.check_rows(_MOST_BLOCKS_LISTED))
    yield "<h2>The programs</h2>"
    yield _paragraph("These are the general forms. Only the components listed were needed here.")
    if "square_value" in str(solution.components.get("dual")):
        yield _paragraph(_OF_SQUARES)
    if solution.blocks:
        yield _paragraph(_OF_BLOCKS)
    for name, formulas in (("primal", _PRIMAL), ("dual", _DUAL)):
        yield f"<h3>The {name}</h3><pre>{formulas}</pre>"
        yield html_table(solution.components.get(name, ()))
        for block_name, block in islice(solution.blocks.items(), _MOST_BLOCKS_LISTED):
            if name in block.components:
                yield f"<h4>{html.escape(block_name)}</h4>{html_table(block.components[name])}"


def _worst_cases(solution: Solution) -> Iterator[str]:
    blocks = solution.blocks if isinstance(solution, Verification) else {}
    titled: dict[str, Solution] = {f"The worst case of {name}": block for name, block in blocks.items()}
    titled = titled or {"The worst case": solution}
    drawn = [(title, each) for title, each in titled.items() if each.distribution is not None]
    for title, each in drawn[:_MOST_BLOCKS_DRAWN]:
        yield f"<h2>{html.escape(title)}</h2>"
        yield _picture(plots.worst_case(each, plots.blank()), "The samples and their worst case")
    if len(drawn) > _MOST_BLOCKS_DRAWN:
        yield _paragraph(f"The worst cases of {len(drawn) - _MOST_BLOCKS_DRAWN:,} more blocks are not drawn.")


def _other_radii(subject: Subject, time_limit: float | None) -> Iterator[str]:
    around, radius = subject.around_own_radius()
    if radius > 0:
        frame = sweep(around, radius * _RADIUS_FACTORS, time_limit=time_limit)
        has_decision = frame.columns[-1] != "gap"
        axes = plots.sweep(frame, plots.blank(2 if has_decision else 1))
        yield "<h2>Other radii</h2>"
        yield _paragraph(around.radius_in_words)
        yield _picture(axes, "The value and the decision along the radius")


def _paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>" if text else ""


def _picture(axes: Any, description: str) -> str:
    stream = io.BytesIO()
    plots.render(axes, stream, "png")
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}">'
