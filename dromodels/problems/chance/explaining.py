"""The status of a model with chance constraints, and the notes that say why it is not `optimal`."""

from itertools import islice

from dromodels.controls import DEFAULT_GAP
from dromodels.models.chance.reading import Chance, NoExactForm
from dromodels.problems.chance.regions import Regions
from dromodels.problems.chance.standing import Standing
from dromodels.results.solution import Solution, Status

_MOST_BLOCKS = 3
_NO_DECISION = "No decision was found that meets the chance constraints, nor a proof that there is none."
_AT_ROUNDING = "Rounding and the solvers' tolerances keep the bounds from agreeing better. Ask for a larger gap."
_FAILED = "The solvers stopped before the gap closed. Bring numbers of very different sizes closer together."


def explained(standing: Standing, bounds: Solution) -> tuple[Status, tuple[str, ...]]:
    bounding = None if standing.bounding is None else standing.bounding.solution
    if bounds.status == Status.OPTIMAL and bounds.gap <= standing.request.gap:
        return Status.OPTIMAL, bounding.notes if bounding is not None and bounding.status == Status.OPTIMAL else ()
    if standing.request.deadline.passed:
        found = "a feasible point was found" if standing.best is None else "the gap closed"
        return Status.TIME_LIMIT, (f"The time limit passed before {found}. Allow more time.",)
    if bounds.gap <= DEFAULT_GAP:
        return Status.FEASIBLE, (_AT_ROUNDING,)

    regions = Regions(standing.variants, None, standing.request.deadline)
    reasons = (_why_inexact(chance, regions) for chance in standing.awake if chance not in standing.rows)
    obstacles = (*standing.obstacles[-1:], *islice(filter(None, reasons), _MOST_BLOCKS))
    if bounding is not None and bounding.status == Status.FEASIBLE:
        obstacles += bounding.notes
    if standing.best is None:
        return Status.INACCURATE, (_NO_DECISION, *obstacles)
    return (Status.FEASIBLE, obstacles) if obstacles else (Status.INACCURATE, (_FAILED,))


def _why_inexact(chance: Chance, regions: Regions) -> str | None:
    try:
        rules = chance.exact_rules(regions.of(chance))
    except NoExactForm as reason:
        return str(reason)
    if rules.is_exact:
        return None
    if chance.term.ambiguity_set.support is None:
        return f"The exact form of {chance.block.name} needs weights that are whole multiples of one number."
    return (
        f"The support of {chance.block.name} stops some moves that matter, and the exact form leaves it out. "
        "So it may ask for more safety than is needed."
    )
