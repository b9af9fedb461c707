"""Equivalent problems without the offsets, outliers and loose limits that would defeat a solver's tolerances."""
