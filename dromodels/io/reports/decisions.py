"""The decision as a table, beside the non-robust one."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dromodels.io.reports.page import heading, numbers, paragraph
from dromodels.problems.portfolio import Portfolio
from dromodels.results.paired import difference, paired_entries
from dromodels.results.printing import readable
from dromodels.workflow.comparing import Comparison

SIDES = ("robust", "non-robust")
_MOST_NUMBERS = 200


def both_decisions(problem: Any, compared: Comparison) -> Iterator[str]:
    yield heading("The decision")
    yield paragraph("The non-robust decision is the best one if the samples are taken to be the whole truth.")
    if isinstance(problem, Portfolio):
        yield from _allocations(problem, compared)
        yield _against_limits(problem, compared)
        return
    rows = [
        [entry.title, readable(entry.robust), readable(entry.plain), _signed(difference(entry.robust, entry.plain))]
        for entry in paired_entries(*compared.decisions)
    ]
    yield from _first_rows(["", *SIDES, "change"], rows)


def one_decision(decision: Mapping[str, Any]) -> Iterator[str]:
    yield heading("The decision")
    rows = [[entry.title, readable(entry.robust)] for entry in paired_entries(decision, decision)]
    yield from _first_rows(["", "robust"], rows)


def _signed(change: float) -> str:
    return f"{'+' if change > 0 else ''}{readable(change, 3)}" if change else ""


def _first_rows(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield numbers(header, rows[:_MOST_NUMBERS])
    if len(rows) > _MOST_NUMBERS:
        yield paragraph(f"There are {len(rows) - _MOST_NUMBERS:,} more rows. dm.export and --decision-csv write all.")


def _allocations(problem: Portfolio, compared: Comparison) -> Iterator[str]:
    """The assets that are held now or in either portfolio, with any bounds that the user set."""
    entries = paired_entries(*compared.decisions)
    columns = {"robust": [each.robust for each in entries], "non-robust": [each.plain for each in entries]}
    if problem.previous is not None:
        columns["previous"] = problem.previous
    is_held = np.any(list(columns.values()), axis=0)
    lower, upper = (np.broadcast_to(side, len(entries)) for side in problem.bounds)
    if lower.any():
        columns["at least"] = lower.tolist()
    if np.isfinite(upper).any():
        columns["at most"] = upper.tolist()
    rows = [
        [entries[asset].label, *(_share(column[asset]) for column in columns.values())]
        for asset in np.flatnonzero(is_held)
    ]
    yield from _first_rows(["asset", *columns], rows)
    if not is_held.all():
        yield paragraph(f"Assets that are not held: {np.count_nonzero(~is_held):,} of {len(entries):,}.")


def _share(value: float) -> str:
    return f"{value:.1%}" if np.isfinite(value) else ""


def _against_limits(problem: Portfolio, compared: Comparison) -> str:
    """Turnover, costs, sectors and the like. The worst mean return of each is under the problem's ball."""
    robust, plain = (problem.details(each) for each in (compared.worst_case.robust, compared.on_samples.plain))
    rows = [
        (name, readable(float(first)), readable(float(second)))
        for (name, first), (_, second) in zip(robust, plain, strict=True)
    ]
    return numbers(["", *SIDES], rows) if rows else ""
