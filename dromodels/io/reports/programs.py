"""The last sections of a problem's report: the checks, and the programs as formulas."""

from collections.abc import Iterator
from itertools import islice

from dromodels.io.reports.page import facts, heading, paragraph, verbatim
from dromodels.results.solution import Solution
from dromodels.workflow.verifying import Verification

_MOST_BLOCKS = 50
_CERTIFICATE = ("status", "value", "bounds", "worst case")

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


def checks(solution: Solution, details: list[tuple[str, str]]) -> Iterator[str]:
    yield heading("The checks")
    rows = [row for row in solution.summary(most=0) if row[0] in _CERTIFICATE]
    yield facts(rows + details)
    if isinstance(solution, Verification):
        yield paragraph("All but the dual read the ball a second time, apart from the solver. They share the loss.")
        yield facts(solution.check_rows(_MOST_BLOCKS))


def programs(solution: Solution) -> Iterator[str]:
    if not isinstance(solution, Verification) or not solution.checks:
        return
    yield heading("The programs")
    yield paragraph("These are the general forms. Only the components listed were needed here.")
    if "square_value" in str(solution.components.get("dual")):
        yield paragraph(_OF_SQUARES)
    if solution.blocks:
        yield paragraph(_OF_BLOCKS)
    for name, formulas in (("primal", _PRIMAL), ("dual", _DUAL)):
        yield heading(f"The {name}", 3)
        yield verbatim(formulas)
        yield facts(solution.components.get(name, ()))
        for block_name, block in islice(solution.blocks.items(), _MOST_BLOCKS):
            if name in block.components:
                yield heading(block_name, 4)
                yield facts(block.components[name])
