"""The two halves of a Hamiltonian Monte Carlo move, for one chain. `jax.vmap` makes it many."""

from __future__ import annotations

import jax
import jax.numpy as jnp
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


def metropolis(
    current: Particle, proposed: Particle, log_ratio: Float[Array, ""], uniform: Float[Array, ""]
) -> tuple[Particle, Float[Array, ""]]:
    """Accept or reject, and give the probability of accepting. A diverged proposal has none."""
    sound = jnp.isfinite(proposed.energy) & ~jnp.isnan(log_ratio)
    chance = jnp.where(sound, jnp.exp(jnp.minimum(log_ratio, 0)), 0)
    choose = lambda new, old: jnp.where(uniform < chance, new, old)  # noqa: E731
    return jax.tree.map(choose, proposed, current), chance
