"""A Hamiltonian proposal, for one chain. `jax.vmap` makes it many."""

from __future__ import annotations

from jaxtyping import Array, ArrayLike, Float

from .leapfrog import Particle, Potential, leapfrog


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
