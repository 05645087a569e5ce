"""Kernel HMC: a surrogate learned from where the chains have been."""
