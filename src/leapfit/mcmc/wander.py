"""Many reversible moves on a surrogate, for a block of walkers at once."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..core.compiled import quick_jit
from ..surrogates.values.squares import Frame, SumOfSquares, offset
from .hmc import metropolis, trajectory
from .leapfrog import Particle, Potential, place


class Relief(NamedTuple):
    """A reshaping of the energy: a floor under it, and a band in which it rises more slowly."""

    floor: float
    low: float
    high: float
    easing: float  # the share of its slope that the energy loses in the band
    share: float = 1.0  # below 1, the rest is the energy of the frames' Gaussians


class Noise(NamedTuple):
    """The random numbers of a walker's moves."""

    momentum: Any  # (moves + 1, d)
    uniform: Any  # (moves + 1, 6)


def reshape(relief: Relief, energy: Any, xp: Any = jnp) -> Any:
    def soft(gap: Any) -> Any:
        return 0.5 * (gap + xp.sqrt(gap * gap + 1))

    floored = relief.floor + soft(energy - relief.floor)
    return floored - relief.easing * (soft(energy - relief.low) - soft(energy - relief.high))


def gaussian_energies(frames: Frame, u: Array) -> Array:
    """Minus the log-density of each frame's Gaussian, without the factor of 2 pi."""

    def one(frame: Frame) -> Array:
        z = frame.whiten @ offset(frame, u)
        return 0.5 * z @ z + frame.log_volume

    return jax.vmap(one)(frames)


def reference_energy(frames: Frame, u: Array) -> Array:
    """The energy of the sum of the frames' Gaussians."""
    energies = gaussian_energies(frames, u)
    return energies[0] if len(energies) == 1 else -jax.nn.logsumexp(-energies)


@quick_jit()
def wander(
    energy: SumOfSquares,
    relief: Relief,
    positions: Array,
    forces: Array,
    noise: Noise,
    step_size: float,
    steps: int,
    moves: int,
) -> tuple[Array, Array]:
    """The walkers' last positions, and the mean acceptance of their trajectories.

    Trajectories alternate with jumps between modes, with a jump at either end: a palindrome, so
    the whole is reversible. A walker that has a force on it does not jump.
    """
    frames = energy.modes.frame
    several = len(frames.centre) > 1

    def walk(position: Array, force: Array, noise: Noise) -> tuple[Array, Array]:
        def potential(u: Array) -> Array:
            own, reference = reshape(relief, energy(u)), reference_energy(frames, u)
            return relief.share * own + (1 - relief.share) * reference - force @ (u - position)

        def move(i: int, state: tuple[Particle, Array]) -> tuple[Particle, Array]:
            particle, total = state
            label, jitter, accept, source, target, jump = noise.uniform[i]
            k, shares = _draw_label(frames, particle.position, label)
            # Any step size down to zero may come up, so no part of the surrogate is too stiff.
            size, count = step_size * jitter * (i > 0), jnp.where(i > 0, steps, 1)
            end, log_ratio = trajectory(
                potential, particle, noise.momentum[i], size, count, frames.root[k]
            )
            if several:
                log_ratio += _log_shares(frames, end.position)[k] - shares[k]
            particle, chance = metropolis(particle, end, log_ratio, accept)
            if several:
                jump = jnp.where(force.any(), 1, jump)
                particle = _jump(potential, frames, particle, source, target, jump)
            return particle, total + chance * (i > 0)

        # Move 0 has no length and only finds the energy. A second copy of the network outside the
        # loop would double the time to compile.
        particle = Particle(position, jnp.array(jnp.inf, position.dtype), jnp.zeros_like(position))
        particle, total = jax.lax.fori_loop(0, moves + 1, move, (particle, jnp.zeros(())))
        return particle.position, total / moves

    return jax.vmap(walk)(positions, forces, noise)


def _log_shares(frames: Frame, u: Array) -> Array:
    return jax.nn.log_softmax(-gaussian_energies(frames, u))


def _draw_label(frames: Frame, u: Array, uniform: Array) -> tuple[Array | int, Array]:
    """The frame to move in. Its chance depends on `u`, so it enters the acceptance ratio."""
    shares = _log_shares(frames, u)
    if len(shares) == 1:
        return 0, shares
    return jnp.sum(jnp.cumsum(jnp.exp(shares))[:-1] < uniform), shares


def _jump(
    potential: Potential,
    frames: Frame,
    particle: Particle,
    label: Array,
    choice: Array,
    accept: Array,
) -> Particle:
    """Propose the point that has the same standard coordinates in another frame."""
    k, shares = _draw_label(frames, particle.position, label)
    j = (choice * len(shares)).astype(int)
    source, target = (jax.tree.map(lambda leaf, i=i: leaf[i], frames) for i in (k, j))
    gap = target.root @ (source.whiten @ offset(source, particle.position))
    end = place(potential, target.centre + gap)
    log_ratio = particle.energy - end.energy + target.log_volume - source.log_volume
    log_ratio += _log_shares(frames, end.position)[j] - shares[k]
    invertible = jnp.all(jnp.abs(gap[target.angles]) < target.periods / 2)
    return metropolis(particle, end, jnp.where(invertible, log_ratio, -jnp.inf), accept)[0]
