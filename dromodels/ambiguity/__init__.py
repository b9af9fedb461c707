"""The distributions to guard against: balls, transport costs and supports, and their two stages."""
