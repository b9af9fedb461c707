"""Solving and certifying a user's own Pyomo model."""
