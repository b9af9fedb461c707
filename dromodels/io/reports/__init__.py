"""Self-contained HTML pages, which give the answer first and the formulas last."""
