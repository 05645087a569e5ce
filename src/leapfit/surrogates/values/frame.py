"""The coordinates that a network takes: those of the walk, or the prior's own scales.

The walk's coordinates bend at each bound. That suits a density which is singular there. But where a
prior merely cuts the likelihood off, the bend puts a kink in every ridge that meets it, and a wall
of energy at the end of every plateau. A *flat* frame undoes the bends, and adds those walls itself.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...geometry.transform import Transform


class Frame(NamedTuple):
    transform: Transform  # of the walk. It is not straightened, if the frame is flat
    is_flat: bool

    @property
    def own(self) -> Transform:
        """From the run's parameters to this frame."""
        if not self.is_flat:
            return self.transform
        plain = Transform.identity(len(self.transform.bend))
        return replace(plain, logarithmic=self.transform.logarithmic)

    def place(self, u: np.ndarray) -> np.ndarray:
        return self.transform.bounded(u) if self.is_flat else u

    def barrier(self, u: np.ndarray) -> np.ndarray:
        """The energy of `u`, less that of its place in this frame."""
        if not self.is_flat:
            return np.zeros(len(u))
        low, high, bend = self.transform.low, self.transform.high, self.transform.bend
        depths = np.array([low - u, u - high]) / bend
        each = np.maximum(depths, 0) + np.log1p(np.exp(-np.abs(depths)))
        return each.sum((0, 2)) - np.log(-np.expm1((low - high) / bend)).sum()

    def gradient(self, u: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Of the energy of `u`, from the slopes of the energy in this frame."""
        if not self.is_flat:
            return slopes
        low, high, bend = self.transform.low, self.transform.high, self.transform.bend
        above, over = expit((u - low) / bend), expit((u - high) / bend)
        return slopes * (above - over) + (above + over - 1) / bend
