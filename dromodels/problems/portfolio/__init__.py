"""Mean-CVaR and mean-variance portfolios, with the limits that a manager works under.

problem, risks         the problem and its objective
arguments, mandate     the limits as users give them, and as numbers
mean_return            the worst-case mean, on which `min_return` is a floor
searching, lower_bound which method is tried when; the certificate's lower bound from a plan
stating, as_model      the limits in Pyomo; the solve for what the routes of a ready problem leave open
conflicts              which limits cannot be met together
targets, wild_returns  the presolve
"""

from dromodels.problems.portfolio.problem import Portfolio

__all__ = ["Portfolio"]
