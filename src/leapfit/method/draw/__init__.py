"""The last stage: exact draws, approximate draws, Kernel HMC, and the evidence."""
