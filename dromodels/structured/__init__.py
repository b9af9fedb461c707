"""NumPy solvers that use the structure of the ready problems. They never import Pyomo."""
