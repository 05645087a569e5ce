"""Coordinates in which a posterior is easy to learn and to walk on."""
