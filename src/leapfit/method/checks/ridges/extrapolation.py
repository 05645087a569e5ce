"""Where a ridge goes next, from the slices across it so far."""

from __future__ import annotations

import numpy as np
from scipy import linalg

# Degrees of polynomials, and the last slices that each is fitted to. A high one amplifies noise.
_DEGREES, _COUNTS = np.transpose([(2, 3), (1, 2), (2, 6), (3, 4), (3, 7), (4, 6), (4, 9)])
_HINDCASTS, _STALL = 2, 6


class Track:
    """Slices at rising or falling values of the coordinate `j`.

    A thin ridge is often a ribbon that twists. Its tops then scatter across the ribbon by many
    times its thickness. So the wide coordinates are smoothed first, and each slice says where the
    thinner ones lie for the smoothed values.
    """

    def __init__(self, u: np.ndarray, j: int) -> None:
        """The points `u` lie around the first slice."""
        gaps = u - u.mean(0)
        self._j, self._tangent = j, gaps.T @ gaps[:, j] / (gaps[:, j] @ gaps[:, j])
        across = gaps - np.outer(gaps[:, j], self._tangent)
        across[:, j] = 0
        standard = across / gaps.std(0)
        axes = np.linalg.svd(np.delete(standard, j, axis=1), full_matrices=False)[0]
        self.root = across.T @ axes / np.sqrt(len(u))  # (d, d - 1): the axes of the last slice
        pivots = linalg.qr(standard, mode="r", pivoting=True)[1]
        self._order = pivots[pivots != j]  # widest first
        self.tops: list[np.ndarray] = []
        self._regressions: list[np.ndarray] = []  # of each coordinate on the wider ones, negated

    @property
    def stalled(self) -> bool:
        """Close slices predict badly, which shortens the strides further."""
        t = [top[self._j] for top in self.tops]
        return len(t) > _STALL and abs(t[-1] - t[-_STALL]) < abs(t[-1] - t[0]) / 20

    @property
    def least_stride(self) -> float:
        """That floating point can tell from none."""
        return 100 * float(np.spacing(abs(self.tops[-1][self._j])))

    def log_volume(self, root: np.ndarray) -> float:
        return float(np.linalg.slogdet(root[self._order])[1])

    def add(self, top: np.ndarray, root: np.ndarray) -> None:
        (upper,) = linalg.qr(root[self._order].T, mode="r", check_finite=False)
        lower, one = upper.T / np.diag(upper), np.eye(len(upper))
        self._regressions.append(
            linalg.solve_triangular(lower, one, lower=True, check_finite=False)
        )
        self.tops.append(top)
        self.root = root

    def ahead(self, strides: np.ndarray) -> np.ndarray:
        """The expected tops, at each of `strides` past the last."""
        last, order, kept = self.tops[-1], self._order, _COUNTS.max() + _HINDCASTS
        guesses = last + np.outer(strides, self._tangent)
        if len(self.tops) == 1:
            return guesses
        gaps, regressions = np.array(self.tops[-kept:]) - last, np.array(self._regressions[-kept:])
        smoothers, misses = _smoothers(gaps[:, self._j], strides)
        curve = np.zeros((len(gaps) + len(strides), len(order)))
        for k, column in enumerate(order):
            shifts = gaps[:, order[:k]] - curve[: len(gaps), :k]
            moved = gaps[:, column] + np.sum(regressions[:, k, :k] * shifts, axis=1)
            curve[:, k] = smoothers[np.sum((misses @ moved) ** 2, axis=1).argmin()] @ moved
        guesses[:, order] = last[order] + curve[len(gaps) :]
        return guesses


def _smoothers(t: np.ndarray, further: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each polynomial, two linear maps of values at `t`.

    One gives its fit at `t` and `further`. The other, its errors in predicting the last values.
    """
    places, exponents = np.r_[t, further], np.arange(_DEGREES.max() + 1)
    ends = np.r_[len(t), len(t) - 1 : max(len(t) - 1 - _HINDCASTS, 2) : -1]
    counts = np.minimum(_COUNTS[:, None], ends)
    unit = places[ends] - t[ends - counts]
    powers = ((places - t[ends - 1, None]) / unit[..., None])[..., None] ** exponents
    powers *= exponents <= np.minimum(_DEGREES[:, None], counts - 1)[..., None, None]
    age = ends[:, None] - np.arange(len(t))
    used = (age > 0) & (age <= counts[..., None])
    fits = powers @ np.linalg.pinv(powers[:, :, : len(t)] * used[..., None])
    return fits[:, 0], fits[:, np.arange(1, len(ends)), ends[1:]] - np.eye(len(t))[ends[1:]]
