"""The kinds of column that have no density as they stand: few values, a grid, or point masses."""

from __future__ import annotations

import math
from typing import Any

import equinox as eqx
import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import Float

from .fitted import Number


class Levels(eqx.Module):
    """A column of few values, which is fitted as a code.

    In files of version 2, each value owns a stretch of a standard normal, as wide as its share.
    """

    values: Float[np.ndarray, " k"]
    edges: Float[np.ndarray, " k+1"]  # cumulative shares
    is_whole: Number
    unseen: Number  # about the probability of a value that is not among these
    bounds: Float[np.ndarray, " 2"]

    def nearest(self, x: Any, xp: Any = np) -> Any:
        return xp.abs(x[:, None] - self.values).argmin(1)

    def spread(
        self, level: Any, places: Any, mean: Any, scale: Any, xp: Any = np
    ) -> tuple[Any, Any]:
        """The quantiles `places` of a normal cut to each stretch, and minus its log-density."""
        special = scipy.special if xp is np else jax.scipy.special
        ends = xp.clip(special.ndtri(xp.asarray(self.edges)), -8, 8)
        low, high = ends[level], ends[level + 1]
        mean = xp.clip(mean, low - 2 * scale, high + 2 * scale)  # or the mass loses its digits
        start = special.ndtr((low - mean) / scale)
        mass = special.ndtr((high - mean) / scale) - start
        white = special.ndtri(start + mass * places)
        return mean + scale * white, xp.log(mass * scale) + 0.5 * (white**2 + math.log(2 * math.pi))

    def log_match(self, x: Any, level: Any, xp: Any = np) -> Any:
        """Zero for the level's own value. Another is rare, and not impossible within the bounds."""
        value, share = xp.asarray(self.values)[level], xp.diff(self.edges)[level]
        gap = xp.abs(xp.where(self.is_whole, xp.round(x), x) - value)
        rare = xp.minimum(xp.log(self.unseen / share), 0) - 2 * xp.log1p(gap)
        logs = xp.where(gap > xp.where(self.is_whole, 0.5, 1e-6 * xp.abs(value)), rare, 0)
        return xp.where((x < self.bounds[0]) | (x > self.bounds[1]), -xp.inf, logs)

    def value(self, z: np.ndarray, is_code: bool) -> np.ndarray:
        if is_code:
            return self.values[np.floor(z).astype(int) % len(self.values)]
        return self.values[np.searchsorted(self.edges[1:-1], scipy.special.ndtr(z))]


class Rounded(eqx.Module):
    """A column of many values on a grid. It is fitted as it is, and its draws are rounded."""

    step: Number
    least: Number
    most: Number
    period: Number  # infinite if it does not wrap
    denominator: Number | None = None  # of the step, where the values are not whole

    def value(self, x: np.ndarray) -> np.ndarray:
        origin = self.least if self.denominator is None else 0
        past = x - origin + self.step / 2
        past = past % self.period if np.isfinite(self.period) else past
        x = origin + self.step * (past // self.step)
        # What spills past an end is folded back, since clipping would heap it on one value.
        x = np.where(x < self.least, 2 * self.least - self.step - x, x)
        x = np.where(x > self.most, 2 * self.most + self.step - x, x)
        return self.tidy(np.clip(x, self.least, self.most))

    def tidy(self, x: np.ndarray) -> np.ndarray:
        """With no error of arithmetic: 0.3, and not 0.30000000000000004."""
        return x if self.denominator is None else np.round(x * self.denominator) / self.denominator


class Spiked(eqx.Module):
    """A column with point masses among values that have a density: a hurdle model.

    It is fitted as two. A code says which point mass a row is at, if any, and a line holds the
    other values. At a point mass the line is noise, which `stand_ins` integrate out.
    """

    values: Float[np.ndarray, " k"]  # of each level of the code; NaN for the line's
    log_rare: Float[np.ndarray, " k"]  # how much rarer a value is that the line cannot reach
    reach: Float[np.ndarray, " 2"]  # the line's bounds, in the column's units
    bounds: Float[np.ndarray, " 2"]
    grid: Rounded | None
    stand_ins: Float[np.ndarray, " m"]
    log_weights: Float[np.ndarray, " m"]

    @property
    def line_level(self) -> int:
        return int(np.isnan(self.values).argmax())

    def split(self, x: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """The level of each value, whether it is on the line, and the log of a factor on both."""
        gaps = xp.where(xp.isnan(self.values), xp.inf, xp.abs(x[:, None] - self.values))
        nearest, gap = gaps.argmin(1), gaps.min(1)
        is_line = (gap > 0) & (x >= self.reach[0]) & (x <= self.reach[1])
        rare = xp.asarray(self.log_rare)[nearest] - 2 * xp.log1p(gap)
        logs = xp.where((gap > 0) & ~is_line, rare, 0)
        logs = xp.where((x < self.bounds[0]) | (x > self.bounds[1]), -xp.inf, logs)
        return xp.where(is_line, xp.isnan(self.values).argmax(), nearest), is_line, logs

    def line(self, x: Any, xp: Any = np) -> Any:
        """On a grid, a point mass leaves a hole among the other values, which this closes."""
        if self.grid is None:
            return x
        return x - self.grid.step * (self._is_inner() & (self.values < x[:, None])).sum(1)

    def value(self, z: np.ndarray, line: np.ndarray) -> np.ndarray:
        if self.grid is not None:
            for hole in self.values[self._is_inner()]:
                line = line + self.grid.step * (line >= hole - self.grid.step / 2)
            line = self.grid.value(line)
        own = self.values[np.floor(z).astype(int) % len(self.values)]
        return np.where(np.isnan(own), line, own)

    def _is_inner(self) -> Any:
        return (self.values > self.reach[0]) & (self.values < self.reach[1])


Kind = Levels | Rounded | Spiked | None
