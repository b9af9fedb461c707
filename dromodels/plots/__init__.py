"""Pictures through matplotlib. Each takes an optional `ax`, and returns the axes that it drew on."""

from dromodels.plots.canvas import blank, render, save
from dromodels.plots.curves import quantile_bands, sweep, validation_curve
from dromodels.plots.distribution import worst_case

__all__ = ["blank", "quantile_bands", "render", "save", "sweep", "validation_curve", "worst_case"]
