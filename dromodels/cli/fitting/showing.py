"""A table's fit as a picture, and as a page."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dromodels.cli.fitting import printing
from dromodels.cli.fitting.fitted import Fitted
from dromodels.cli.fitting.printing import percentage
from dromodels.estimators.forecast import curves_as_frame
from dromodels.estimators.held_out import HeldOutScores
from dromodels.io.reports.page import facts, heading, numbers, paragraph, picture, verbatim, write_page
from dromodels.plots import blank, validation_curve
from dromodels.plots.bands import draw_bands
from dromodels.plots.canvas import panels
from dromodels.plots.decisions import draw_effects
from dromodels.problems.scales import standard_deviations
from dromodels.results.paired import amount, paired_entries, told_apart
from dromodels.results.printing import readable
from dromodels.results.solution import Status

_MOST_NUMBERS = 200
_MOST_EFFECTS_DRAWN = 6
_PROGRAM = """min over β, s of the largest mean of  max(q e, (q − 1) e),  with  e = y − x·β − s,
over all distributions of (x, y) within the Wasserstein distance r of the rows.
A move Δ has the length ‖Δ / units‖. q is the quantile, and r the radius."""


def overview(fitted: Fitted) -> Any:
    """The bands; then each feature's effect on the central quantile; then the choice of the radius."""
    curves = curves_as_frame(fitted.fits)
    has_effects = len(fitted.data.shown_labels) > 1
    axes = panels(1 + has_effects + (curves is not None))
    _draw_bands(fitted, axes[0])
    if has_effects:
        _draw_effects(fitted, int(np.abs(fitted.quantiles - 0.5).argmin()), axes[1])
    if curves is not None:
        validation_curve(curves, axes[-1])
    return axes


def _draw_bands(fitted: Fitted, ax: Any) -> Any:
    data = fitted.data
    is_one_number = len(data.features) == 1 and data.features[0].categories is None
    feature, name = (data.rows.x[:, 0], data.features[0].name) if is_one_number else (None, "")
    return draw_bands(feature, data.rows.y, fitted.predictions(data.rows), fitted.quantiles, (name, data.target), ax)


def _draw_effects(fitted: Fitted, place: int, ax: Any) -> None:
    """A column of 0 and 1, such as a category's, has its coefficient as its effect."""
    fit = fitted.fits[place]
    x = fitted.data.without_bases().fitted_columns(fitted.data.rows)
    is_dummy = np.isin(x, [0, 1]).all(axis=0)
    steps = np.where(is_dummy, 1.0, standard_deviations(x, fit.problem.ambiguity_set.weights))
    draw_effects([fitted.shown(each).decision for each in (fit.solution, fitted.plain_solutions[place])], steps, ax)
    ax.set_title(f"{ax.get_title()}, at quantile {fit.problem.quantile:g}", fontsize="medium")
    ax.set_xlabel("of one standard deviation, or of a yes" if is_dummy.any() else "of one standard deviation")


def write_report(path: str, source: str, fitted: Fitted) -> None:
    rows = fitted.data.rows
    listed = ", ".join(f"{quantile:g}" for quantile in fitted.quantiles)
    n_features = len(fitted.data.features)
    parts = [
        paragraph(
            f"Forecast {fitted.data.target} at quantile {listed}, from {n_features:,} "
            f"feature{'s' * (n_features != 1)} and {len(rows.y):,} rows."
        ),
        *_warnings(fitted),
        *([] if fitted.held_out is None else [paragraph(" ".join(_gist(fitted, fitted.held_out)), "answer")]),
        picture(_draw_bands(fitted, blank()), "The rows and their fitted quantiles"),
        *([] if fitted.held_out is None else _costs_and_gains(fitted, fitted.held_out)),
        *_coefficients(fitted),
        heading("What was assumed"),
        facts(list(printing.facts(fitted))),
        *_choice_of_radius(fitted),
        heading("The checks"),
        numbers(_header(fitted), [("radius", *fitted.radii), *printing.certificate_rows(fitted)]),
        heading("The program"),
        verbatim(_PROGRAM),
    ]
    write_page(path, f"{fitted.data.target} in {source}", parts)


def _header(fitted: Fitted) -> list[str]:
    return ["quantile", *(f"{quantile:g}" for quantile in fitted.quantiles)]


def _warnings(fitted: Fitted) -> Iterator[str]:
    for fit in fitted.fits:
        if fit.solution.status != Status.OPTIMAL:
            yield paragraph(f"At quantile {fit.problem.quantile:g} the status is {fit.solution.status}.", "warning")


def _gist(fitted: Fitted, held_out: HeldOutScores) -> Iterator[str]:
    if len(fitted.fits) > 1:
        robust, plain = (percentage(side.band) for side in held_out.scores)
        yield f"Of held-out rows, {printing.band_in_words(fitted)} holds {robust}."
    else:
        robust, plain = (percentage(side.coverage[0]) for side in held_out.scores)
        yield f"Of held-out rows, {robust} are at most their forecast; the aim is {100 * fitted.quantiles[0]:.4g}%."
    if fitted.is_robust:
        yield f"Without robustness that is {plain}. The robust fit's loss there is {printing.loss_in_words(held_out)}."


def _costs_and_gains(fitted: Fitted, held_out: HeldOutScores) -> Iterator[str]:
    yield heading("What robustness costs and gains")
    cases = {"on the fitted rows": fitted.scored_on(fitted.data.rows).scores, "held out": held_out.scores}
    losses = []
    coverages = []
    for place, quantile in enumerate(fitted.quantiles):
        for case, scores in cases.items():
            robust, plain = (float(side.loss[place]) for side in scores)
            losses.append((f"quantile {quantile:g}, {case}", *told_apart(robust, plain), amount(robust, plain)))
        shares = (percentage(side.coverage[place]) for side in held_out.scores)
        coverages.append((f"quantile {quantile:g}", *shares, percentage(quantile)))
    yield numbers(("mean check loss", "robust", "non-robust", "robust is"), losses)
    yield numbers(("held-out rows at most their forecast", "robust", "non-robust", "aim"), coverages)
    yield paragraph(f"The non-robust fit is plain quantile regression. Held out: {fitted.tested_on}.")


def _coefficients(fitted: Fitted) -> Iterator[str]:
    yield heading("The coefficients")
    if len(fitted.data.shown_labels) > 1:
        axes = panels(min(len(fitted.fits), _MOST_EFFECTS_DRAWN))
        for place, ax in enumerate(axes):
            _draw_effects(fitted, place, ax)
        yield picture(axes, "Each feature's effect, in the robust and the non-robust fit")
    for place in range(len(fitted.fits)):
        yield _coefficient_table(fitted, place)
    if len(fitted.data.shown_labels) >= _MOST_NUMBERS:
        yield paragraph(f"The first {_MOST_NUMBERS} are listed. --save and --json have all.")
    if fitted.summaries and fitted.is_robust:
        yield paragraph(printing.OF_SHRUNKEN_FITS)


def _coefficient_table(fitted: Fitted, place: int) -> str:
    solutions = (fitted.fits[place].solution, fitted.plain_solutions[place])
    entries = paired_entries(*(fitted.printed(solution).decision for solution in solutions))
    name, _, *of_intervals = printing.summary_header(fitted, fitted.quantiles[place])
    header = [name, "robust", "non-robust"]
    rows = [[entry.label or entry.name, readable(entry.robust), readable(entry.plain)] for entry in entries]
    if fitted.summaries is not None:
        header += of_intervals
        for row, (_, _, *interval) in zip(rows, printing.summary_rows(fitted, fitted.summaries[place]), strict=True):
            row += interval
    return numbers(header, rows[:_MOST_NUMBERS])


def _choice_of_radius(fitted: Fitted) -> Iterator[str]:
    curves = curves_as_frame(fitted.fits)
    if curves is not None:
        yield picture(validation_curve(curves, blank()), "The held-out loss along the radius")
