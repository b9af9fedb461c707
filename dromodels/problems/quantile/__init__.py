"""Distributionally robust quantile regression (Zhang, Mao and Wang)."""

from dromodels.problems.quantile.problem import FixedDesign, QuantileRegression

__all__ = ["FixedDesign", "QuantileRegression"]
