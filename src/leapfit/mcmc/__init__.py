"""Moving on an energy: leapfrog, and the Markov kernels built on it."""
