"""The commands fit and predict, which forecast quantiles from a table."""
