"""The surrogate of a simulator: an emulator of its outputs, put through the comparison."""
