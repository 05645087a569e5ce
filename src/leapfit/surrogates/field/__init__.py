"""An emulator of a simulator whose parameters are mostly a Gaussian field."""
