"""The energy of a fitted density: a tractable base, tilted by trained energies, over a floor."""

from __future__ import annotations

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import gammaln

from ...core.energy import Energy
from .batched import Batched, energies
from .coordinates import Coordinates
from .mixture import Tractable

FAR = 1e8  # standard deviations; past this only the floor is left, so that nothing overflows
FLOOR_DOF = 3.0
FLOOR_ROWS = 0.3  # the weight of the floor, counted in rows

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
        energy = self.working(z) - log_slope
        return jnp.where(self.coordinates.contains(x, jnp) & ~jnp.isnan(energy), energy, jnp.inf)

    def working(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        """The energy in the working coordinates."""
        near = jnp.clip(z, -FAR, FAR)
        trained = [energy(near) for energy in self.tilt.trained] if self.tilt else []
        return -self._joined(z, -self.base(near), trained, -self.floor(z), jnp)

    def log_pdf(self, rows: np.ndarray, double: bool = False) -> np.ndarray:
        """Minus the energy of each row. Only the trained energies are compiled."""
        with np.errstate(all="ignore"):  # outside the bounds
            z, log_slope = self.coordinates.forward(rows)
            values = self.working_log_pdf(z, double) + log_slope
        return np.where(self.coordinates.contains(rows) & ~np.isnan(values), values, -np.inf)

    def working_log_pdf(self, z: np.ndarray, double: bool = False) -> np.ndarray:
        near, parts = np.clip(z, -FAR, FAR), self.tilt.trained if self.tilt else ()
        trained = [Batched(energy, double).values(near) for energy in parts]
        with np.errstate(invalid="ignore"):
            return self._joined(z, self.base.log_pdf(near), trained, self.floor.log_pdf(z), np)

    def _joined(self, z: Any, base: Any, trained: list[Any], floor: Any, xp: Any) -> Any:
        """The log-density, from those of the base and the floor and from the trained energies."""
        body = base + self.tilt.log_factor(xp.stack(trained), -base, xp) if self.tilt else base
        is_near = (xp.abs(z[..., len(self.floor.turn) :]) <= FAR).all(-1) & xp.isfinite(body)
        body = xp.where(is_near, body + xp.log1p(-self.floor_weight), -xp.inf)
        return xp.logaddexp(body, xp.log(self.floor_weight) + floor) - self.log_normaliser

    @property
    def size(self) -> float:
        """The number of rows that were fitted, as far as the floor's weight tells it."""
        return FLOOR_ROWS / float(self.floor_weight)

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


class Section(Energy):
    """A joint energy with some columns held at given values, or averaged over their cell."""

    joint: FittedEnergy
    given: Float[np.ndarray, "m g"]  # in the working coordinates, as `z` is
    log_weights: Float[np.ndarray, " m"]
    order: Int[np.ndarray, " d"]  # puts the free columns, then the given, in the joint's order

    def __call__(self, z: Float[Array, " f"]) -> Float[Array, ""]:
        def at(given: Any) -> Array:
            return self.joint.working(jnp.concatenate([z, given])[self.order])

        return -jax.nn.logsumexp(self.log_weights - jax.vmap(at)(self.given))
