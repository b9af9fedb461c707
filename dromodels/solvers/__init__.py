"""Methods that propose answers. None of them is trusted, and none needs Pyomo."""
