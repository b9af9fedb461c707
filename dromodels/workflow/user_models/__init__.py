"""What the workflow needs to treat a user's Pyomo model as it treats a ready problem."""
