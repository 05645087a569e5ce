"""The energy of a fitted density: a tractable base, tilted by trained energies, over a floor."""

from __future__ import annotations

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import gammaln

from ...core.energy import Energy
from .batched import energies
from .coordinates import Coordinates
from .mixture import Tractable

FAR = 1e8  # standard deviations; past this only the floor is left, so that nothing overflows
FLOOR_DOF = 3.0

Number = Float[np.ndarray, ""]


class Floor(Tractable):
    """Flat in the angles and a wide Student-t elsewhere: it limits what a strange row can cost."""

    turn: Float[np.ndarray, " a"]
    dim: Number

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        return self._energy(z, jnp)

    def log_pdf(self, rows: np.ndarray) -> np.ndarray:
        return -self._energy(rows, np)

    def _energy(self, z: Any, xp: Any) -> Any:
        line = z[..., len(self.turn) :]
        lines = line.shape[-1]
        size = xp.abs(line).max(-1, initial=1.0, keepdims=True)  # the square itself may overflow
        inner = size[..., 0] ** -2 + ((line * (1 / size)) ** 2).sum(-1) / FLOOR_DOF
        constant = gammaln(FLOOR_DOF / 2) - gammaln((FLOOR_DOF + lines) / 2)
        constant += lines / 2 * math.log(FLOOR_DOF * math.pi)
        tail = (FLOOR_DOF + lines) * (xp.log(size[..., 0]) + 0.5 * xp.log(inner))
        return float(constant) + tail + xp.log(2 * math.pi / self.turn).sum()

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        around = rng.uniform(-np.pi, np.pi, (count, len(self.turn))) / self.turn
        along = rng.normal(size=(count, int(self.dim) - len(self.turn)))
        along /= np.sqrt(rng.chisquare(FLOOR_DOF, (count, 1)) / FLOOR_DOF)
        return np.hstack([around, along])


class Tilt(eqx.Module):
    """Moves the base part of the way towards trained energies, by a factor below `exp(cap)`.

    The cap keeps the density proper whatever a network does far from the rows. It also bounds
    the weights behind the normaliser, and lets rejection sampling give exact draws.
    """

    trained: tuple[Energy, ...]
    shares: Float[np.ndarray, " m"]
    base_share: Number  # how much of the base's energy they take the place of
    offset: Number
    cap: Number

    def log_factor(self, trained: Any, base: Any, xp: Any = np) -> Any:
        free = self.offset - self.shares @ trained + self.base_share * base
        return self.cap - xp.logaddexp(0, 4 * (self.cap - free)) / 4


class FittedEnergy(Energy):
    """Minus the normalised log-density, in the user's units. It is infinite outside the bounds."""

    coordinates: Coordinates
    base: Tractable
    tilt: Tilt | None
    floor: Floor
    floor_weight: Number
    log_normaliser: Number

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        x = jnp.asarray(x, dtype=float)
        z, log_slope = self.coordinates.forward(x, jnp)
        near = jnp.clip(z, -FAR, FAR)
        base = self.base(near)
        body = -base
        if self.tilt is not None:
            trained = jnp.stack([energy(near) for energy in self.tilt.trained])
            body += self.tilt.log_factor(trained, base, jnp)
        is_near = (near == z)[len(self.floor.turn) :].all() & jnp.isfinite(body)
        body = jnp.where(is_near, body + jnp.log1p(-self.floor_weight), -jnp.inf)
        total = jnp.logaddexp(body, jnp.log(self.floor_weight) - self.floor(z))
        energy = self.log_normaliser - total - log_slope
        return jnp.where(self.coordinates.contains(x, jnp) & ~jnp.isnan(energy), energy, jnp.inf)

    @property
    def ceiling(self) -> float:
        """No weight of `propose` is above this."""
        return 1.0 if self.tilt is None else math.exp(self.tilt.cap)

    def propose(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points and their importance weights, whose mean estimates the normaliser."""
        floors = rng.binomial(count, float(self.floor_weight))
        z, weights = self.base.draw(rng, max(count - floors, 1))[: count - floors], np.ones(count)
        if self.tilt is not None:
            trained = np.array([energies(energy, z) for energy in self.tilt.trained])
            base = energies(self.base, z) if self.tilt.base_share else 0.0
            with np.errstate(invalid="ignore"):
                weights[: len(z)] = np.nan_to_num(np.exp(self.tilt.log_factor(trained, base)))
        weights[: len(z)] *= (np.abs(z) <= FAR).all(1)
        x = self.coordinates.inverse(np.vstack([z, self.floor.draw(rng, floors)]))
        return x, weights * self.coordinates.contains(x)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Independent, exact draws, by rejection."""
        dim, rate = len(self.coordinates.order), math.exp(self.log_normaliser) / self.ceiling
        parts, missing = [np.empty((0, dim))], count
        while missing > 0:
            x, weights = self.propose(rng, int(min(1.05 * missing / rate + 50, 2e6 / dim + 1000)))
            parts.append(x[rng.random(len(x)) * self.ceiling < weights])
            missing -= len(parts[-1])
        return rng.permutation(np.vstack(parts))[:count]
