"""Whole numbers and categories, each as a cell of a continuous column (dequantisation)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from ...core.energy import Energy
from ...core.space import Space
from .fitted import FittedEnergy, Number
from .mixture import in_chunks

_WIDER = 1.15  # than the rows are, so that the places cover a density with longer tails


class Levels(eqx.Module):
    """A column of few values. Each owns a stretch of a standard normal, as wide as its share."""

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
        """The quantiles `places` of a normal cut to each cell, and minus its log-density there."""
        special = scipy.special if xp is np else jax.scipy.special
        ends = xp.clip(special.ndtri(xp.asarray(self.edges)), -8, 8)
        low, high = ends[level], ends[level + 1]
        mean = xp.clip(
            mean, low - 2 * scale, high + 2 * scale
        )  # or the cell's mass loses its digits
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

    def value(self, z: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.edges[1:-1], scipy.special.ndtr(z))]


class Rounded(eqx.Module):
    """A column of many whole numbers. It is fitted as it is, and its draws are rounded."""

    step: Number
    least: Number
    most: Number
    period: Number  # infinite if it does not wrap

    def value(self, x: np.ndarray) -> np.ndarray:
        past = x - self.least + self.step / 2
        past = past % self.period if np.isfinite(self.period) else past
        return np.clip(self.least + self.step * (past // self.step), self.least, self.most)


Kind = Levels | Rounded | None


class TableEnergy(Energy):
    """Minus the log-density of a row, which for a column of levels is a probability.

    Columns that say the same thing in two ways, such as a code and its name, have one source.
    """

    continuous: FittedEnergy
    kinds: tuple[Kind, ...]
    sources: tuple[int, ...] = eqx.field(static=True)  # the continuous column behind each
    places: Float[np.ndarray, "m d"]  # in a cell, at which the density is averaged
    root: Float[np.ndarray, "d d"]  # of the covariance of the columns of levels, to aim the places

    @classmethod
    def plain(cls, continuous: FittedEnergy) -> TableEnergy:
        dim = len(continuous.coordinates.order)
        return cls(
            continuous, (None,) * dim, tuple(range(dim)), np.full((1, dim), 0.5), np.eye(dim)
        )

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        points, logs = self.cells(jnp.asarray(x, dtype=float)[None], jnp)
        if points.shape[1] == 1:
            return self.continuous(points[0, 0]) - logs[0, 0]
        logs = logs[0] - jax.vmap(self.continuous)(points[0])
        return math.log(len(logs)) - jax.nn.logsumexp(logs)

    def log_pdf(self, rows: np.ndarray, inner: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """In NumPy, since `cells` is slow to compile. `inner` is the continuous log-density."""

        def of_part(part: np.ndarray) -> np.ndarray:
            points, logs = self.cells(part)
            logs = logs + inner(points.reshape(-1, points.shape[2])).reshape(logs.shape)
            return np.logaddexp.reduce(logs, 1) - math.log(logs.shape[1])

        return in_chunks(of_part, rows, 10**7 // self.places.size) if len(rows) else np.empty(0)

    def cells(self, rows: Any, xp: Any = np) -> tuple[Any, Any]:
        """Continuous points across the cell of each row, and their log-weights. NaN stays NaN.

        Each column is spread given those before it, as in the GHK simulator of probit models.
        """
        dim = self.places.shape[1]
        firsts = np.unique(self.sources, return_index=True)[1]
        points, logs = rows[:, None, firsts], xp.zeros((len(rows), 1))
        levelled: dict[int, list[tuple[Levels, Any]]] = {}
        for i, (kind, source) in enumerate(zip(self.kinds, self.sources, strict=True)):
            if isinstance(kind, Levels):
                levelled.setdefault(source, []).append((kind, rows[:, i]))
        whites: dict[int, Any] = {}
        for source, columns in sorted(levelled.items()):
            level, is_known = xp.zeros(len(rows), int), xp.zeros((len(rows), 1), bool)
            for kind, x in reversed(columns):
                level = xp.where(xp.isnan(x), level, kind.nearest(x, xp))
                is_known |= ~xp.isnan(x)[:, None]
            mean, variance = 0, self.root[source] @ self.root[source]
            for before, (white, was_known) in whites.items():
                slope = xp.where(was_known, self.root[source, before], 0)
                mean, variance = mean + slope * white, variance - slope**2
            places, scale = self.places[:, source], xp.sqrt(variance)
            z, slopes = columns[0][0].spread(level[:, None], places, mean, _WIDER * scale, xp)
            whites[source] = (z - mean) / scale, is_known
            for kind, x in columns:
                slopes += kind.log_match(x, level, xp)[:, None]
            z, logs = xp.where(is_known, z, xp.nan), logs + xp.where(is_known, slopes, 0)
            points = xp.where(np.arange(dim) == source, z[..., None], points)
        return points, logs

    def rows(self, points: np.ndarray) -> np.ndarray:
        """The rows whose cells hold these continuous points."""
        rows = points[:, self.sources]
        for i, kind in enumerate(self.kinds):
            if kind is not None:
                rows[:, i] = kind.value(rows[:, i])
        return rows

    def space(self, names: tuple[str, ...]) -> Space:
        inner, sources = self.continuous.coordinates.space(), list(self.sources)
        low, high = inner.low[sources], inner.high[sources]
        for i, kind in enumerate(self.kinds):
            if isinstance(kind, Levels):
                low[i], high[i] = kind.bounds
        return Space(low, high, inner.periodic[sources], names)

    def over(self, columns: Sequence[int], continuous: FittedEnergy) -> TableEnergy:
        """For some columns, given a density of their sources in rising order."""
        kept, sources = np.unique([self.sources[i] for i in columns], return_inverse=True)
        kinds = tuple(self.kinds[i] for i in columns)
        root = np.linalg.cholesky(self.root[kept] @ self.root[kept].T)
        return TableEnergy(continuous, kinds, tuple(sources.tolist()), self.places[:, kept], root)
