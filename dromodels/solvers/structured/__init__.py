"""NumPy solvers for the problems whose structure allows far faster methods than a conic solver's.

`saddle.saddles` takes the problems of `margins`, and chooses the method:

    Where Theorem 1 makes the worst case a norm penalty
        sample_reduction     merges the samples that are far from the kink
        estimate             finds those, by the steps of `huber` on a `quadratic_model`
        batches              solves paths, folds and resamples together; on many samples through `reduced_path`
        admm                 fits the folds and resamples of a table with many columns roughly, with one factor
        kernel_path          follows a path on a wide table under the 2-norm, by active sets
        simplex              finds the best vertex, where there is no penalty
        tail_simplex         solves a portfolio's linear program, with rows for its tail alone
        penalised            states the rest as a sum of hinges and a norm
        penalty_rows         adds the norm's rows to the design: a dense, a wide or a sparse one
        mehrotra             solves it by the predictor-corrector method

    Under other balls, and for logistic loss
        margin_dual          states the dual
        barrier_function     its value and derivatives, from `two_piece_levels`, `logistic_levels` or `squared_levels`
        barrier              minimises it by Newton's method
        total_variation      smooths that divergence for it
        mean_variance        needs only two moments at order 2, `gains` and `smooth_program`
        riskless             takes the portfolios whose variance is 0 at the optimum

    For least squares at order 2 or radius 0
        second_moments       compresses the samples to a triangular factor
        square_root          solves the square-root ridge or lasso, by `square_root_forms` or else by `mehrotra`

`classes.solve_classes` states the dual for more than two classes, with the modules `class_*`, for `predicting`.
`intervals` and `logistic_intervals` take a box under order and norm ∞.
`attack` and `ascent` find a bad distribution for any loss with gradients.

The Newton methods share `newton`, `linear_algebra`, `preconditioner` and `side_constraints`.
`newsvendor` needs none of them: it searches for the budget's price, and sorts. Where the cost does not split by
item, `reweighted_newsvendor` and `coupled_newsvendor` descend on the orders. `tail_newsvendor` takes total variation.

A level is the c-transform at one sample, and μ is the barrier parameter. λ is the price of the budget, except in
`mehrotra.constraints` and `second_order_cone`, where it is the scaled point of the textbooks.
"""
