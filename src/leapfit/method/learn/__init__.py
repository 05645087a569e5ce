"""The second stage: fit a surrogate, walk on it, and call the model where the walkers are."""
