"""Chance constraints as numbers: how likely a decision is to fail, and the rows that keep that within the risk ε."""
