"""Distributionally robust optimization for Pyomo, with certified answers."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Pyomo, pandas and scikit-learn each take longer to import than most problems take to solve,
# so a public name is imported on first use.
_HOMES = {
    "ambiguity.balls": "DivergenceBall RegularizedBall TransportBall WassersteinBall",
    "ambiguity.costs": "CandidateCost MatrixCost SoftBallCost",
    "ambiguity.supports": "Box Polyhedron",
    "results.solution": "Solution Status",
    "convex.divergences": "KL AlphaDivergence Burg ChiSquared Divergence Hellinger TotalVariation",
    "convex.penalties": "ExponentialPenalty HardPenalty Penalty PowerPenalty",
    "extending": "check_convex register",
    "estimators.classifier": "RobustClassifier",
    "estimators.regressor": "FixedDesignRegressor RobustQuantileRegressor",
    "inputs": "InputError",
    "io.abstract": "data_model",
    "io.exporting": "export",
    "io.reporting": "report",
    "io.loading": "load",
    "io.saving": "save",
    "losses.public": "MaxAffine Maximum ScenarioLoss",
    "models.blocks": "ChanceConstraint WorstCaseCVaR WorstCaseExpectation",
    "problems.classification": "Classification",
    "problems.fixed_loss": "FixedLoss",
    "problems.newsvendor": "Newsvendor",
    "problems.portfolio": "Portfolio",
    "problems.quantile": "FixedDesign QuantileRegression",
    "workflow.radius": "choose_radius",
    "workflow.solving": "evaluate solve worst_case",
    "workflow.sweeping": "sweep",
    "workflow.verifying": "verify",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name in ("guarantees", "plots"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "guarantees", "plots"]
