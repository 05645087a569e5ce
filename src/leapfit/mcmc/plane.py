"""An energy on a plane through its space, for pictures. NumPy in, NumPy out."""

from __future__ import annotations

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from ..core.energy import Energy
from .leapfrog import Particle, leapfrog, place

_STEPS, _FIRST_STEP, _HALVINGS, _TOLERANCE = 20, 0.12, 10, 0.3


class Plane(Energy):
    energy: Energy
    origin: Float[np.ndarray, " d"]
    basis: Float[np.ndarray, "d 2"]

    def __call__(self, x: Float[Array, " 2"]) -> Float[Array, ""]:
        return self.energy(self.origin + self.basis @ x)


def values(energy: Energy, rows: np.ndarray) -> np.ndarray:
    with jax.enable_x64(True):
        return np.asarray(_values(energy, rows))


def field(energy: Energy, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The energy at each row, and its gradient."""
    with jax.enable_x64(True):
        particles = _particles(energy, rows)
        return np.asarray(particles.energy), np.asarray(particles.gradient)


def trajectories(energy: Energy, starts: np.ndarray, momenta: np.ndarray) -> np.ndarray:
    """(starts, steps + 1, d), with a step that is short enough for most to keep their energy."""
    with jax.enable_x64(True):
        for step in _FIRST_STEP / 2.0 ** np.arange(_HALVINGS):
            paths, errors = map(np.asarray, _follow(energy, starts, momenta, np.array(step)))
            if (np.abs(errors) < _TOLERANCE).mean() > 0.6:
                break
    return np.concatenate([starts[:, None], paths], axis=1)


@eqx.filter_jit
def _values(energy: Energy, rows: Any) -> Array:
    return jax.lax.map(lambda x: energy(x), rows, batch_size=500)


@eqx.filter_jit
def _particles(energy: Energy, rows: Any) -> Particle:
    return jax.vmap(lambda x: place(energy, x))(rows)


@eqx.filter_jit
def _follow(energy: Energy, starts: Any, momenta: Any, step: Any) -> tuple[Array, Array]:
    def advance(state: tuple[Particle, Array], _: None) -> tuple[tuple[Particle, Array], Array]:
        particle, momentum = leapfrog(energy, *state, step, 1)
        return (particle, momentum), particle.position

    def one(start: Array, momentum: Array) -> tuple[Array, Array]:
        first = place(energy, start)
        (end, last), path = jax.lax.scan(advance, (first, momentum), length=_STEPS)
        return path, end.energy - first.energy + (last @ last - momentum @ momentum) / 2

    return jax.vmap(one)(starts, momenta)
