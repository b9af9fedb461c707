"""The worst-case primal and its dual as Pyomo models, and the blocks that users add to theirs."""
