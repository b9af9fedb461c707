"""Conic programs as sparse matrices, and the back ends HiGHS, Clarabel and Ipopt."""
