"""Solving Pyomo models: their matrix form, and the back ends HiGHS, Clarabel and Ipopt."""
