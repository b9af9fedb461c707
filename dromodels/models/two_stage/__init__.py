"""Reads the two stages of a user's deterministic model, and restates it as a model with one block."""
