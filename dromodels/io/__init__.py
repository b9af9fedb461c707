"""Files: instances in Pyomo's data syntax, tables, saved fits, exports and reports."""
