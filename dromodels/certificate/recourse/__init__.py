"""Both bounds on the worst case of a loss that is the value of a linear program, at one decision."""
