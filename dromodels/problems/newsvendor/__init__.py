"""Order quantities for several items under one worst case."""

from dromodels.problems.newsvendor.problem import Newsvendor

__all__ = ["Newsvendor"]
