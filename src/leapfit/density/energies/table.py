"""From a density of continuous points to that of a table's rows, with its discrete columns."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.energy import Energy
from ...core.space import Space
from .discrete import Kind, Levels, Spiked
from .fitted import FittedEnergy
from .mixture import in_chunks
from .rules import Rules

_WIDER = 1.15  # than the rows are, so that the places cover a density with longer tails


class TableEnergy(Energy):
    """Minus the log-density of a row, which for a level or a point mass is a probability.

    Each column has a *source* among the continuous columns. Two that say the same thing, such as
    a number and its name, share one. A `Spiked` column has two: its code, and then its line.
    """

    continuous: FittedEnergy
    kinds: tuple[Kind, ...]
    sources: tuple[int, ...] = eqx.field(static=True)
    # Files of version 2 average the density over places in each level's stretch. The root, of
    # the covariance of those columns, aims the places.
    places: Float[np.ndarray, "m d"] | None = None
    root: Float[np.ndarray, "d d"] | None = None
    rules: Rules | None = None

    @classmethod
    def plain(cls, continuous: FittedEnergy) -> TableEnergy:
        dim = len(continuous.coordinates.order)
        return cls(continuous, (None,) * dim, tuple(range(dim)))

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        rows = jnp.asarray(x, dtype=float)[None]
        points, logs = self.cells(rows, jnp)
        logs = logs[0] if self.rules is None else logs[0] + self.rules.log_factor(rows, jnp)
        if points.shape[1] == 1:
            return self.continuous(points[0, 0]) - logs[0]
        logs -= jax.vmap(self.continuous)(points[0])
        return math.log(len(logs)) - jax.nn.logsumexp(logs)

    def log_pdf(self, rows: np.ndarray, inner: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """In NumPy, since `cells` is slow to compile. `inner` is the continuous log-density."""

        def of_part(part: np.ndarray) -> np.ndarray:
            points, logs = self.cells(part)
            is_new = (points != points[:, :1]).any(2)
            is_new[:, 0] = True
            values = np.zeros(is_new.shape)
            values[is_new] = inner(points[is_new])
            logs = logs + np.where(is_new, values, values[:, :1])
            if self.rules is not None:
                logs += self.rules.log_factor(part)[:, None]
            return np.logaddexp.reduce(logs, 1) - math.log(logs.shape[1])

        size = 10**7 // self.cells(rows[:1])[0].size if len(rows) else 0
        return in_chunks(of_part, rows, size) if size else np.empty(0)

    def cells(self, rows: Any, xp: Any = np) -> tuple[Any, Any]:
        """Continuous points over which to average the density of each row, and their log-weights.

        NaN stays NaN. In version 2, each column of levels is spread given those before it, as in
        the GHK simulator of probit models.
        """
        own, firsts = np.unique(self.sources, return_index=True)
        index = np.arange(len(self.sources_of(range(len(self.kinds)))))
        points = rows[:, None, firsts[np.searchsorted(own, index, "right") - 1]]
        logs = xp.zeros((len(rows), 1))
        levelled: dict[int, list[tuple[Levels, Any]]] = {}
        for i, (kind, source) in enumerate(zip(self.kinds, self.sources, strict=True)):
            if isinstance(kind, Levels):
                levelled.setdefault(source, []).append((kind, rows[:, i]))
            elif isinstance(kind, Spiked):
                code, line, more = _hurdle(kind, rows[:, i], xp)
                points = xp.where(index == source + 1, line[..., None], points)
                points, logs = xp.where(index == source, code[..., None], points), logs + more
        whites: dict[int, Any] = {}
        for source, columns in sorted(levelled.items()):
            level, is_known = xp.zeros(len(rows), int), xp.zeros((len(rows), 1), bool)
            for kind, x in reversed(columns):
                level = xp.where(xp.isnan(x), level, kind.nearest(x, xp))
                is_known |= ~xp.isnan(x)[:, None]
            z, slopes = level[:, None] + 0.5, 0
            if self.places is not None and self.root is not None:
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
            points = xp.where(index == source, z[..., None], points)
        return points, logs

    def rows(self, points: np.ndarray) -> np.ndarray:
        """The rows that these continuous points stand for."""
        rows = points[:, self.sources]
        for i, kind in enumerate(self.kinds):
            if isinstance(kind, Spiked):
                rows[:, i] = kind.value(rows[:, i], points[:, self.sources[i] + 1])
            elif isinstance(kind, Levels):
                rows[:, i] = kind.value(rows[:, i], is_code=self.places is None)
            elif kind is not None:
                rows[:, i] = kind.value(rows[:, i])
        return rows

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Independent draws, none of which breaks a rule."""
        if self.rules is None:
            return self.rows(self.continuous.draw(rng, count))
        rows, most = np.empty((0, len(self.kinds))), self.rules.most_log_lift()
        rate = math.exp(self.rules.log_normaliser - most)
        while len(rows) < count:
            more = self.rows(self.continuous.draw(rng, int(1.02 * (count - len(rows)) / rate) + 20))
            is_taken = rng.exponential(size=len(more)) >= most - self.rules.log_lift(more)
            rows = np.vstack([rows, more[is_taken & ~self.rules.is_broken(more)]])
        return rows[:count]

    def sources_of(self, columns: Sequence[int]) -> np.ndarray:
        """In rising order, with the lines of `Spiked` columns."""
        lines = [self.sources[i] + 1 for i in columns if isinstance(self.kinds[i], Spiked)]
        return np.unique(np.array([*(self.sources[i] for i in columns), *lines], int))

    def space(self, names: tuple[str, ...]) -> Space:
        inner, sources = self.continuous.coordinates.space(), list(self.sources)
        low, high = inner.low[sources], inner.high[sources]
        for i, kind in enumerate(self.kinds):
            if isinstance(kind, Levels | Spiked):
                low[i], high[i] = kind.bounds
        return Space(low, high, inner.periodic[sources], names)

    def over(self, columns: Sequence[int], continuous: FittedEnergy) -> TableEnergy:
        """For some columns, given a density of their sources in rising order. It has no rules."""
        kept, kinds = self.sources_of(columns), tuple(self.kinds[i] for i in columns)
        sources = tuple(np.searchsorted(kept, [self.sources[i] for i in columns]).tolist())
        if self.places is None or self.root is None:
            return TableEnergy(continuous, kinds, sources)
        root = np.linalg.cholesky(self.root[kept] @ self.root[kept].T)
        return TableEnergy(continuous, kinds, sources, self.places[:, kept], root)


def _hurdle(kind: Spiked, x: Any, xp: Any) -> tuple[Any, Any, Any]:
    """The code, the line and the log-weight, for each value and each stand-in."""
    level, is_line, logs = kind.split(x, xp)
    is_known = ~xp.isnan(x)[:, None]
    is_noise = is_known & ~is_line[:, None]
    return (
        xp.where(is_known, level[:, None] + 0.5, xp.nan),
        xp.where(is_noise, kind.stand_ins, kind.line(x, xp)[:, None]),
        xp.where(is_noise, kind.log_weights + logs[:, None], 0),
    )
