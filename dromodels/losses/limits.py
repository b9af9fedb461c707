"""Refuses a problem that would not fit in 8 GB of memory, before the work starts.

Each figure is the peak that was measured on the most demanding ball, in bytes a sample, the data included.
"""

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import InputError
from dromodels.sparsity import cells_per_row

MOST_CELLS = 400_000_000
MOST_BYTES = 7_500_000_000

_FEWER_SAMPLES = "Use fewer samples, or merge equal ones and give them weights."
_PER_SAMPLE = 180
_PER_PIECE = 8
_PER_TERM = 32
_PER_COLUMN = 16
# Under a support or several terms, each atom has a move of its own in every column.
_PER_MOVED_COLUMN = 90


def require_within_limits(ambiguity_set: AmbiguitySet, n_terms: int, n_pieces: int, solver_bytes: int) -> None:
    """`solver_bytes` is what finding the decision takes for each sample."""
    n_samples = ambiguity_set.samples.shape[0]
    n_columns = cells_per_row(ambiguity_set.samples)
    if n_samples * n_pieces > MOST_CELLS:
        raise InputError(
            f"Samples times pieces is {n_samples * n_pieces:,}, and the limit is {MOST_CELLS:,}. {_FEWER_SAMPLES}"
        )
    stage = ambiguity_set.transport_stage
    has_own_moves = isinstance(stage, NormTransport) and (stage.support is not None or n_terms > 1)
    per_column = _PER_MOVED_COLUMN if has_own_moves else _PER_COLUMN
    per_sample = _PER_SAMPLE + _PER_PIECE * n_pieces + _PER_TERM * n_terms + per_column * n_columns + solver_bytes
    if n_samples * per_sample > MOST_BYTES:
        raise InputError(
            f"These {n_samples:,} samples would take about {n_samples * per_sample / 1e9:.1f} GB of memory. With these "
            f"columns, loss and ball the limit is {MOST_BYTES // per_sample:,} samples. {_FEWER_SAMPLES}"
        )
