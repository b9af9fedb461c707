"""Small random models with a chance constraint, judged by brute force.

`drawing` gives the model as arrays and in Pyomo, `reference` works on the arrays alone, and `judging` compares.
"""

from benchmarks.reliability.chance.judging import run

__all__ = ["run"]
