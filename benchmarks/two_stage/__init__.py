"""Two-stage problems beside their peers."""
