"""A table's fit in rows of text, with a column for each quantile."""

from collections.abc import Iterator

from dromodels.cli.fitting.fitted import AUTOMATIC, Fitted
from dromodels.estimators.bootstrap import Summary
from dromodels.estimators.held_out import HeldOutScores
from dromodels.results.balls_in_use import ball_rows
from dromodels.results.paired import verdict_on_new_rows
from dromodels.results.printing import aligned, readable, significant
from dromodels.results.solution import DECISION_DIGITS, decision_rows, entry_name

Row = tuple[str, ...]

_MOST_NUMBERS = 5000
# A bootstrap's standard error is good to a few percent.
_ERROR_DIGITS = 3
OF_SHRUNKEN_FITS = (
    "The intervals are for the shrunk coefficients at this radius. They are no test of whether a feature has an "
    "effect; for that, use --radius 0."
)


def as_text(fitted: Fitted) -> str:
    blocks = [aligned(list(_by_quantile(fitted))), aligned([*held_out_facts(fitted), *facts(fitted)])]
    for quantile, summary in zip(fitted.quantiles, fitted.summaries or (), strict=False):
        blocks.append(aligned([summary_header(fitted, quantile), *summary_rows(fitted, summary)]))
    if fitted.summaries and fitted.is_robust:
        blocks.append(OF_SHRUNKEN_FITS)
    return "\n\n".join(blocks)


def _by_quantile(fitted: Fitted) -> Iterator[Row]:
    yield "quantile", *(f"{quantile:g}" for quantile in fitted.quantiles)
    yield "radius", *fitted.radii
    if fitted.held_out is not None:
        yield from _held_out_rows(fitted.held_out, fitted.is_robust)
    if fitted.is_decided:
        yield from _coefficient_rows(fitted)
    yield from certificate_rows(fitted)


def _held_out_rows(held_out: HeldOutScores, is_robust: bool) -> Iterator[Row]:
    robust, plain = held_out.scores
    yield "held-out loss", *map(readable, robust.loss)
    if is_robust:
        yield "  at radius 0", *map(readable, plain.loss)
    yield "held-out coverage", *map(percentage, robust.coverage)
    if is_robust:
        yield "  at radius 0", *map(percentage, plain.coverage)


def _coefficient_rows(fitted: Fitted) -> Iterator[Row]:
    columns = [list(decision_rows(fitted.printed(fit.solution).decision)) for fit in fitted.fits]
    rows = list(zip(*columns, strict=True))
    for entries in rows[:_MOST_NUMBERS]:
        name, label, _ = entries[0]
        yield entry_name(name, label), *(significant(value, DECISION_DIGITS) for _, _, value in entries)
    if len(rows) > _MOST_NUMBERS:
        yield "...", *[f"{len(rows) - _MOST_NUMBERS} more"] * len(columns)


def certificate_rows(fitted: Fitted) -> Iterator[Row]:
    solutions = [fit.solution for fit in fitted.fits]
    for side in ("below", "on", "above"):
        yield f"rows {side} the fit", *(percentage(shares[side]) for shares in fitted.shares)
    yield "worst-case loss", *(significant(solution.value, DECISION_DIGITS) for solution in solutions)
    yield "status", *(str(solution.status) for solution in solutions)
    yield "gap", *(f"{solution.gap:.1e}" for solution in solutions)


def held_out_facts(fitted: Fitted) -> Iterator[Row]:
    held_out = fitted.held_out
    if held_out is None:
        return
    yield "held out", fitted.tested_on
    if fitted.is_robust:
        yield "loss", f"against radius 0, {loss_in_words(held_out)}"
    if len(fitted.fits) > 1:
        robust, plain = (percentage(side.band) for side in held_out.scores)
        of_plain = f"; at radius 0, {plain}" if fitted.is_robust else ""
        yield "band", f"{band_in_words(fitted)} holds {robust} of the held-out rows{of_plain}"


def facts(fitted: Fitted) -> Iterator[Row]:
    """What holds for all the quantiles."""
    yield "rows", f"{len(fitted.data.rows.y):,}"
    ball, norm, support = ball_rows(fitted.fits[0].solution.balls, with_radius=False)
    is_automatic = fitted.fits[0].settings.automatic_units
    units = (
        f"in automatic units ({AUTOMATIC}), from each column's spread" if is_automatic else "in the data's own units"
    )
    yield ball
    yield norm[0], f"{fitted.fits[0].problem.ambiguity.norm:g}, {units}"
    yield support
    if fitted.floor == 0:
        yield "predictions", "stop at 0"
    if fitted.chose_radii:
        yield "to repeat", f"--radius {','.join(fitted.radii)} gives the fit that cross-validation chose"
    yield from (("note", note) for note in fitted.notes)


def loss_in_words(held_out: HeldOutScores) -> str:
    """That of all quantiles together."""
    robust, plain = (float(side.loss.sum()) for side in held_out.scores)
    return verdict_on_new_rows(robust, plain, held_out.total_error)


def band_in_words(fitted: Fitted) -> str:
    return f"the {100 * (fitted.quantiles.max() - fitted.quantiles.min()):.3g}% band"


def percentage(share: float) -> str:
    return f"{share:.1%}" if share >= 0 else "–"


def summary_header(fitted: Fitted, quantile: float) -> Row:
    level = f"{100 * fitted.confidence:.4g}%"
    return f"quantile {quantile:g}", "coef", "std error", f"lower {level}", f"upper {level}"


def summary_rows(fitted: Fitted, summary: Summary) -> Iterator[Row]:
    labels = [*fitted.data.shown_labels, "intercept"]
    for label, coef, error, lower, upper in zip(labels, *map(fitted.without_noise, summary), strict=True):
        yield label, readable(coef), readable(error, _ERROR_DIGITS), readable(lower), readable(upper)
