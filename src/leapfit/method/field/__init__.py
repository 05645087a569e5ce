"""The parts of the method that a Gaussian field replaces: its start, its proposal, its checks."""
