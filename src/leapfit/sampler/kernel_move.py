"""The proposal of Kernel HMC: leapfrog on the surrogate, judged by the true Hamiltonian."""

from __future__ import annotations

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..core.compiled import quick_jit
from ..core.energy import Energy
from ..mcmc.hmc import trajectory
from ..mcmc.leapfrog import place
from .walk import Dice, Proposal
from .walk_pace import Pace


class KernelMove(NamedTuple):
    energy: Energy
    root: np.ndarray
    pace: Pace

    def roll(self, rng: np.random.Generator) -> Dice:
        return self.pace.roll(rng, 1, len(self.root))

    def propose(self, positions: np.ndarray, dice: Dice) -> Proposal:
        return Proposal(*map(np.array, _propose(self.energy, self.root, positions, dice)))


@quick_jit(eqx.filter_jit)
def _propose(
    energy: Energy, root: np.ndarray, positions: np.ndarray, dice: Dice
) -> tuple[Array, Array, Array]:
    def one(position: Array, dice: Dice) -> tuple[Array, Array, Array]:
        start, momentum = place(energy, position), jnp.asarray(dice.momenta[0])
        end, own = trajectory(
            energy, start, momentum, dice.step_size * dice.shrinks[0], dice.steps, jnp.asarray(root)
        )
        kinetic = own + (end.energy - start.energy)
        return end.position, kinetic, jnp.nan_to_num(jnp.exp(jnp.minimum(own, 0)))

    return jax.vmap(one)(jnp.asarray(positions), dice)
