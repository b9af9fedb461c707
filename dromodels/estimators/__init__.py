"""scikit-learn estimators, and the automatic radius that they share with the command line."""
