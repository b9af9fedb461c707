"""The least box around a support."""

from functools import lru_cache

import numpy as np

from dromodels.ambiguity.supports import Box, Polyhedron, Support

# A linear program's optimum is right to about this share of its size, so each side is moved out by as much.
_SOLVER_ERROR = 1e-7
_SOLVED = 0


@lru_cache(maxsize=4)
def enclosing_box(support: Support) -> Box:
    """The support must be fitted. A side that a polyhedron leaves open is infinite."""
    if isinstance(support, Box):
        return support
    assert isinstance(support, Polyhedron)
    axes = np.eye(support.matrix.shape[1])
    upper = np.array([_farthest(support, axis) for axis in axes])
    lower = -np.array([_farthest(support, -axis) for axis in axes])
    return Box(lower, upper)


def _farthest(polyhedron: Polyhedron, direction: np.ndarray) -> float:
    # SciPy's optimizers take longer to import than most fits take to run.
    from scipy.optimize import linprog

    # The solver's tolerances are absolute, so the facets are brought to a distance of about 1.
    lengths = np.abs(polyhedron.matrix).max(axis=1)
    lengths = np.where(lengths > 0, lengths, 1.0)
    distances = polyhedron.bound / lengths
    scale = float(np.median(np.abs(distances))) or float(np.abs(distances).max()) or 1.0
    result = linprog(-direction, polyhedron.matrix / lengths[:, None], distances / scale, bounds=(None, None))
    if result.status != _SOLVED:
        return np.inf
    return scale * (-result.fun + _SOLVER_ERROR * max(abs(result.fun), 1.0))
