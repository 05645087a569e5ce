"""The method's coordinates, which are all free and continuous, and the user's whole vector.

A fixed parameter has no coordinate. A whole number has the cell of width 1 around it, over which
its probability is spread evenly, so rounding a draw gives the exact discrete posterior.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from .space import Space

# How a parameter comes from its coordinate z.
LINEAR = "linear"  # z
LOG = "log"  # exp(z)
SINH = "sinh"  # centre + width * sinh(z)
WHOLE = "whole"  # z rounded; or, if it has `levels`, the one with that index
PROBIT = "probit"  # the normal distribution function of z


@dataclass(frozen=True, eq=False)
class FreeCoordinates:
    """Plain numbers, which a store keeps. With `is_cube`, they lead only to the unit cube."""

    posed: Space  # the user's. A fixed parameter has equal bounds
    slow: tuple[int, ...] | None  # among the user's parameters
    space: Space  # the method's
    scales: tuple[str, ...]  # one for each coordinate
    sinh: dict[int, tuple[float, float]]  # the centre and the width, by coordinate
    levels: dict[int, np.ndarray]  # ascending, by coordinate
    is_cube: bool = False

    @property
    def free(self) -> np.ndarray:
        """The user's index of each coordinate."""
        return np.flatnonzero(~self.posed.fixed)

    def outward(self, z: np.ndarray) -> np.ndarray:
        """From rows within `space`."""
        free = z.copy()
        for i, scale in enumerate(self.scales):
            if scale == LOG:
                free[:, i] = np.exp(z[:, i])
            elif scale == SINH:
                free[:, i] = self.sinh[i][0] + self.sinh[i][1] * np.sinh(z[:, i])
            elif scale == PROBIT:
                free[:, i] = special.ndtr(z[:, i])
            elif scale == WHOLE:
                whole = np.minimum(np.floor(z[:, i] + 0.5), self.space.high[i] - 0.5)
                free[:, i] = self.levels[i][whole.astype(int)] if i in self.levels else whole
        x = np.tile(np.where(self.is_cube, 0.5, self.posed.low), (len(z), 1))
        x[:, self.free] = free
        return x

    @np.errstate(divide="ignore", invalid="ignore")
    def inward(self, x: np.ndarray, between: bool = False) -> np.ndarray:
        """A whole number goes to the middle of its cell. What has no coordinate is not finite.

        With `between`, values between whole numbers have one too.
        """
        z = x[:, self.free]
        for i, scale in enumerate(self.scales):
            if scale == LOG:
                z[:, i] = np.log(z[:, i])
            elif scale == SINH:
                z[:, i] = np.arcsinh((z[:, i] - self.sinh[i][0]) / self.sinh[i][1])
            elif scale == PROBIT:
                z[:, i] = special.ndtri(z[:, i])
            elif i in self.levels:
                places = np.arange(len(self.levels[i]))
                z[:, i] = np.interp(z[:, i], self.levels[i], places, np.nan, np.nan)
            if scale == WHOLE and not between:
                z[:, i] = np.where(z[:, i] % 1 == 0, z[:, i], np.nan)
        return z

    def log_jacobian(self, z: np.ndarray) -> np.ndarray:
        """log |dx/dz| of each row."""
        total = np.zeros(len(z))
        for i, scale in enumerate(self.scales):
            if scale == LOG:
                total += z[:, i]
            elif scale == SINH:
                total += math.log(self.sinh[i][1] / 2) + np.logaddexp(z[:, i], -z[:, i])
            elif scale == PROBIT:
                total -= (z[:, i] ** 2 + math.log(2 * math.pi)) / 2
        return total
