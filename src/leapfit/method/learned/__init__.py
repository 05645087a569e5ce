"""For random simulators: learn the density of their outputs, and draw from its posterior."""
