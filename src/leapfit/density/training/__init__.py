"""The stages of `leapfit.fit`."""
