"""The coordinates that chains move in, and energies carried from one set to another.

A `Warp` takes the user's `x` to free coordinates `u`. A `Frame` also takes `u` to whitened `z`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.energy import Energy
from ..core.space import Space
from .warp import Warp

_PRIOR_DRAWS = 3  # for each parameter: the weight of the old covariance against a new estimate


@dataclass(frozen=True, eq=False)
class Frame:
    """`u = centre + root @ z`."""

    warp: Warp
    centre: np.ndarray
    root: np.ndarray

    @property
    def inverse(self) -> np.ndarray:
        scale = np.abs(self.root).max(1)  # rows may differ by many orders of magnitude
        return np.linalg.inv(self.root / scale[:, None]) / scale

    def whiten(self, x: np.ndarray, space: Space) -> np.ndarray:
        return space.offset(self.warp.free(x), self.centre) @ self.inverse.T

    def carry(self, energy: Energy, space: Space) -> Energy:
        """An energy of `z`, as an energy of `u`."""
        return _Whitened(energy, self.centre, self.inverse, space.period)

    def refitted(self, x: np.ndarray, space: Space) -> Frame:
        """Move towards the shape of the draws `x`, (chains, n, d), as far as they can tell it."""
        rows = x.reshape(-1, space.dim)
        warp = self.warp.refitted(rows, space)
        before, after = self.warp.free(rows), warp.free(rows)
        stretch = after.std(0) / before.std(0)
        stretch = np.where(np.isfinite(stretch) & (stretch > 0), stretch, 1)
        frame = Frame(warp, space.centre(after), self.root * stretch[:, None])
        z = frame.whiten(x, space)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.reshape(rows.shape).T)))
        variances = np.maximum(variances, 1e-4)
        # A diffusion gives one independent draw for each squared distance of four variances.
        worth = len(x) + np.sum(np.diff(z, axis=1) ** 2) / (4 * variances.sum())
        trust = worth / (worth + _PRIOR_DRAWS * space.dim)
        return Frame(warp, frame.centre, frame.root @ (axes * variances ** (trust / 2)) @ axes.T)


def in_free_coordinates(energy: Energy, warp: Warp, space: Space) -> Energy:
    return _Freed(energy, warp.low, warp.high, warp.bend, space.low, space.period)


def in_user_units(energy: Energy, warp: Warp) -> Energy:
    return _Bounded(energy, warp.low, warp.high, warp.bend)


class _Whitened(Energy):
    inner: Energy
    centre: np.ndarray
    inverse: np.ndarray
    period: np.ndarray

    def __call__(self, u: Float[Array, " d"]) -> Float[Array, ""]:
        # Leapfrog on a circle is reversible only if the force is periodic too.
        gap = _wrap(u - self.centre, -self.period / 2, self.period)
        return self.inner(jnp.asarray(self.inverse) @ gap)


class _Freed(Energy):
    inner: Energy
    low: np.ndarray
    high: np.ndarray
    bend: np.ndarray
    origin: np.ndarray
    period: np.ndarray

    def __call__(self, u: Float[Array, " d"]) -> Float[Array, ""]:
        def soft(gap: Array) -> Array:
            return self.bend * jax.nn.softplus(gap / self.bend)

        # As in `Warp.bounded`.
        near_low = self.low + (soft(u - self.low) - soft(u - self.high))
        near_high = self.high - (soft(self.high - u) - soft(self.low - u))
        inside = u + (soft(self.low - u) - soft(u - self.high))
        x = jnp.where(u < self.low, near_low, jnp.where(u > self.high, near_high, inside))
        energy = self.inner(_wrap(x, self.origin, self.period))
        return energy - _log_slope(u, self.low, self.high, self.bend)


class _Bounded(Energy):
    inner: Energy
    low: np.ndarray
    high: np.ndarray
    bend: np.ndarray

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        def log_rise(gap: Array) -> Array:
            return jnp.log(-jnp.expm1(-jnp.minimum(gap / self.bend, 50)))

        u = x + self.bend * (log_rise(x - self.low) - log_rise(self.high - x))
        energy = self.inner(u) + _log_slope(u, self.low, self.high, self.bend)
        return jnp.where(jnp.all((x > self.low) & (x < self.high)), energy, jnp.inf)


def _log_slope(u: Array, low: Any, high: Any, bend: Any) -> Array:
    """log |dx/du|, up to a constant."""
    return jnp.sum(jax.nn.log_sigmoid((u - low) / bend) + jax.nn.log_sigmoid((high - u) / bend))


def _wrap(x: Array, origin: Any, period: Any) -> Array:
    shift = jnp.where(jnp.isfinite(period), period * jnp.floor((x - origin) / period), 0)
    return x - jax.lax.stop_gradient(shift)
