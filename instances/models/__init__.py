"""The example models that `dromodels examples` writes."""
