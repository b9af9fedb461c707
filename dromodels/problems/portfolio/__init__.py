"""Long-only mean-CVaR portfolios (after Mohajerin Esfahani and Kuhn, 2018)."""

from dromodels.problems.portfolio.problem import Portfolio

__all__ = ["Portfolio"]
