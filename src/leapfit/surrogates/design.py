"""Where calls would teach a Gaussian process most."""

from __future__ import annotations

import numpy as np


def most_informative(covariance: np.ndarray, importance: np.ndarray, count: int) -> np.ndarray:
    """Greedily, the points whose values most reduce the variance, summed with `importance`."""
    covariance = np.nan_to_num(covariance)
    least = 1e-6 * np.abs(np.diag(covariance)).mean() + 1e-300
    chosen: list[int] = []
    for _ in range(count):
        variance = np.maximum(np.diag(covariance), least)
        gain = importance @ covariance**2 / variance
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return np.array(chosen, dtype=int)
