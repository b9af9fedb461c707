"""The instance files that `dromodels examples` writes."""
