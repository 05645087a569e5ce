"""The energies that a fitted density is made of."""
