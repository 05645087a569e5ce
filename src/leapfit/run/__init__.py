"""`sample` and `Sampler`: rounds, resuming and stopping."""
