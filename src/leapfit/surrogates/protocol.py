"""What a surrogate must do. A new kind is a subclass, and needs no change anywhere else."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from ..core.outputs import Outputs
from ..core.settings import Settings
from ..geometry.modes import Geometry, Mode

Comparison = Callable[[np.ndarray, np.ndarray], np.ndarray]  # log-posteriors of points and outputs


class Relevance(NamedTuple):
    """Energies matter in full up to `top`, and by their logarithm beyond `top + fade`."""

    top: float
    fade: float

    @property
    def reach(self) -> float:
        return self.top + 2 * self.fade

    def squash(self, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The squashed energy, and its slope."""
        excess = np.maximum(energy - self.top, 0) / self.fade
        return np.minimum(energy, self.top) + self.fade * np.log1p(excess), 1 / (1 + excess)


class Data(NamedTuple):
    """All that there is to learn from. Points are in the run's parameters."""

    x: np.ndarray  # (n, d); the next four have an entry for each row
    values: np.ndarray  # of the log-posterior: not finite behind a wall, and where a call failed
    trust: np.ndarray  # below 1 for a value that was not measured on this very model
    recent: np.ndarray  # it was proposed lately, so it shows where the posterior is
    ids: np.ndarray  # into `outputs`
    outputs: Outputs | None
    relevance: Relevance  # in the energies of the surrogate's geometry
    pool: np.ndarray  # draws of the surrogate so far, plain and tempered
    noise: float  # the standard deviation of a value
    blocked: float  # the share of the surrogate's latest draws that had no value
    settings: Settings
    is_final: bool  # its own draws will be the answer, with no true call to reject them
    acceptance: float = 0.0  # of its latest draws, as independent proposals

    def typical(self, geometry: Geometry) -> np.ndarray:
        """The recent points of high density."""
        return self.x[self.recent & (geometry.energies(self.x, self.values) < self.relevance.reach)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Surrogate(ABC):
    """A cheap stand-in `q` for the posterior. It only steers, so it cannot bias exact draws.

    Its fields must be arrays, numbers, text or records of them: a store keeps it between rounds.
    """

    geometry: Geometry
    notes: tuple[str, ...] = ()  # for the user

    improves: ClassVar[bool] = True  # more calls make its proposals better

    @classmethod
    @abstractmethod
    def begin(
        cls, geometry: Geometry, modes: Sequence[Mode], data: Data, rng: np.random.Generator
    ) -> Surrogate:
        """The first surrogate, when the modes have been found."""

    @abstractmethod
    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        """A better one. It may have another geometry."""

    @abstractmethod
    def energy(self, u: np.ndarray) -> np.ndarray:
        """`-log q` of each row, on the scale of `geometry.energies`. Never NaN."""

    def gradient(self, u: np.ndarray) -> np.ndarray:
        """Of the energy, or of anything like it: it need only depend on the row alone."""
        whitening = self.geometry.whitenings[0]
        moved = u + 1e-4 * np.vstack([0 * u[0], whitening.root.T])[:, None]
        energies = self.energy(moved.reshape(-1, u.shape[1])).reshape(-1, len(u))
        return 1e4 * (energies[1:] - energies[0]).T @ whitening.inverse

    def doubt(self, u: np.ndarray) -> np.ndarray:
        """The nats by which it knows that it may be wrong, and has widened itself for."""
        return np.zeros(len(u))

    def most_unsure(
        self, u: np.ndarray, importance: np.ndarray, called: np.ndarray, count: int
    ) -> np.ndarray:
        """The rows of `u` where calls would teach most: by default, those far from `called`.

        `importance` is the posterior mass that each row stands for.
        """
        whiten = self.geometry.whitenings[0].whiten
        z, known = whiten(u), whiten(called)
        gaps = np.sum(z**2, 1) + np.min(np.sum(known**2, 1) - 2 * z @ known.T, axis=1)
        chosen = []
        for _ in range(count):
            chosen.append(best := int(np.argmax(np.sqrt(importance) * gaps)))
            gaps = np.minimum(gaps, np.sum((z - z[best]) ** 2, axis=1))
        return np.array(chosen, dtype=int)

    def expanded(self, u: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By these parameters, at each row: the gradient, and a Hessian that is made positive."""
        steps = 1e-3 / np.linalg.norm(self.geometry.whitenings[0].inverse, axis=0)
        moved = u + np.vstack([0 * steps, np.diag(steps)[columns]])[:, None]
        slopes = self.gradient(np.concatenate(moved)).reshape(moved.shape)[..., columns]
        changes = np.nan_to_num((slopes[1:] - slopes[0]) * steps[columns]).swapaxes(0, 1)
        values, axes = np.linalg.eigh(changes)
        axes = axes / steps[columns, None]
        return slopes[0], axes * np.abs(values)[:, None] @ axes.swapaxes(1, 2)

    def unconfined(self) -> Surrogate:
        """Without any envelope that keeps it near its calls: what it would extrapolate."""
        return self

    def regrouped(self, geometry: Geometry, kept: Sequence[int]) -> Surrogate:
        """With fewer modes, to be refitted. Each is the one in `kept`, perhaps joined by others."""
        return replace(self, geometry=geometry)

    @property
    def microseconds(self) -> float:
        """The nominal time of one row's gradient, among a few."""
        return 12.0

    @property
    def least_round(self) -> int:
        """The fewest calls that are worth a refit."""
        return max(96, 8 * self.geometry.space.dim)

    def outputs(self, x: np.ndarray) -> np.ndarray | None:
        """The flat outputs that it expects of the simulator at each row, if it knows of them."""
        return None

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """In the run's parameters."""
        geometry = self.geometry
        with np.errstate(all="ignore"):
            energy = self.energy(geometry.unconstrain(x))
            return geometry.zero - energy - geometry.transform.log_jacobian(x)


Begin = Callable[[Geometry, Sequence[Mode], Data, np.random.Generator], Surrogate]
