"""Reshaping an energy, so that walkers go further into its tails and stay out of its holes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Tempering(NamedTuple):
    """A floor under the energy, and a band in which it rises more slowly."""

    floor: float
    low: float = 0.0
    high: float = 0.0
    easing: float = 0.0  # the share of its slope that the energy loses in the band

    def __call__(self, energy: Any, xp: Any = np) -> Any:
        def above(level: float) -> Any:
            return xp.logaddexp(0, energy - level)

        def below(level: float) -> Any:  # stays finite for an infinite energy
            return xp.logaddexp(0, level - energy)

        band = below(self.low) - below(self.high) + self.high - self.low
        return self.floor + above(self.floor) - self.easing * band
