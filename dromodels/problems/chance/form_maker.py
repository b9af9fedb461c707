"""Makes the forms of a chance constraint that admit every decision as good as the best so far."""

from functools import partial

from dromodels.inputs import Array, InputError
from dromodels.models.chance.reading import Chance
from dromodels.models.chance.stating import require_within_limits, state_binary_form, state_fractional_form, state_rows
from dromodels.problems.chance.regions import Regions
from dromodels.problems.chance.standing import Standing
from dromodels.problems.chance.variants import Form
from dromodels.solvers.chance.binary_form import Size, binary_form, size_of
from dromodels.solvers.chance.event import tolerated_share
from dromodels.solvers.chance.quantile_rows import quantile_rows
from dromodels.solvers.chance.region import MissingBound
from dromodels.solvers.chance.rules import Count, Rules, rules_for
from dromodels.solvers.chance.verdict import Verdict

# Up to this many rows, the form with fractions for binaries gives its far better bound in half a second.
_MOST_FRACTIONAL_ROWS = 2_000


class FormMaker:
    """It serves only chance constraints that have `pieces`."""

    def __init__(self, standing: Standing) -> None:
        self.standing = standing
        self.regions = Regions(standing.variants, standing.best, standing.request.deadline)
        self._rules: dict[Chance, Rules] = {}

    def rules(self, chance: Chance) -> Rules:
        assert chance.pieces is not None
        if chance not in self._rules:
            self._rules[chance] = rules_for(chance.pieces, self.regions.of(chance))
        return self._rules[chance]

    def size(self, chance: Chance) -> Size:
        assert chance.pieces is not None
        return size_of(chance.pieces, self.rules(chance).necessary, chance.quantiles)

    def linear(self, chance: Chance) -> Form:
        """A relaxation without integers."""
        assert chance.pieces is not None
        region = self.regions.of(chance)
        if chance.pieces.is_fixed.all():
            count = Count(tolerated_share(chance.term.ambiguity_set, chance.term.risk))
            form = binary_form(chance.pieces, count, chance.quantiles, region).thinned(_MOST_FRACTIONAL_ROWS)
            if form is not None:
                return partial(state_fractional_form, chance=chance, form=form)
        return partial(state_rows, chance=chance, rows=quantile_rows(chance.pieces, chance.quantiles, region))

    def with_binaries(self, chance: Chance, rule: Count) -> Form | None:
        """None if a big-M is infinite, and the method allows that."""
        assert chance.pieces is not None
        require_within_limits(chance, rule)
        try:
            form = binary_form(chance.pieces, rule, chance.quantiles, self.regions.of(chance))
        except MissingBound as missing:
            cause = f"The exact form of {chance.block.name} needs a big-M, but {chance.described(missing)}. Give it one"
            if chance.block.method == "exact" and not self.standing.request.deadline.passed:
                raise InputError(f"{cause}, or use method='auto'.") from None
            self.standing.obstacles.append(f"{cause}.")
            return None
        return partial(state_binary_form, chance=chance, form=form, failing=self._failing_at_best(chance, rule))

    def _failing_at_best(self, chance: Chance, rule: Count) -> Array | None:
        best = self.standing.best
        if best is None or best.x is None:
            return None
        event = Verdict.of(chance.term, self.standing.variants.arguments(chance, best.x)).judged
        return (event.values + rule.reach * event.gains[:, None]).max(axis=0) > 0
