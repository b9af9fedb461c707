"""The public calls: solve, verify, evaluate, sweep and choose_radius."""
