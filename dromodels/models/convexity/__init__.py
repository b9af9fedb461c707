"""Proves a Pyomo expression convex by restating it exactly with linear rows and cones, or says why it cannot.

`reading` turns the expression into a weighted sum of `atoms`, with the help of `functions`, `products` and `norms`.
`rewriting` gathers the terms that are convex only together, such as those of `quadratics`. A `draft` then gives each
atom a column, and has the atom bound it by rows and cones. `proving` holds the two entry points.
"""

from dromodels.models.convexity.affine import Affine
from dromodels.models.convexity.form import Cone, ConicForm, NotProved
from dromodels.models.convexity.limit import RestatedLimit
from dromodels.models.convexity.proving import constrain, upper_estimate

__all__ = ["Affine", "Cone", "ConicForm", "NotProved", "RestatedLimit", "constrain", "upper_estimate"]
