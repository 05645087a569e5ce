"""A surrogate made ready to propose from: its energy levels and the walkers' gait."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..mcmc.wander import Relief, reshape
from ..surrogates.values.regression import Relevance
from .surrogate import Surrogate
from .walkers import Gait, Walkers


@dataclass(frozen=True, eq=False)
class Guide:
    surrogate: Surrogate
    gait: Gait
    trial: np.ndarray  # draws from the surrogate, in free coordinates
    floor: float  # no energy this low has been seen, so the surrogate may not promise one
    top: float  # nearly all draws have less energy
    spread: float  # of the energies of draws

    @classmethod
    def tuned(
        cls,
        surrogate: Surrogate,
        starts: np.ndarray,
        lowest: float,
        gait: Gait,
        most_steps: int,
        rng: np.random.Generator,
    ) -> Guide:
        """From trial walks that begin at `starts`. `lowest` is the least true energy seen."""
        dim, floor = starts.shape[1], lowest - 4
        plain = Relief(floor, 0, 0, 0)
        gait, trial = Walkers(surrogate, rng).tune(starts, plain, gait, most_steps)
        energies = reshape(plain, surrogate.energies(trial), np)
        # A hole in the surrogate must not drag the levels below those of a Gaussian.
        spread = max(float(energies.std()), np.sqrt(dim / 2))
        top = max(float(np.quantile(energies, 0.97)), lowest + dim / 2 + 1)
        return cls(surrogate, gait, trial, floor, top, spread)

    @property
    def reach(self) -> float:
        """Scouts go up to this energy, so the surrogate is right well past where draws fall."""
        return self.top + 4 + 2 * self.spread

    @property
    def relevance(self) -> Relevance:
        return Relevance(self.top, (self.reach - self.top) / 2)

    @property
    def hot(self) -> Relief:
        """For scouts: tempered, to raise their energy by about three standard deviations."""
        return Relief(self.floor, self.floor, self.reach, 2.8 / (self.spread + 2.8))

    @property
    def cool(self) -> Relief:
        """For chains: eased only in the tails, where too few proposals cost more than too many."""
        return Relief(self.floor, self.top, self.reach, self.hot.easing / 2)

    def log_weights(self, x: np.ndarray, values: np.ndarray, relief: Relief) -> np.ndarray:
        """log(p / q), where `q` is the density of the walkers on `relief`."""
        true = self.surrogate.true_energies(x, values)
        return np.where(np.isfinite(true), reshape(relief, self.energies(x), np) - true, -np.inf)

    def change(self, previous: Guide, x: np.ndarray) -> np.ndarray:
        """How much more density this surrogate gives `x` than an earlier one, up to a constant."""
        jacobians = [guide.surrogate.warp.log_jacobian(x) for guide in (previous, self)]
        return previous.energies(x) + jacobians[0] - self.energies(x) - jacobians[1]

    def energies(self, x: np.ndarray) -> np.ndarray:
        return self.surrogate.energies(self.surrogate.warp.free(x))
