"""A Gaussian that differs from the standard normal in only a few directions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_MOST_AXES = 128
_LEAST_PULL = 0.01  # the variance of a slope along an axis. Less moves a precision by under a tenth


class LowRank(NamedTuple):
    """`u = centre + root @ z` for a standard `z`, where `root` only scales the `axes`."""

    centre: np.ndarray
    axes: np.ndarray  # orthonormal columns, the narrowest first
    widths: np.ndarray

    @classmethod
    def standard(cls, dim: int) -> LowRank:
        return cls(np.zeros(dim), np.empty((dim, 0)), np.empty(0))

    @classmethod
    def fit(cls, u: np.ndarray, gradients: np.ndarray) -> LowRank:
        """From points and an energy's gradients there. It is exact for a Gaussian energy.

        The axes span what the gradients add to a standard normal's: the likelihood-informed
        subspace (Cui et al., 2014). In it, the precision takes the points' covariance to the
        gradients'. So the points need not follow the density, nor outnumber the dimensions.
        """
        gaps, slopes = u - u.mean(0), gradients - gradients.mean(0)
        pulls = (slopes - gaps) / math.sqrt(len(u))
        variances, rows = np.linalg.eigh(pulls @ pulls.T)
        count = min(int(np.sum(variances > _LEAST_PULL)), _MOST_AXES, len(u) // 3, u.shape[1])
        span = np.linalg.qr(pulls.T @ rows[:, len(u) - count :])[0]
        _, spreads, turn = np.linalg.svd(gaps @ span, full_matrices=False)
        spreads, span = np.maximum(spreads, 1e-8), span @ turn.T
        _, sizes, inner = np.linalg.svd(slopes @ span * spreads, full_matrices=False)
        _, widths, axes = np.linalg.svd(inner * spreads / np.sqrt(sizes[:, None] + 1e-16))
        found = cls(u.mean(0), (span @ axes.T)[:, ::-1], widths[::-1])
        return found._replace(centre=found.centre - found.scaled(gradients.mean(0), 2))

    def scaled(self, rows: np.ndarray, power: float = 1) -> np.ndarray:
        """Times a power of `root`, which is symmetric."""
        return rows + (rows @ self.axes * (self.widths**power - 1)) @ self.axes.T

    def whiten(self, u: np.ndarray) -> np.ndarray:
        return self.scaled(u - self.centre, -1)

    def draw_standard(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray]:
        """With `place` and `log_density`, this lets it stand in for a `Mixture`."""
        return (rng.normal(size=(count, len(self.centre))),)

    def place(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.centre + self.scaled(z), np.ones(len(z), dtype=bool)

    def log_density(self, u: np.ndarray) -> np.ndarray:
        squares = np.sum(self.whiten(u) ** 2, axis=-1) + len(self.centre) * math.log(2 * math.pi)
        return -squares / 2 - np.log(self.widths).sum()
