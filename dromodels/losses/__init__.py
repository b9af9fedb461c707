"""Losses: the classes that users build, and the pieces that models and solvers read."""
