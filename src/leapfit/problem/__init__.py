"""Posing: from the user's arguments to a checked problem, and a prior that can be drawn from."""
