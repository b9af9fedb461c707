"""The certificate of a user's own Pyomo model."""
