"""The largest losses whose worst case fits in 8 GB of memory."""

from dromodels.ambiguity.adversary import Adversary
from dromodels.inputs import InputError
from dromodels.losses.pieces import Loss

MOST_CELLS = 400_000_000


def require_within_limits(loss: Loss, adversary: Adversary) -> None:
    cells = len(adversary.samples) * sum(len(term.offered) for term in loss)
    if cells > MOST_CELLS:
        raise InputError(
            f"Samples times pieces is {cells:,}, and the limit is {MOST_CELLS:,}. "
            "Use fewer samples, or merge equal ones and give them weights."
        )
