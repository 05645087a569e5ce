"""The default surrogate, learned from the values of calls."""
