"""Proposals from an energy that may be excellent, or badly wrong."""

from __future__ import annotations

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..core.compiled import quick_jit
from ..core.energy import Energy
from ..mcmc.hmc import metropolis, trajectory
from ..mcmc.leapfrog import Particle, place
from .walk import Dice, Proposal
from .walk_pace import Pace

FOLLOW, FLATTEN, IGNORE = range(3)
_TRAJECTORIES = 8


class GivenMove(NamedTuple):
    """One of three moves, at random. Each is reversible for the surrogate raised to a power.

    HMC on the surrogate has the power 1, and on a flattened one less. A random walk has 0.
    """

    energy: Energy
    root: np.ndarray
    pace: Pace
    shares: tuple[float, ...] = (1.0, 0.0, 0.0)
    stride: float = 1.0  # of the random walk

    def roll(self, rng: np.random.Generator) -> Dice:
        dim = len(self.root)
        dice, where = self.pace.roll(rng, _TRAJECTORIES, dim), rng.random()
        if where < self.shares[IGNORE]:
            stride = self.stride * math.exp(rng.uniform(-1, 1))
            return dice._replace(step_size=stride, steps=0, power=0.0)
        if where < self.shares[IGNORE] + self.shares[FLATTEN]:
            return dice._replace(power=math.exp(-rng.uniform(0.5, 4) / math.sqrt(dim)))
        return dice

    def propose(self, positions: np.ndarray, dice: Dice) -> Proposal:
        return Proposal(*map(np.array, _propose(self.energy, self.root, positions, dice)))


def kind_of(power: np.ndarray) -> np.ndarray:
    return np.select([power == 1, power == 0], [FOLLOW, IGNORE], FLATTEN)


@quick_jit(eqx.filter_jit)
def _propose(
    energy: Energy, root: np.ndarray, positions: np.ndarray, dice: Dice
) -> tuple[Array, Array, Array]:
    factor = jnp.asarray(root)

    def one(position: Array, dice: Dice) -> tuple[Array, Array, Array]:
        def flattened(u: Array) -> Array:
            return dice.power * energy(u)

        def step(particle: Particle, noise: tuple[Array, ...]) -> tuple[Particle, Array]:
            momentum, uniform, shrink = noise
            end, own = trajectory(flattened, particle, momentum, size * shrink, dice.steps, factor)
            return metropolis(particle, end, own, uniform)

        # Each trajectory draws from the same mixture, and a repeat of it is reversible too.
        size, start = dice.step_size / jnp.sqrt(dice.power), place(flattened, position)
        end, chances = jax.lax.scan(
            step, start, tuple(map(jnp.asarray, (dice.momenta, dice.uniforms, dice.shrinks)))
        )
        walked = position + dice.step_size * factor @ dice.momenta[0]
        return (
            jnp.where(dice.power == 0, walked, end.position),
            jnp.where(dice.power == 0, 0, end.energy - start.energy),
            jnp.where(jnp.isfinite(start.energy), chances.mean(), jnp.nan),
        )

    return jax.vmap(one)(jnp.asarray(positions), dice)
