"""Leapfrog in JAX, for one chain: reversible and volume-preserving, whatever the energy."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import Array, ArrayLike, Float

Potential = Callable[[Array], Array]


class Particle(NamedTuple):
    """A position, with the energy and gradient there. A refit makes both stale."""

    position: Float[Array, " d"]
    energy: Float[Array, ""]
    gradient: Float[Array, " d"]


def place(energy: Potential, position: Float[Array, " d"]) -> Particle:
    return Particle(position, *jax.value_and_grad(energy)(position))


def leapfrog(
    energy: Potential,
    particle: Particle,
    momentum: Float[Array, " d"],
    step_size: ArrayLike,
    steps: ArrayLike,
    root: Float[Array, "d d"] | None = None,
) -> tuple[Particle, Float[Array, " d"]]:
    """Follow the Hamiltonian `energy(x) + |momentum|^2 / 2`.

    With `root`, motion is in the coordinates `z` of `x = root @ z`, so `root @ root.T` is the
    inverse mass. `steps` may be traced.
    """

    def kick(momentum: Array, gradient: Array) -> Array:
        return momentum - 0.5 * step_size * (gradient if root is None else gradient @ root)

    def step(_: int, state: tuple[Particle, Array]) -> tuple[Particle, Array]:
        particle, momentum = state
        momentum = kick(momentum, particle.gradient)
        velocity = momentum if root is None else root @ momentum
        particle = place(energy, particle.position + step_size * velocity)
        return particle, kick(momentum, particle.gradient)

    return jax.lax.fori_loop(0, steps, step, (particle, momentum))


def trajectory(
    energy: Potential,
    particle: Particle,
    momentum: Float[Array, " d"],
    step_size: ArrayLike,
    steps: ArrayLike,
    root: Float[Array, "d d"] | None = None,
) -> tuple[Particle, Float[Array, ""]]:
    """The end of a trajectory, and its log acceptance ratio under `energy` itself."""
    end, last = leapfrog(energy, particle, momentum, step_size, steps, root)
    return end, particle.energy - end.energy + 0.5 * (momentum @ momentum - last @ last)
