"""Mehrotra's predictor-corrector method, for a sum of simple functions of the rows of one matrix.

    min  c·v + ½ vᵀHv + Σₖ fₖ(mₖ − Aₖv)     s.t. any side constraints

    method       the iteration
    terms        what it asks of each fₖ
    hinges       the fₖ that are sums of hinges: the samples' losses, and the 1-norm
    norms        the other norms
    constraints  the side constraints
    designs      the matrix A, which solves the Newton systems; `wide_design` and `sparse_design` do so by its shape

Programs that share A can be solved as a batch. Every array then has a last axis with one entry a program.
They are in Fortran order, so that NumPy loops along the rows, which are many.
"""
