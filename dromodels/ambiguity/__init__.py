"""What the adversary may do: balls of distributions, transport costs and supports."""
