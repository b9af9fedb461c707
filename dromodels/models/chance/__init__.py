"""A chance constraint in Pyomo: the block, its numbers, and the forms in which a solver can take it."""
