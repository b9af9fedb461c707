"""Users' own models with our blocks, each beside the same model in CVXPY or without the block."""
