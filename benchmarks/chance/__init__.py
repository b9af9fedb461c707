"""Times chance constraints."""
