"""The methods that propose candidates, and the one driver that asks them."""
