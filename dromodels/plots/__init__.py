"""Pictures through matplotlib. Each takes an optional `ax`, and returns the axes that it drew on."""

from dromodels.plots.bands import quantile_bands
from dromodels.plots.canvas import blank, render, save
from dromodels.plots.curves import sweep, validation_curve
from dromodels.plots.decisions import comparison
from dromodels.plots.distribution import worst_case

__all__ = ["blank", "comparison", "quantile_bands", "render", "save", "sweep", "validation_curve", "worst_case"]
