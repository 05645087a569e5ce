"""Normalised densities from rows: `fit`, `train`, `Density` and its file."""
