"""A surrogate that is written in JAX, and so is walked on by Hamiltonian Monte Carlo."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.energy import Energy
from ..mcmc.hamiltonian_walk import HamiltonianWalk, Landscape
from ..mcmc.tempering import Tempering
from .protocol import Surrogate


@dataclass(frozen=True, eq=False, kw_only=True)
class Differentiable(Surrogate):
    @abstractmethod
    def jax_energy(self) -> Energy:
        """Of one point in unconstrained coordinates."""

    def energy(self, u: np.ndarray) -> np.ndarray:
        return self._landscape.energies(u)

    def tuned(
        self, starts: np.ndarray, tempering: Tempering, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        walk, pool = (self.walk or HamiltonianWalk()).tuned(self._landscape, tempering, starts, rng)
        return replace(self, walk=walk), pool

    def transition(
        self, u: np.ndarray, tempering: Tempering, rng: np.random.Generator, share: float = 1.0
    ) -> np.ndarray:
        return self.walk.transition(self._landscape, tempering, u, rng, share)

    @property
    def microseconds(self) -> float:
        return self.walk.steps * self.walk.moves * max(self.geometry.space.dim, 8) / 10

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self.jax_energy(), self.geometry.whitenings)
