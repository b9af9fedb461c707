"""NumPy solvers for the problems whose structure allows far faster methods."""
