"""A Gaussian process of a plain function's values, for when there are only a few hundred."""
