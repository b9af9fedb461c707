"""Solves a user's program with its blocks, by masters that do not grow with the samples.

A master is the user's program with a relaxation of each block, so its optimum is a lower bound. Each round solves the
master, evaluates every sample at its solution, and tightens the relaxations that fall short there.
"""
