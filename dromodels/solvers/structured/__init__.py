"""NumPy solvers for the problems whose structure allows far faster methods than a conic solver's.

`saddle.solve_margins` takes the problems of `margins`, and chooses between two interior-point methods:

    Where Theorem 1 makes the worst case a norm penalty
        sample_reduction     merges the samples that are far from the kink, after an estimate by `huber`
        penalised            states the rest as a linear or second-order cone program
        mehrotra             solves it by the predictor-corrector method

    Under other balls, and for logistic loss
        margin_dual          states the dual; `softmax` does so for more than two classes
        barrier_function     its value and derivatives, from `two_piece_levels` or `logistic_levels`
        barrier              minimises it by Newton's method

The Newton methods share `newton`, `linear_algebra`, `preconditioner` and `side_constraints`.
`newsvendor` needs none of them: it searches for the budget's price, and sorts.

A level is the c-transform at one sample, and μ is the barrier parameter. λ is the price of the budget, except in
`mehrotra` and `second_order_cone`, where it is the scaled point of the textbooks.
"""
