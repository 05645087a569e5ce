"""Reshaping an energy, so that walkers go further into its tails and stay out of its holes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Tempering(NamedTuple):
    """A floor under the energy, and a band in which it rises more slowly."""

    floor: float
    low: float = 0.0
    high: float = 0.0
    easing: Any = 0.0  # the share of its slope that the energy loses there; or one for each row

    def __call__(self, energy: np.ndarray) -> np.ndarray:
        def below(level: float) -> np.ndarray:  # stays finite for an infinite energy
            return np.logaddexp(0, level - energy)

        band = below(self.low) - below(self.high) + self.high - self.low
        return self.floor + np.logaddexp(0, energy - self.floor) - self.easing * band

    @property
    def usual_slope(self) -> Any:
        """Where most walkers are: in the band if that begins at the floor, and else below it."""
        return 1 - self.easing * (self.low <= self.floor)
