"""Seeded random trials of `dm.solve`, on ready problems and on users' own models."""

from benchmarks.reliability.ready_problems import random_problem, run

__all__ = ["random_problem", "run"]
