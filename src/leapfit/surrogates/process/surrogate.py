"""The surrogate of one plain function, when its own draws are to be the answer.

A Gaussian process learns more from each of a few calls than a network does, and knows where it is
unsure. The networks take over at several modes, angles, walls, noise, or many calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.geometry import Geometry, Mode
from ...core.settings import SETTINGS
from ..design import most_informative
from ..protocol import Data, Surrogate
from ..values.surrogate import Values
from .regression import Regression, can_regress


@dataclass(frozen=True, eq=False, kw_only=True)
class Process(Surrogate):
    regression: Regression
    level: float  # the log-density at which the regression's energy is zero

    @classmethod
    def begin(
        cls, geometry: Geometry, modes: Sequence[Mode], data: Data, rng: np.random.Generator
    ) -> Surrogate:
        if not _suits(geometry, data):
            return Values.begin(geometry, modes, data, rng)
        geometry = geometry.refitted(data.pool, rng)
        regression, level = _regressed(geometry, data, None)
        return cls(geometry=geometry, regression=regression, level=level)

    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        if not _suits(self.geometry, data):
            lowest = self.geometry.energies(data.x, data.values).min()
            return Values.gaussians(self.geometry, [lowest], rng).fitted(data, rng)
        geometry = self.geometry.refitted(data.pool, rng)
        regression, level = _regressed(geometry, data, self.regression)
        return replace(self, geometry=geometry, regression=regression, level=level)

    def energy(self, u: np.ndarray) -> np.ndarray:
        x = self.geometry.constrain(u)
        return self.geometry.energies(x, self.level - self.regression.cautious(x))

    def most_unsure(
        self, u: np.ndarray, importance: np.ndarray, called: np.ndarray, count: int
    ) -> np.ndarray:
        covariance = self.regression.covariance(self.geometry.constrain(u))
        return most_informative(covariance, importance, count)

    @property
    def least_round(self) -> int:
        return 4 * self.geometry.space.dim + 8


def _suits(geometry: Geometry, data: Data) -> bool:
    blocked = ~np.isfinite(data.values[data.recent])
    near = geometry.energies(data.x, data.values) < data.relevance.reach
    return (
        data.approximate
        and len(geometry.whitenings) == 1
        and can_regress(geometry.space, data.noise)
        and blocked.sum() <= SETTINGS.wall_share * len(blocked)
        and near.sum() <= SETTINGS.most_process_calls
    )


def _regressed(
    geometry: Geometry, data: Data, earlier: Regression | None
) -> tuple[Regression, float]:
    level = float(np.nanmax(data.values))
    return Regression.fit(data.x, level - data.values, data.pool, geometry.space, earlier), level
