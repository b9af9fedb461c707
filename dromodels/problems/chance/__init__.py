"""Solves a model with chance constraints, as a series of ordinary models in which other forms stand for them."""
