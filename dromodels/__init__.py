"""Distributionally robust optimization for Pyomo, with certified answers."""

import lazy_loader

__version__ = "0.1.0"

# Pyomo, pandas and scikit-learn each take longer to import than most problems take to solve,
# so a public name is imported on first use. `__init__.pyi` lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
