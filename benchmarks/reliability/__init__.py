"""Seeded random trials of `dm.solve`, on ready problems and on users' own models."""
