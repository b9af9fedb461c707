"""Norms, penalties and divergences: each with its value, conjugate and conic form."""
