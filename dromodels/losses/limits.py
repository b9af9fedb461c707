"""Refuses a problem that would not fit in 8 GB of memory, before the work starts.

Each figure is the peak that was measured on the most demanding ball, in bytes a sample, the data included.
"""

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import InputError
from dromodels.losses.pieces import Loss

MOST_CELLS = 400_000_000
MOST_BYTES = 7_500_000_000

_FEWER_SAMPLES = "Use fewer samples, or merge equal ones and give them weights."
_PER_SAMPLE = 180
_PER_PIECE = 8
_PER_TERM = 32
_PER_COLUMN = 16
# Under a support or several terms, each atom has a move of its own in every column.
_PER_MOVED_COLUMN = 90


def require_within_limits(loss: Loss, ambiguity_set: AmbiguitySet, solver_bytes: int = 0) -> None:
    """`solver_bytes` is what finding the decision takes for each sample."""
    n_samples, n_columns = ambiguity_set.samples.shape
    n_pieces = sum(len(term.offered) for term in loss)
    if n_samples * n_pieces > MOST_CELLS:
        raise InputError(
            f"Samples times pieces is {n_samples * n_pieces:,}, and the limit is {MOST_CELLS:,}. {_FEWER_SAMPLES}"
        )
    has_own_moves = ambiguity_set.transport is not None and (ambiguity_set.support is not None or len(loss) > 1)
    per_column = _PER_MOVED_COLUMN if has_own_moves else _PER_COLUMN
    per_sample = _PER_SAMPLE + _PER_PIECE * n_pieces + _PER_TERM * len(loss) + per_column * n_columns + solver_bytes
    if n_samples * per_sample > MOST_BYTES:
        raise InputError(
            f"These {n_samples:,} samples would take about {n_samples * per_sample / 1e9:.1f} GB of memory. With these "
            f"columns, loss and ball the limit is {MOST_BYTES // per_sample:,} samples. {_FEWER_SAMPLES}"
        )
