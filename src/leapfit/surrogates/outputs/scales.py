"""The scale on which each parameter enters a Gaussian process."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_STEEPEST = 20.0  # of a warp's growth


class Warp(NamedTuple):
    """Exponential across a span, which it keeps in place, and linear far beyond.

    A rate that is posed by its logarithm has no effect over decades, and then a sudden one. In a
    power of the rate, that plateau shrinks to a point, and the cliff beside it becomes a slope.
    """

    start: np.ndarray
    span: np.ndarray
    growth: np.ndarray  # the log of the slope at the span's end over that at its start

    def __call__(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The warped values, and their slopes."""
        growth, place = np.where(self.growth == 0, 1e-9, self.growth), (s - self.start) / self.span
        # A change of form where the calls end would spoil all extrapolation along a thin ridge.
        margin = 1 / np.abs(growth)
        inner, whole = np.minimum(np.maximum(place, -margin), 1 + margin), np.expm1(growth)
        rise = np.expm1(growth * inner)
        slopes = (rise + 1) * (growth / whole)
        return self.start + self.span * (rise / whole + slopes * (place - inner)), slopes


class Scales(NamedTuple):
    """From parameters to inputs: `log(x - low + offset)` with a slope of 1 at `centre`; warped."""

    centre: np.ndarray
    room: np.ndarray  # from `centre` down to the lower bound; infinite if there is none
    period: np.ndarray  # an angle enters by its sine and its cosine
    whole: np.ndarray  # a whole number enters rounded, since the model sees it so
    log_offsets: np.ndarray  # in units of `room`
    warp: Warp | None = None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        wraps, gaps = np.isfinite(self.period), self._gaps(x)
        t = self.warp(self._logs(gaps))[0] if self.warp else self._logs(gaps)
        if not wraps.any():
            return t
        angles = 2 * np.pi * gaps[:, wraps] / self.period[wraps]
        t[:, wraps] = np.sin(angles)
        return np.hstack([t, np.cos(angles)])

    def pull_back(self, x: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """From slopes by the inputs to slopes by the parameters."""
        gaps, wraps, dim = x - self.centre, np.isfinite(self.period), x.shape[1]
        found = slopes[:, :dim] / (1 + gaps / self._length)
        if self.warp:
            found *= self.warp(self._logs(gaps))[1]
        if wraps.any():
            turn = 2 * np.pi / self.period[wraps]
            angles = turn * gaps[:, wraps]
            found[:, wraps] = turn * (
                slopes[:, :dim][:, wraps] * np.cos(angles) - slopes[:, dim:] * np.sin(angles)
            )
        return found

    def warped(self, x: np.ndarray, earlier: Warp | None) -> Scales:
        """With a warp across the points `x`, which grows as steeply as the `earlier` one."""
        s = self._logs(x - self.centre)
        span = np.where(np.ptp(s, axis=0) > 0, np.ptp(s, axis=0), 1)
        growth = earlier.growth * span / earlier.span if earlier else 0 * span
        return self._replace(warp=Warp(s.min(0), span, growth.clip(-_STEEPEST, _STEEPEST)))

    def changed(self, offsets: Any, growth: Any) -> Scales:
        """By so much in `log_offsets`, and in the warp's growth if it has one."""
        warp = self.warp and self.warp._replace(
            growth=(self.warp.growth + growth).clip(-_STEEPEST, _STEEPEST)
        )
        return self._replace(log_offsets=(self.log_offsets + offsets).clip(-25, 4), warp=warp)

    def _gaps(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.whole, np.floor(x + 0.5), x) - self.centre

    def _logs(self, gaps: np.ndarray) -> np.ndarray:
        length = self._length
        return np.where(np.isfinite(length), length * np.log1p(gaps / length), gaps)

    @property
    def _length(self) -> np.ndarray:
        return self.room * (1 + np.exp(self.log_offsets))
