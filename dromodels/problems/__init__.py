"""The ready problems, and the calls that solve, verify and explore them."""
